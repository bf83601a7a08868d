"""Users, roles, access keys and inline policies, through the IAM API."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest
from botocore import xform_name
from botocore.exceptions import ClientError

from access.callers import UNKNOWN_KEY, refused
from access.documents import allow, deny, document, trust

ABSENT = ("NoSuchEntity", 404)
CONFLICT = ("DeleteConflict", 409)
INVALID = ("ValidationError", 400)
MALFORMED = ("MalformedPolicyDocument", 400)
OVER_QUOTA = ("LimitExceeded", 409)
TAKEN = ("EntityAlreadyExists", 409)


class Entities:
    """The users or the roles of an account. In an action's name, `{}` stands for their kind."""

    def __init__(self, root, kind):
        self.root, self.kind = root, kind

    def call(self, action, name="Ada", **parameters):
        method = getattr(self.root.iam, xform_name(action.format(self.kind)))
        return method(**{f"{self.kind}Name": name}, **parameters)

    def create(self, name="Ada", **parameters):
        if self.kind == "Role":
            parameters["AssumeRolePolicyDocument"] = document(trust(self.root.arn))
        return self.call("Create{}", name, **parameters)[self.kind]

    def put_policy(self, name, text):
        self.call("Put{}Policy", PolicyName=name, PolicyDocument=text)

    def pages(self, action, member, **parameters):
        paginator = self.root.iam.get_paginator(xform_name(action.format(self.kind)))
        pages = paginator.paginate(**parameters, PaginationConfig={"PageSize": 2})
        return [page[member] for page in pages]

    def tags(self):
        return {tag["Key"]: tag["Value"] for tag in self.call("List{}Tags")["Tags"]}


@pytest.fixture(params=["User", "Role"])
def entities(root, request):
    return Entities(root, request.param)


def tags(**values):
    return [{"Key": key, "Value": value} for key, value in values.items()]


def test_life_cycle(root, entities):
    kind = entities.kind
    created = entities.create(Path="/team/")
    assert created["Arn"] == f"arn:aws:iam::{root.account}:{kind.lower()}/team/Ada"
    assert re.fullmatch({"User": "AIDA", "Role": "AROA"}[kind] + r"\w{17}", created[f"{kind}Id"])
    assert abs(datetime.now(timezone.utc) - created["CreateDate"]) < timedelta(minutes=1)
    assert entities.call("Get{}", "aDA")[kind] == created
    with refused(*TAKEN):
        entities.create("ADA")

    entities.call("Delete{}")
    for action in ("Get{}", "Delete{}", "List{}Policies", "List{}Tags"):
        with refused(*ABSENT):
            entities.call(action)
    assert entities.create()[f"{kind}Id"] != created[f"{kind}Id"]


def test_each_account_has_names_of_its_own(entities, outsider):
    entities.create()
    theirs = Entities(outsider, entities.kind)
    assert theirs.pages("List{}s", f"{entities.kind}s") == [[]]
    assert outsider.account in theirs.create()["Arn"]


def test_what_iam_would_not_take_is_refused(entities):
    for name, path in [("a b", "/"), ("a/b", "/"), ("a*", "/"), ("a" * 65, "/"), ("a", "/open")]:
        with refused(*INVALID):
            entities.create(name, Path=path)
    entities.create("+=,.@_-".ljust(64, "a"))


def test_a_permissions_boundary_is_not_ignored(root, entities):
    with pytest.raises(ClientError):
        entities.create(PermissionsBoundary=f"arn:aws:iam::{root.account}:policy/narrow")
    with refused(*ABSENT):
        entities.call("Get{}")


def test_listings_have_pages(entities):
    kind, names = entities.kind, ["Ada", "bob", "Cy", "di", "Ed"]
    for name in reversed(names):
        entities.create(name, Path="/short/" if len(name) == 2 else "/")
    for name in "cab":
        entities.put_policy(name, document(allow()))

    def listed(**parameters):
        pages = entities.pages("List{}s", f"{kind}s", **parameters)
        return [[it[f"{kind}Name"] for it in page] for page in pages]

    assert listed() == [names[:2], names[2:4], names[4:]]
    assert listed(PathPrefix="/sh") == [names[2:4], names[4:]]
    policies = entities.pages("List{}Policies", "PolicyNames", **{f"{kind}Name": "Ada"})
    assert policies == [["a", "b"], ["c"]]


