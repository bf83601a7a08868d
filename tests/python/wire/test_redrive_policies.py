"""How a queue names its dead-letter queue, and how that one chooses and lists its sources."""

import json

import pytest

from nodes import ACCOUNT
from wire import errors
from wire.client import arn, redrive_policy, unique_name

NO_TARGET = "Dead letter target does not exist."
BAD_TARGET = "Invalid value for deadLetterTargetArn."


def allow_policy(permission, *sources):
    listed = {"sourceQueueArns": list(sources)} if sources else {}
    return json.dumps(listed | {"redrivePermission": permission})


def bad_count(count):
    return (
        f"Invalid value for maxReceiveCount: {count}, "
        "valid values are from 1 to 1000 both inclusive."
    )


def assert_refused(sqs, queue, error, **attributes):
    """Neither a change of `queue` nor a new queue of its type may have the attributes."""
    queue.refuses(error, "SetQueueAttributes", Attributes=attributes)
    attributes |= {"FifoQueue": "true"} if queue.is_fifo else {}
    sqs.refuses_to_create(error, f"new-{queue.name}", Attributes=attributes)


def sources(queue, **parameters):
    reply = queue.call("ListDeadLetterSourceQueues", **parameters)
    return reply["queueUrls"], reply.get("NextToken")


@pytest.mark.parametrize("count", [1, "3", 1000])
def test_a_policy_comes_back_compact_and_sorted_with_a_number(sqs, queue, count):
    source = sqs.create(RedrivePolicy=redrive_policy(queue.arn, count))
    compact = f'{{"deadLetterTargetArn":"{queue.arn}","maxReceiveCount":{count}}}'
    assert source.attributes()["RedrivePolicy"] == compact
    source.set(RedrivePolicy="")
    assert "RedrivePolicy" not in source.attributes()
    source.set(RedrivePolicy=compact)
    assert source.attributes("RedrivePolicy") == {"RedrivePolicy": compact}


def test_the_region_of_the_target_is_kept_but_not_checked(sqs, queue):
    elsewhere = queue.arn.replace("us-east-1", "eu-west-1")
    source = sqs.create(RedrivePolicy=redrive_policy(elsewhere))
    assert elsewhere in source.attributes()["RedrivePolicy"]
    assert sources(queue) == ([source.url], None)


@pytest.mark.parametrize(
    ("template", "why"),
    [
        *[(text, "It is not a valid JSON map.") for text in ("{", "[]", "null")],
        ('{"maxReceiveCount": 1}', "Redrive policy does not contain mandatory attribute..."),
        (
            '{"deadLetterTargetArn": "ARN"}',
            "Redrive policy does not contain mandatory attribute...",
        ),
        ('{"deadLetterTargetArn": "ARN", "maxReceiveCount": 1, "more": 1}', "Only..."),
        *[(redrive_policy("ARN", it), bad_count(it)) for it in (0, "1001", -1, 1.5, "many")],
        *[(redrive_policy(it), BAD_TARGET) for it in ("name", 7, "ARN:more", "arn:aws:sns:r:1:q")],
        (redrive_policy("ARN-absent"), NO_TARGET),
        (redrive_policy("ARN.fifo"), NO_TARGET),
    ],
)
def test_a_bad_policy_is_echoed(sqs, queue, template, why):
    policy = template.replace("ARN", queue.arn)
    assert_refused(sqs, queue, errors.reason("RedrivePolicy", policy, why), RedrivePolicy=policy)


def test_the_target_must_be_in_the_same_account(sqs, queue):
    policy = redrive_policy(queue.arn.replace(ACCOUNT, "9" * 12))
    error = errors.reason("RedrivePolicy", policy, NO_TARGET)
    assert_refused(sqs, queue, error, RedrivePolicy=policy)


def test_the_target_must_be_of_the_same_type(sqs, queue, fifo):
    why = "Dead-letter queue must be same type of queue as the source.."
    for source, target in [(queue, fifo), (fifo, queue)]:
        policy = redrive_policy(target.arn)
        error = errors.reason("RedrivePolicy", policy, why)
        assert_refused(sqs, source, error, RedrivePolicy=policy)


@pytest.mark.parametrize("name", ["RedrivePolicy", "RedriveAllowPolicy"])
def test_an_enormous_policy_is_not_echoed(sqs, queue, name):
    text = f"Value for parameter {name} is invalid. Reason: It can have at most 16384 bytes."
    assert_refused(sqs, queue, errors.INVALID_VALUE.saying(text), **{name: "[" * 16_385})


