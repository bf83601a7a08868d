"""Temporary credentials, and how each kind of caller is named."""

import base64
import time
from dataclasses import replace
from datetime import datetime, timezone

import pytest
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

from access.callers import UNKNOWN_KEY, queue_arn, refused
from access.documents import allow, deny, document, trust
from nodes import eventually
from queues import bodies, create, receive
from wire.transport import Request, exchange


@pytest.fixture
def user(root):
    return root.new_user()


@pytest.fixture
def role(root, user):
    return root.new_role(trust(user.arn), allow("sqs:SendMessage"))


def test_a_session_has_its_roles_permissions_and_not_its_users(cluster, root, queue, user, role):
    root.grant(user, allow("sqs:ReceiveMessage"))
    session = user.assume(role)
    assert session.key_id.startswith("ASIA")
    assert all(session.through(node).can_send(queue) for node in cluster)
    with refused():
        receive(session.sqs, queue)


def test_a_role_is_assumed_only_by_those_it_trusts(root, outsider, role):
    for caller in (root.new_user(allow()), outsider, root):
        with refused(status=403):
            caller.assume(role)


def test_trust_in_an_account_needs_the_callers_policy_too(root, user):
    role = root.new_role(trust(root.arn))
    with refused():
        user.assume(role)
    root.grant(user, allow("sts:AssumeRole", role["Arn"]))
    assert user.assume(role).token


def test_a_deny_outweighs_trust(root, user, role):
    root.grant(user, deny("sts:AssumeRole"))
    with refused():
        user.assume(role)


def test_a_changed_trust_policy_stops_new_sessions_only(root, queue, user, role):
    session, policy = user.assume(role), document(trust("111122223333"))
    root.iam.update_assume_role_policy(RoleName=role["RoleName"], PolicyDocument=policy)
    with refused():
        user.assume(role)
    assert session.can_send(queue)


def test_another_account_needs_both_sides_and_then_acts_as_the_roles(root, outsider, queue):
    visitor = outsider.new_user()
    role = root.new_role(trust(visitor.arn), allow("sqs:*"))
    with refused():
        visitor.assume(role)
    outsider.grant(visitor, allow("sts:AssumeRole"))
    session = visitor.assume(role)
    assert session.sts.get_caller_identity()["Account"] == root.account
    assert session.sqs.list_queues()["QueueUrls"] == [queue]


def test_an_external_id_must_match(root, user):
    condition = {"StringEquals": {"sts:ExternalId": "agreed"}}
    role = root.new_role(trust(user.arn, Condition=condition))
    for given in ({}, {"ExternalId": "AGREED"}):
        with refused():
            user.assume(role, **given)
    assert user.assume(role, ExternalId="agreed").token


def test_an_external_id_has_a_greatest_length(user, role):
    assert user.assume(role, ExternalId="x" * 1224).token
    with refused("ValidationError", 400):
        user.assume(role, ExternalId="x" * 1225)


def test_a_session_policy_narrows_and_never_widens(root, queue, user, role):
    other = create(root.sqs, "other")
    session = user.assume(role, Policy=document(allow("sqs:*", queue_arn(queue))))
    assert (session.can_send(queue), session.can_send(other)) == (True, False)
    with refused():
        receive(session.sqs, queue)
    # A grant to the role, unlike one to the session, is narrowed too.
    root.set_policy(other, allow(Principal={"AWS": role["Arn"]}))
    assert not session.can_send(other)


def test_a_session_policy_that_cannot_be_applied_is_refused(user, role):
    with refused("MalformedPolicyDocument", 400):
        user.assume(role, Policy="{}")
    with pytest.raises(ClientError):
        user.assume(role, PolicyArns=[{"arn": "arn:aws:iam::aws:policy/ReadOnlyAccess"}])
    with refused("ValidationError", 400):
        user.assume(role, Tags=[{"Key": "tenant", "Value": "one"}])


def test_durations(root, user):
    role = root.new_role(trust(root.arn), allow("sts:AssumeRole"), MaxSessionDuration=7200)
    root.grant(user, allow("sts:AssumeRole"))

    def minutes(caller, **options):
        reply = caller.sts.assume_role(RoleArn=role["Arn"], RoleSessionName="work", **options)
        left = reply["Credentials"]["Expiration"] - datetime.now(timezone.utc)
        return round(left.total_seconds() / 60)

    assert minutes(user) == 60
    assert [minutes(user, DurationSeconds=it) for it in (900, 7200)] == [15, 120]
    with refused("ValidationError", 400):
        minutes(user, DurationSeconds=7201)
    # A chain of roles gets an hour at most.
    session = user.assume(role)
    assert minutes(session, DurationSeconds=3600) == 60
    with refused("ValidationError", 400):
        minutes(session, DurationSeconds=3601)