def test_tags(entities):
    created = entities.create(Tags=tags(team="a b", tier=""))
    assert created["Tags"] == tags(team="a b", tier="")
    entities.call("Tag{}", Tags=tags(team="é", site="x"))
    entities.call("Untag{}", TagKeys=["tier", "absent"])
    assert entities.tags() == {"team": "é", "site": "x"}

    entities.call("Tag{}", Tags=tags(**{f"k{number}": "" for number in range(48)}))
    with refused(*OVER_QUOTA):
        entities.call("Tag{}", Tags=tags(more=""))
    assert len(entities.tags()) == 50


def test_a_users_tag_keys_have_no_case(root):
    users = Entities(root, "User")
    users.create(Tags=tags(Team="a"))
    users.call("Tag{}", Tags=tags(team="b"))
    assert list(users.tags().values()) == ["b"]
    with refused("InvalidInput", 400):
        users.call("Tag{}", Tags=tags(site="a", SITE="b"))
    users.call("Untag{}", TagKeys=["TEAM"])
    assert users.tags() == {}


def test_inline_policies(entities):
    entities.create()
    for text in (document(allow()), document(allow("sqs:Send*", "arn:aws:sqs:*:*:a+b%20 <&>"))):
        entities.put_policy("main", text)
        assert entities.call("Get{}Policy", PolicyName="main")["PolicyDocument"] == json.loads(text)
    with refused(*CONFLICT):
        entities.call("Delete{}")
    entities.call("Delete{}Policy", PolicyName="main")
    for action in ("Get{}Policy", "Delete{}Policy"):
        with refused(*ABSENT):
            entities.call(action, PolicyName="main")


def test_a_malformed_policy_is_not_stored(entities):
    entities.create()
    for text in [
        "not JSON",
        "{}",
        document(allow(Effect="Maybe")),
        document(allow(None)),
        document(allow("*", None)),
        document(allow("SendMessage")),
        document(allow(NotAction="sqs:*")),
        document(allow(Principal="*")),
        document(allow(Condition={"NoSuchOperator": {"aws:username": "a"}})),
    ]:
        with refused(*MALFORMED):
            entities.put_policy("main", text)
    assert entities.call("List{}Policies")["PolicyNames"] == []


def test_the_policies_of_one_entity_share_a_quota(entities):
    entities.create()
    large = document(allow(Sid="a" * 6000))
    entities.put_policy("one", large)
    entities.put_policy("one", large + " " * 6000)
    with refused(*OVER_QUOTA):
        entities.put_policy("two", large)


def test_a_roles_settings(root):
    role = root.new_role(trust(root.arn), Description="first")
    name = {"RoleName": role["RoleName"]}
    assert role["MaxSessionDuration"] == 3600
    changed = document(trust("arn:aws:iam::111122223333:root"))
    root.iam.update_role(**name, MaxSessionDuration=43200)
    root.iam.update_assume_role_policy(**name, PolicyDocument=changed)
    with refused(*INVALID):
        root.iam.update_role(**name, MaxSessionDuration=43201)
    for statement in (allow("sts:AssumeRole", None), trust(root.arn, Resource="*")):
        with refused(*MALFORMED):
            root.iam.update_assume_role_policy(**name, PolicyDocument=document(statement))
    assert root.iam.get_role(**name)["Role"] == role | {
        "MaxSessionDuration": 43200,
        "AssumeRolePolicyDocument": json.loads(changed),
    }