def test_creating_again_compares_what_policies_mean(sqs, queue):
    source = sqs.create(RedrivePolicy=redrive_policy(queue.arn, 2))
    queue.call("DeleteQueue")
    assert sqs.create(source.name, RedrivePolicy=redrive_policy(queue.arn, "2")) == source
    different = {"RedrivePolicy": redrive_policy(queue.arn, 3)}
    sqs.refuses(errors.NAME_EXISTS, "CreateQueue", QueueName=source.name, Attributes=different)


@pytest.mark.parametrize(
    "policy",
    [
        allow_policy("allowAll"),
        allow_policy("denyAll"),
        allow_policy("byQueue", *map(arn, "jihgfedcba")),
    ],
)
def test_an_allow_policy_comes_back_compact_and_sorted(sqs, policy):
    queue = sqs.create(RedriveAllowPolicy=policy)
    compact = json.dumps(json.loads(policy), sort_keys=True, separators=(",", ":"))
    assert queue.attributes()["RedriveAllowPolicy"] == compact
    queue.set(RedriveAllowPolicy="")
    assert "RedriveAllowPolicy" not in queue.attributes()


@pytest.mark.parametrize(
    "policy",
    [
        "allowAll",
        "{}",
        '{"redrivePermission": "allowAll", "more": 1}',
        allow_policy("allowSome"),
        allow_policy("allowAll", arn("a")),
        allow_policy("denyAll", arn("a")),
        allow_policy("byQueue"),
        allow_policy("byQueue", "name"),
        allow_policy("byQueue", *map(arn, "abcdefghijk")),
    ],
)
def test_a_bad_allow_policy_is_echoed(sqs, queue, policy):
    error = errors.reason("RedriveAllowPolicy", policy, "...")
    assert_refused(sqs, queue, error, RedriveAllowPolicy=policy)


@pytest.mark.parametrize("policy", [allow_policy("denyAll"), allow_policy("byQueue", arn("other"))])
def test_a_source_that_is_not_allowed_is_refused(sqs, queue, policy):
    target = sqs.create(RedriveAllowPolicy=policy)
    error = errors.reason(
        "RedrivePolicy",
        f"RedrivePolicy(maxReceiveCount=2, deadLetterTargetArn={target.arn})",
        "The value for the dead-letter queue's RedriveAllowPolicy attribute "
        "prevents you from completing this request.",
    )
    assert_refused(sqs, queue, error, RedrivePolicy=redrive_policy(target.arn, 2))


@pytest.mark.parametrize("permission", ["allowAll", "byQueue"])
def test_a_source_that_was_allowed_stays_one(sqs, queue, permission):
    name = unique_name()
    listed = [arn("other"), arn(name)] if permission == "byQueue" else []
    queue.set(RedriveAllowPolicy=allow_policy(permission, *listed))
    source = sqs.create(name, RedrivePolicy=redrive_policy(queue.arn))

    queue.set(RedriveAllowPolicy=allow_policy("denyAll"))
    source.set(VisibilityTimeout="0")
    source.handle_in_flight()
    assert source.receive() == []
    assert queue.counts() == (1, 0, 0)


def test_sources_are_listed_in_order_and_paged(sqs, queue):
    assert queue.call("ListDeadLetterSourceQueues") == {"queueUrls": []}
    policy = redrive_policy(queue.arn)
    c, a, b = (sqs.create(queue.name + suffix, RedrivePolicy=policy) for suffix in "cab")
    sqs.create(RedrivePolicy=redrive_policy(a.arn))
    assert sources(queue) == sources(queue, MaxResults=3) == ([a.url, b.url, c.url], None)

    page, token = sources(queue, MaxResults=2)
    assert page == [a.url, b.url]
    a.call("DeleteQueue")
    b.set(RedrivePolicy="")
    assert sources(queue, MaxResults=2, NextToken=token) == sources(queue) == ([c.url], None)


@pytest.mark.parametrize(
    "parameters", [{"MaxResults": 0}, {"MaxResults": 1001}, {"NextToken": "not a token!"}]
)
def test_bad_paging_of_sources(queue, parameters):
    queue.refuses(errors.INVALID_VALUE, "ListDeadLetterSourceQueues", **parameters)
