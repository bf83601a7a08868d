"""`ferryq account` and `ferryq key`, against real nodes."""

import re
from datetime import datetime, timedelta, timezone

import pytest

import nodes
from commands import ROOT_KEY, Ferryq
from wire import json_protocol
from wire.client import Client
from wire.transport import Signer


@pytest.fixture(scope="module")
def cluster():
    with nodes.cluster(3) as started:
        yield started


@pytest.fixture
def ferryq(cluster):
    return Ferryq(cluster[0].url)


def assert_recent(date):
    made = datetime.strptime(re.sub(r"\.\d+", "", date), "%Y-%m-%dT%H:%M:%S%z")
    assert abs(datetime.now(timezone.utc) - made) < timedelta(minutes=10)


def test_a_new_account_has_its_own_queue_names(cluster, ferryq):
    made = ferryq.as_new_account().variables
    assert list(made) == ["AWS_ACCOUNT_ID", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
    first = Client(cluster[1], json_protocol)
    further = first.signed_by(Signer(made["AWS_ACCESS_KEY_ID"], made["AWS_SECRET_ACCESS_KEY"]))

    ours, theirs = first.create("jobs"), further.create("jobs")
    assert theirs.path == f"/{made['AWS_ACCOUNT_ID']}/jobs"
    theirs.send()
    assert (ours.counts(), theirs.counts()) == ((0, 0, 0), (1, 0, 0))


def test_accounts_are_listed_on_every_node_without_their_keys(cluster, ferryq):
    made = ferryq.json("account", "create", "billing", "--account-id", "111122223333")
    assert (made["AccountId"], made["Name"]) == ("111122223333", "billing")
    for node in cluster:
        rows = {row["ACCOUNT"]: row for row in Ferryq(node.url).table("account", "list")}
        assert rows["111122223333"]["NAME"] == "billing"
        assert_recent(rows["111122223333"]["CREATED"])
        assert nodes.ACCOUNT in rows
        assert made["SecretAccessKey"] not in node.log()
    listing = ferryq.json("account", "list")
    assert [account["AccountId"] for account in listing["Accounts"]] == list(rows)
    assert made["SecretAccessKey"] not in str(listing)


@pytest.mark.parametrize("account_id", [nodes.ACCOUNT, "123", "12345678901x"])
def test_a_taken_or_malformed_account_id_makes_nothing(ferryq, account_id):
    before = ferryq.json("account", "list")
    ferryq.error("account", "create", "--account-id", account_id)
    assert ferryq.json("account", "list") == before


def test_a_key_is_created_disabled_enabled_and_rotated(cluster, ferryq):
    (key,) = ferryq.table("key", "create", "--alias", "orders")
    assert (key["ALIAS"], key["STATE"], key["VERSIONS"]) == ("alias/orders", "enabled", "1")
    assert_recent(key["CREATED"])

    arn = f"arn:aws:kms:us-east-1:{nodes.ACCOUNT}:key/{key['KEY']}"
    for action, name, change in [
        ("disable", key["KEY"], {"STATE": "disabled"}),
        ("enable", "alias/orders", {}),
        ("rotate", arn, {"VERSIONS": "2"}),
    ]:
        assert ferryq.table("key", action, name) == [key | change]
        assert key | change in Ferryq(cluster[2].url).table("key", "list")


def test_a_key_can_be_given_its_id(ferryq):
    key_id = "1234abcd-12ab-34cd-56ef-1234567890ab"
    key = ferryq.json("key", "create", "--id", key_id)
    assert key == {"KeyId": key_id, "Enabled": True, "Versions": 1, "CreateDate": key["CreateDate"]}
    assert key in ferryq.json("key", "list")["Keys"]


def test_a_refused_key_command_changes_nothing(ferryq):
    taken = ferryq.json("key", "create", "--alias", "alias/taken")
    before = ferryq.json("key", "list")
    ferryq.error("key", "create", "--alias", "taken")
    ferryq.error("key", "create", "--id", taken["KeyId"])
    for action in ("disable", "enable", "rotate"):
        assert "alias/absent" in ferryq.error("key", action, "alias/absent")
    assert ferryq.json("key", "list") == before


def test_a_further_accounts_root_cannot_administer(ferryq):
    further, key_id = ferryq.as_new_account(), ferryq.json("key", "create")["KeyId"]
    before = ferryq.json("account", "list"), ferryq.json("key", "list")
    commands = [(noun, verb) for noun in ("account", "key") for verb in ("create", "list")]
    commands += [("key", verb, key_id) for verb in ("disable", "enable", "rotate")]
    for command in commands:
        error = further.error(*command)
        assert "AccessDenied" in error
        assert "first account's root" in error
    assert (ferryq.json("account", "list"), ferryq.json("key", "list")) == before


def test_a_node_without_a_key_needs_no_credentials():
    with nodes.cluster(1, with_key=False) as (node,):
        unsigned = Ferryq(node.url, {})
        assert unsigned.json("key", "create") in unsigned.json("key", "list")["Keys"]


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({}, "No credentials were found"),
        (ROOT_KEY | {"AWS_SECRET_ACCESS_KEY": "mistyped"}, "Check the secret access key"),
        (ROOT_KEY | {"AWS_ACCESS_KEY_ID": "UNKNOWN"}, "an active one of this cluster"),
        ({"AWS_ACCESS_KEY_ID": nodes.KEY_ID}, "set both"),
        ({"AWS_PROFILE": "absent"}, 'no profile "absent"'),
    ],
)
def test_bad_credentials_get_advice(ferryq, variables, advice):
    error = Ferryq(ferryq.endpoint, variables).error("key", "list")
    assert advice in error
    assert error.count("Check ") <= 1


