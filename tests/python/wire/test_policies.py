"""The Policy attribute, and the two actions that edit it."""

import json

import pytest

from wire import errors

ALICE, BOB = "111111111111", "222222222222"
STATEMENT = {"Effect": "Allow", "Principal": {"AWS": ALICE}, "Action": "sqs:SendMessage"}
GRANT = {"Label": "grant", "AWSAccountIds": [ALICE], "Actions": ["SendMessage"]}
EIGHT_ACTIONS = [
    "SendMessage",
    "ReceiveMessage",
    "DeleteMessage",
    "ChangeMessageVisibility",
    "GetQueueAttributes",
    "GetQueueUrl",
    "PurgeQueue",
    "ListDeadLetterSourceQueues",
]


def document(*statements):
    return {"Version": "2012-10-17", "Statement": list(statements)}


def statements(queue):
    return json.loads(queue.attributes()["Policy"])["Statement"]


def root(account):
    return f"arn:aws:iam::{account}:root"


@pytest.mark.parametrize(
    "policy",
    [
        document(STATEMENT),
        document(STATEMENT | {"Resource": "not an arn"}),
        {"Statement": [STATEMENT | {"Sid": "z"}], "Id": "spaces  in text", "Version": "2012-10-17"},
        {"Version": "2012-10-17", "Statement": STATEMENT},
        document(
            STATEMENT
            | {"Principal": {"Service": "sns.amazonaws.com"}}
            | {"Condition": {"ArnEquals": {"aws:SourceArn": "arn:aws:sns:us-east-1:1:t"}}}
        ),
        document(STATEMENT | {"Condition": {"StringEquals": {"aws:PrincipalOrgID": "o-1"}}}),
    ],
)
def test_a_policy_comes_back_compact_with_its_keys_in_order(queue, policy):
    queue.set(Policy=json.dumps(policy, indent=2))
    assert queue.attributes()["Policy"] == json.dumps(policy, separators=(",", ":"))


def test_an_empty_string_removes_the_policy(sqs):
    queue = sqs.create(Policy=json.dumps(document(STATEMENT)))
    assert statements(queue) == [STATEMENT]
    queue.set(Policy="")
    assert "Policy" not in queue.attributes()


def test_creating_again_compares_policies_without_their_whitespace(sqs):
    queue = sqs.create(Policy=json.dumps(document(STATEMENT)))
    assert sqs.create(queue.name, Policy=json.dumps(document(STATEMENT), indent=4)).url == queue.url


@pytest.mark.parametrize(
    "policy",
    ["not json", "{", "[]", '"text"', json.dumps(document(STATEMENT | {"Effect": "Perhaps"}))],
)
def test_a_malformed_policy(queue, policy):
    queue.refuses(
        errors.bad_attribute("Policy"), "SetQueueAttributes", Attributes={"Policy": policy}
    )


@pytest.mark.parametrize(
    "policy",
    [
        document(STATEMENT | {"Resource": "r" * 8192}),
        document(*[STATEMENT] * 21),
        document(STATEMENT | {"Principal": {"AWS": [f"{number:012}" for number in range(51)]}}),
    ],
    ids=["bytes", "statements", "principals"],
)
def test_a_policy_over_a_quota(queue, policy):
    queue.refuses(
        errors.OVER_LIMIT, "SetQueueAttributes", Attributes={"Policy": json.dumps(policy)}
    )


def test_the_first_permission_creates_the_document(queue):
    queue.call("AddPermission", **GRANT)
    arn = queue.attributes()["QueueArn"]
    assert queue.attributes()["Policy"] == (
        f'{{"Version":"2008-10-17","Id":"{arn}/SQSDefaultPolicy","Statement":[{{"Sid":"grant",'
        f'"Effect":"Allow","Principal":{{"AWS":"{root(ALICE)}"}},"Action":"SQS:SendMessage",'
        f'"Resource":"{arn}"}}]}}'
    )


def test_several_principals_and_actions_are_arrays(queue):
    queue.call(
        "AddPermission", Label="l" * 80, AWSAccountIds=[ALICE, BOB], Actions=EIGHT_ACTIONS[:7]
    )
    (statement,) = statements(queue)
    assert statement["Principal"] == {"AWS": [root(ALICE), root(BOB)]}
    assert statement["Action"] == [f"SQS:{action}" for action in EIGHT_ACTIONS[:7]]


def test_permissions_are_added_to_and_removed_from_an_existing_policy(queue):
    queue.set(Policy=json.dumps(document(STATEMENT)))
    queue.call("AddPermission", **GRANT | {"Actions": ["*"]})
    kept, added = statements(queue)
    assert (kept, added["Sid"], added["Action"]) == (STATEMENT, "grant", "SQS:*")
    queue.call("RemovePermission", Label="grant")
    assert statements(queue) == [STATEMENT]


def test_removing_the_last_statement_removes_the_policy(queue):
    queue.call("AddPermission", **GRANT)
    queue.call("RemovePermission", Label="grant")
    assert "Policy" not in queue.attributes()


def test_a_label_is_added_once_and_removed_only_if_present(queue):
    queue.call("AddPermission", **GRANT)
    queue.refuses(errors.reason("Label", "grant", "Already exists."), "AddPermission", **GRANT)
    error = errors.reason("Label", "other", "can't find label.")
    queue.refuses(error, "RemovePermission", Label="other")


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"Label": "l" * 81}, errors.INVALID_VALUE),
        ({"Label": "a b"}, errors.INVALID_VALUE),
        ({"AWSAccountIds": [root(ALICE)]}, errors.INVALID_VALUE),
        ({"AWSAccountIds": ["123"]}, errors.INVALID_VALUE),
        ({"Actions": ["Dance"]}, errors.INVALID_VALUE),
        ({"Actions": ["DeleteQueue"]}, errors.INVALID_VALUE),
        ({"Actions": EIGHT_ACTIONS}, errors.OVER_LIMIT),
        ({"AWSAccountIds": [f"{number:012}" for number in range(51)]}, errors.OVER_LIMIT),
    ],
)
def test_a_bad_permission(queue, change, error):
    queue.refuses(error, "AddPermission", **GRANT | change)


def test_a_policy_has_room_for_twenty_statements(queue):
    queue.set(Policy=json.dumps(document(*[STATEMENT] * 19)))
    queue.call("AddPermission", **GRANT)
    queue.refuses(errors.OVER_LIMIT, "AddPermission", **GRANT | {"Label": "another"})
