"""A restore changes nothing unless it can end well, and one that is cut off can be run again."""

import base64
import json
import time
from contextlib import closing

import pytest

import nodes
from access.callers import UNKNOWN_KEY, Caller, refused
from commands import Ferryq
from nodes import eventually
from operations import estate
from operations.fleet import KEYED, new_fleet
from queues import client, create, drain, send

NEW_SECRET = "the-secret-of-another-cluster"
FIRST_LINE = b"ferryq backup 1\n"


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    """The file, and its manifest."""
    file = tmp_path_factory.mktemp("backup") / "cluster.backup"
    with new_fleet() as fleet:
        manifest = estate.fill(*fleet.start(1))
        fleet.done("backup", str(file))
    return file, manifest


@pytest.fixture(scope="module")
def unused():
    with new_fleet() as fleet:
        create(client(*fleet.start(1)), "unused")
        yield fleet


def assert_refused(fleet, file, cause):
    sqs = client(fleet.nodes[0])
    before = sqs.list_queues().get("QueueUrls")
    ended = fleet.ferryq().run("restore", str(file))
    assert (ended.returncode, ended.stdout) == (1, "")
    assert cause in ended.stderr
    assert "Nothing was changed." in ended.stderr
    assert not fleet.status()["Restoring"]
    assert sqs.list_queues().get("QueueUrls") == before