def test_a_session_ends_with_its_role_and_does_not_return_with_its_name(cluster, root, user, role):
    session, name = user.assume(role), {"RoleName": role["RoleName"]}
    root.iam.delete_role_policy(**name, PolicyName="main")
    root.iam.delete_role(**name)
    with refused():
        user.assume(role)
    root.new_role(trust(user.arn), allow(), **name)
    for node in cluster:
        with refused(UNKNOWN_KEY):
            session.through(node).sqs.list_queues()


def test_sessions_are_revoked_by_when_they_were_issued(root, queue, user, role):
    old, cutoff = user.assume(role), int(time.time()) + 1
    text = f"{datetime.fromtimestamp(cutoff, timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
    policy = document(deny(Condition={"DateLessThan": {"aws:TokenIssueTime": text}}))
    root.iam.put_role_policy(RoleName=role["RoleName"], PolicyName="revoke", PolicyDocument=policy)
    eventually("the cutoff has passed", lambda: time.time() > cutoff)
    assert (old.can_send(queue), user.assume(role).can_send(queue)) == (False, True)


def test_a_session_cannot_shed_its_policy_by_assuming_its_role_again(root, user):
    role = root.new_role(trust("*"), allow())
    with refused():
        user.assume(role, Policy=document(allow("sqs:ListQueues"))).assume(role)
    assert user.assume(role).assume(role).token


def test_a_role_is_named_by_its_exact_arn(user, role):
    with refused():
        user.assume({"Arn": role["Arn"].replace("/role-", "/ROLE-")})


def test_a_token_works_only_whole_and_with_its_own_key(user, role):
    session, other = user.assume(role), user.assume(role)
    raw = base64.b64decode(session.token)
    flipped = [raw[:at] + bytes([raw[at] ^ 1]) + raw[at + 1 :] for at in (0, 40, len(raw) - 1)]
    altered = [base64.b64encode(it).decode() for it in (*flipped, raw[:-1], raw[:3])]
    for token in (*altered, other.token, "not a token", None):
        with refused(UNKNOWN_KEY, 403):
            replace(session, token=token).sts.get_caller_identity()
    with refused("SignatureDoesNotMatch", 403):
        replace(session, secret=other.secret).sts.get_caller_identity()


def test_a_presigned_url_carries_its_token(root, queue, user, role):
    session = user.assume(role)
    request = AWSRequest("GET", queue, params={"Action": "SendMessage", "MessageBody": "by link"})
    credentials = Credentials(session.key_id, session.secret, session.token)
    SigV4QueryAuth(credentials, "sqs", "us-east-1", 60).add_auth(request)
    target = request.url.removeprefix(root.node.url)

    def follow(target):
        return exchange(root.node, Request("GET", target)).status

    assert follow(target.replace("X-Amz-Security-Token", "Other")) == 403
    assert follow(target) == 200
    root.iam.delete_role_policy(RoleName=role["RoleName"], PolicyName="main")
    assert follow(target) == 403
    assert bodies(receive(root.sqs, queue)) == ["by link"]


def test_each_kind_of_caller_is_named_as_aws_names_it(root, outsider, queue):
    user = root.new_user(allow(), Path="/team/")
    role = root.new_role(trust(root.arn), Path="/team/")
    user_id = root.iam.get_user(UserName=user.name)["User"]["UserId"]
    session_arn = f"arn:aws:sts::{root.account}:assumed-role/{role['RoleName']}/work"
    assumed = user.sts.assume_role(RoleArn=role["Arn"], RoleSessionName="work")
    session_id = f"{role['RoleId']}:work"
    assert assumed["AssumedRoleUser"] == {"Arn": session_arn, "AssumedRoleId": session_id}
    root.set_policy(queue, allow("sqs:SendMessage", Principal="*"))

    for caller, arn, caller_id in [
        (root, root.arn, root.account),
        (outsider, outsider.arn, outsider.account),
        (user, f"arn:aws:iam::{root.account}:user/team/{user.name}", user_id),
        (user.with_key(assumed["Credentials"]), session_arn, session_id),
    ]:
        reply = caller.sts.get_caller_identity()
        assert (reply["Arn"], reply["UserId"], reply["Account"]) == (arn, caller_id, caller.account)
        assert caller.can_send(queue)
        assert receive(root.sqs, queue)[0]["Attributes"]["SenderId"] == caller_id

    assert root.anonymous().can_send(queue)
    assert receive(root.sqs, queue)[0]["Attributes"]["SenderId"].startswith("127.")