def test_access_keys(root):
    user = root.new_user()
    name = {"UserName": user.name}
    second = root.iam.create_access_key(**name)["AccessKey"]
    assert re.fullmatch(r"AKIA\w{16}", second["AccessKeyId"])
    assert len(second["SecretAccessKey"]) == 40
    with refused(*OVER_QUOTA):
        root.iam.create_access_key(**name)
    with refused(*CONFLICT):
        root.iam.delete_user(**name)

    root.iam.update_access_key(**name, AccessKeyId=user.key_id, Status="Inactive")
    listed = root.iam.list_access_keys(**name)["AccessKeyMetadata"]
    statuses = {key["AccessKeyId"]: key["Status"] for key in listed}
    assert statuses == {user.key_id: "Inactive", second["AccessKeyId"]: "Active"}
    assert root.iam.get_access_key_last_used(AccessKeyId=user.key_id)["UserName"] == user.name
    with refused(UNKNOWN_KEY, 403):
        user.sts.get_caller_identity()
    assert user.with_key(second).sts.get_caller_identity()["Arn"] == user.arn

    root.iam.update_access_key(**name, AccessKeyId=user.key_id, Status="Active")
    assert user.sts.get_caller_identity()["Arn"] == user.arn
    with refused(*INVALID):
        root.iam.update_access_key(**name, AccessKeyId=user.key_id, Status="Paused")
    with refused(*ABSENT):
        root.iam.delete_access_key(**name, AccessKeyId=root.key_id)


def test_a_user_can_be_left_to_manage_its_own_keys(root):
    own = f"arn:aws:iam::{root.account}:user/${{aws:username}}"
    user, other = root.new_user(allow(["iam:*AccessKey*", "iam:GetUser"], own)), root.new_user()
    assert user.iam.get_user()["User"]["Arn"] == user.arn
    rotated = user.with_key(user.iam.create_access_key()["AccessKey"])
    rotated.iam.delete_access_key(AccessKeyId=user.key_id)
    assert rotated.sts.get_caller_identity()["Arn"] == user.arn
    with refused():
        rotated.iam.create_access_key(UserName=other.name)
    with refused(*ABSENT):
        rotated.iam.delete_access_key(AccessKeyId=other.key_id)


def test_no_user_or_session_reaches_the_roots_keys(root):
    user = root.new_user(allow())
    with refused(*ABSENT):
        user.iam.update_access_key(AccessKeyId=root.key_id, Status="Inactive")
    with refused(*ABSENT):
        user.iam.create_access_key(UserName="root")
    with refused(*INVALID):
        user.assume(root.new_role(trust(user.arn), allow())).iam.create_access_key()


def test_a_permission_can_be_held_to_a_path(root):
    user = root.new_user(allow("iam:*", f"arn:aws:iam::{root.account}:user/team/*"))
    user.iam.create_user(UserName="inside", Path="/team/")
    user.iam.delete_user(UserName="inside")
    with refused():
        user.iam.create_user(UserName="outside")
    with refused():
        user.iam.put_user_policy(
            UserName=user.name, PolicyName="a", PolicyDocument=document(allow())
        )


def test_a_deny_holds_however_a_name_is_spelled(root):
    guarded = root.new_user()
    user = root.new_user(allow(), deny("iam:*", guarded.arn))
    with refused():
        user.iam.create_access_key(UserName=guarded.name.upper())


def test_tagging_at_creation_needs_its_own_permission(root, entities):
    limited = Entities(root.new_user(allow("iam:Create*")), entities.kind)
    with refused():
        limited.create(Tags=tags(team="a"))
    limited.create()


def test_changes_through_different_nodes_at_once_are_all_kept(cluster, root):
    name = {"UserName": root.new_user().name}
    clients = {f"policy{index}": root.through(node).iam for index, node in enumerate(cluster)}

    def put(policy):
        clients[policy].put_user_policy(**name, PolicyName=policy, PolicyDocument=document(allow()))

    with ThreadPoolExecutor() as pool:
        list(pool.map(put, clients))
    assert root.iam.list_user_policies(**name)["PolicyNames"] == list(clients)


def test_a_list_of_users_leaves_out_their_tags(root):
    assert root.iam.create_user(UserName="ann", Tags=[{"Key": "a", "Value": "b"}])["User"]["Tags"]
    (listed,) = root.iam.list_users()["Users"]
    assert "Tags" not in listed