def flipped(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return changed


DAMAGE = {
    "empty": (lambda _: b"", "not a ferryq backup"),
    "foreign": (lambda _: b"PK\x03\x04 some archive, long enough", "not a ferryq backup"),
    "newer": (lambda data: data.replace(b"backup 1\n", b"backup 2\n", 1), "newer format"),
    "cut in half": (lambda data: data[: len(data) // 2], "cut short"),
    "one byte short": (lambda data: data[:-1], "cut short"),
    "one byte long": (lambda data: data + b"\n", "damaged"),
    "a bit of a length": (lambda data: flipped(data, len(FIRST_LINE)), "damaged"),
    "a bit of the last part": (lambda data: flipped(data, -60), "damaged"),
    "a bit of the checksum": (lambda data: flipped(data, -1), "damaged"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_file_is_refused(backup, unused, tmp_path, damage):
    change, cause = DAMAGE[damage]
    file = tmp_path / "bad.backup"
    file.write_bytes(change(backup[0].read_bytes()))
    assert_refused(unused, file, cause)


def test_a_missing_file_is_named(unused, tmp_path):
    assert_refused(unused, tmp_path / "missing", f"cannot restore {tmp_path}/missing")


def test_a_failed_backup_leaves_the_last_one_alone(tmp_path):
    file = tmp_path / "cluster.backup"
    file.write_text("the last one")
    Ferryq(nodes.Node(tmp_path).url).error("backup", str(file))
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "the last one")


def test_a_wrong_secret_is_refused(backup, make_fleet):
    fleet = make_fleet(KEYED | {"FERRYQ_CLUSTER_SECRET": NEW_SECRET})
    fleet.start(1)
    assert_refused(fleet, backup[0], "a cluster secret that this cluster was not given")


def test_a_cluster_in_use_is_refused(backup, fleet):
    root = Caller(*fleet.start(1))
    root.administer("CreateKey")
    assert_refused(fleet, backup[0], "this one has encryption keys")
    root.new_user()
    assert_refused(fleet, backup[0], "this one has users")
    url = create(root.sqs, "jobs")
    send(root.sqs, url, ["hello"])
    assert_refused(fleet, backup[0], "this one has the queue jobs")
    assert len(drain(root.sqs, url)) == 1


def test_a_root_key_that_the_old_cluster_revoked_is_refused(make_fleet, tmp_path):
    old, new, file = make_fleet(), make_fleet(), tmp_path / "backup"
    root = Caller(*old.start(1))
    key = root.iam.create_access_key()["AccessKey"]
    root.iam.delete_access_key(AccessKeyId=root.key_id)
    variables = {
        "AWS_ACCESS_KEY_ID": key["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"],
    }
    assert Ferryq(root.node.url, variables).run("backup", str(file)).returncode == 0
    new.start(1)
    assert_refused(new, file, "Start them with a new one.")


def parts_of(file):
    with file.open("rb") as stream:
        assert stream.readline() == FIRST_LINE
        while length := int.from_bytes(stream.read(4), "big"):
            yield base64.b64encode(stream.read(length)).decode()


def test_an_interrupted_restore_is_run_again(backup, fleet):
    file, manifest = backup
    (node,) = fleet.start(1)
    root, (first, *parts) = Caller(node), parts_of(file)
    restore = root.administer("StartRestore", Part=first)
    eventually("it has restarted itself", lambda: node.log().count("listening on") == 2)
    eventually("it takes the rest", node.is_ready)
    loaded = [root.administer("SendRestorePart", Part=it, **restore) for it in parts[:-3]]
    assert any(answer["Messages"] for answer in loaded)
    node.kill()
    node.restart()

    with refused("ServiceUnavailable", status=503):
        root.sqs.list_queues()
    assert "A backup is being restored." in fleet.ferryq().run("cluster", "status").stdout
    fleet.done("restore", str(file))
    estate.assert_whole(node, manifest)


def test_the_restart_for_a_restore_waits_for_slow_answers(backup, fleet):
    """That of StartRestore is one, if the disk is slow."""
    (node,) = fleet.start(1)
    root, first = Caller(node), next(parts_of(backup[0]))
    with closing(node.connect()) as slow:
        headers = {"X-Amz-Target": "AmazonSQS.ListQueues", "Content-Length": "2"}
        slow.request("POST", "/", b"{", headers | {"Content-Type": "application/x-amz-json-1.0"})
        root.administer("StartRestore", Part=first)
        eventually("it begins to stop", lambda: "stopping" in node.log())
        time.sleep(2)
        slow.send(b"}")
        assert slow.getresponse().status in (403, 503)
    eventually("it has restarted itself", lambda: node.log().count("listening on") == 2)


@pytest.mark.saturating
def test_a_restore_starts_though_it_takes_long_to_drop_the_unused_queues(backup, fleet):
    (node,) = fleet.start(1)
    root = Caller(node)
    for index in range(8):
        create(root.sqs, f"unused-{index}", tags={"ferryq:partitions": "64"})
    eventually("all have leaders", lambda: node.log().count("leading partition") == 8 * 64)
    assert "RestoreId" in root.administer("StartRestore", Part=next(parts_of(backup[0])))


def test_the_new_cluster_may_have_its_own_secret_and_declared_queues(backup, make_fleet, tmp_path):
    file, manifest = backup
    config = tmp_path / "ferryq.toml"
    config.write_text('[queues.rich]\ntags = { declared = "yes" }\n[queues.extra]\n')
    secrets = {"FERRYQ_CLUSTER_SECRET": f"{NEW_SECRET},{nodes.CLUSTER_SECRET}"}
    fleet = make_fleet(KEYED | secrets | {"FERRYQ_CONFIG": str(config)})
    (node,) = fleet.start(1)
    assert json.loads(fleet.done("restore", str(file), "--json"))["Messages"] == 57

    sqs, rich = client(node), f"{node.url}/{nodes.ACCOUNT}/rich"
    eventually("one is made", lambda: "QueueUrls" in sqs.list_queues(QueueNamePrefix="extra"))
    eventually("the other is changed", lambda: "Tags" in sqs.list_queue_tags(QueueUrl=rich))
    node.stop()
    node.restart(FERRYQ_CLUSTER_SECRET=NEW_SECRET)
    estate.assert_whole(node, manifest)


def test_the_new_clusters_root_key_replaces_the_saved_one(backup, make_fleet):
    file, manifest = backup
    key = {"ACCESS_KEY_ID": "NEWROOTKEY0000000001", "SECRET_ACCESS_KEY": "secret-of-the-new-key"}
    (node,) = make_fleet(KEYED | {f"FERRYQ_{name}": it for name, it in key.items()}).start(1)
    ended = Ferryq(node.url, {f"AWS_{name}": it for name, it in key.items()}).run(
        "restore", str(file)
    )
    assert ended.returncode == 0, ended.stderr
    with refused(UNKNOWN_KEY):
        Caller(node).sqs.list_queues()
    keys = manifest["keys"] | {nodes.ACCOUNT: list(key.values())}
    estate.assert_whole(node, manifest | {"keys": keys})