def test_a_profile_is_chosen_by_flag_or_variable(ferryq, tmp_path):
    settings = [f"{name.lower()} = {value}" for name, value in ROOT_KEY.items()]
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text("\r\n".join(["[admin]", *settings]), "utf-8-sig")
    (tmp_path / ".aws/config").write_text("[profile company]\nsso_session = company\n")
    home, expected = {"HOME": str(tmp_path)}, ferryq.text("account", "list")

    by_variable = Ferryq(ferryq.endpoint, home | {"AWS_PROFILE": "admin"})
    assert by_variable.text("account", "list") == expected
    mistyped = Ferryq(ferryq.endpoint, home | ROOT_KEY | {"AWS_SECRET_ACCESS_KEY": "mistyped"})
    assert mistyped.text("account", "--profile", "admin", "list") == expected
    assert "from SSO" in mistyped.error("account", "list", "--profile", "company")


def test_the_endpoint_flag_wins_over_the_variable(ferryq, tmp_path):
    never_started = Ferryq(nodes.Node(tmp_path).url)
    error = never_started.error("account", "list")
    assert f"{never_started.endpoint}: cannot connect" in error
    assert "ferryq serve" in error
    assert nodes.ACCOUNT in never_started.text("account", "list", "--endpoint", ferryq.endpoint)


def test_the_default_endpoint_is_local(ferryq):
    assert "[default: http://127.0.0.1:9324]" in " ".join(ferryq.text("key", "--help").split())


@pytest.mark.parametrize("command", [["keygen"], ["account", "create"]])
def test_a_file_that_gets_secrets_is_closed_to_other_users(ferryq, tmp_path, command):
    file = tmp_path / "secrets.env"
    with file.open("w") as out:
        file.chmod(0o644)
        assert ferryq.run(*command, stdout=out).returncode == 0
    assert "SECRET_ACCESS_KEY=" in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600


def test_keygen_never_replaces_a_file(ferryq, tmp_path):
    file = tmp_path / "secrets.env"
    assert ferryq.text("keygen", str(file)) == ""
    first = file.read_text()
    assert "FERRYQ_CLUSTER_SECRET=" in first
    assert file.stat().st_mode & 0o777 == 0o600
    assert "was left as it is" in ferryq.error("keygen", str(file))
    assert file.read_text() == first
    assert "FERRYQ_CLUSTER_SECRET=" in ferryq.text("keygen", "-")
