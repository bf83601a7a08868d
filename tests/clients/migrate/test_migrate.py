"""`ferryq migrate`, from moto and from ferryq."""

import json
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest
from other_server import KEY_ID, KEY_SECRET, REGION, OtherServer

import nodes
from access.callers import Caller, queue_arn
from access.documents import allow, document
from access.https import https_cluster
from commands import ROOT_KEY, Ferryq
from everyday.steps import commands_of
from queues import bodies, counts, create, drain, receive, send

ATTRIBUTES = {
    "text": {"DataType": "String.note", "StringValue": "é🙂"},
    "number": {"DataType": "Number", "StringValue": "-1.5"},
    "bytes": {"DataType": "Binary", "BinaryValue": bytes(range(256))},
}
TRACE = "Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=1"


@pytest.fixture
def moto():
    with closing(OtherServer()) as server:
        yield server


@pytest.fixture
def root(cluster):
    """Of an account that is this test's alone."""
    return Caller(cluster[0]).new_account()


@pytest.fixture
def ferryq(root):
    return with_source_key(root, KEY_ID, KEY_SECRET)


def with_source_key(caller, key_id, secret):
    ferryq = commands_of(caller)
    key = {"SOURCE_AWS_ACCESS_KEY_ID": key_id, "SOURCE_AWS_SECRET_ACCESS_KEY": secret}
    return replace(ferryq, variables=ferryq.variables | key)


def migrate(moto):
    return "migrate", "--from", moto.url, "--from-region", REGION


def url_of(root, name):
    return root.sqs.get_queue_url(QueueName=name)["QueueUrl"]


def moved(report):
    return {it["Name"]: it["Moved"] for it in report["Queues"]}


def arn_at(moto, url):
    reply = moto.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])
    return reply["Attributes"]["QueueArn"]


def test_definitions_are_copied_with_their_arns_rewritten(moto, root, ferryq):
    settings = {
        # moto can count a message nowhere if its delay ends during the request.
        "DelaySeconds": "300",
        "MaximumMessageSize": "2048",
        "MessageRetentionPeriod": "600",
        "ReceiveMessageWaitTimeSeconds": "2",
        "VisibilityTimeout": "7",
        "FifoQueue": "true",
        "ContentBasedDeduplication": "true",
        "DeduplicationScope": "messageGroup",
        "FifoThroughputLimit": "perMessageGroupId",
    }
    redrive = {
        "deadLetterTargetArn": arn_at(moto, create(moto.sqs, "dead.fifo")),
        "maxReceiveCount": 4,
    }
    source = create(
        moto.sqs, "jobs.fifo", tags={"team": "a"}, RedrivePolicy=json.dumps(redrive), **settings
    )
    policy = document(
        allow("sqs:SendMessage", arn_at(moto, source), Principal={"AWS": "111122223333"})
    )
    moto.sqs.set_queue_attributes(QueueUrl=source, Attributes={"Policy": policy})
    send(moto.sqs, source, ["stays"])
    create(moto.sqs, "unnamed")

    for _ in range(2):
        report = ferryq.json(*migrate(moto), "jobs.fifo", "--definitions-only")
        assert moved(report) == {"jobs.fifo": 0, "dead.fifo": 0}
    dead, jobs = root.sqs.list_queues()["QueueUrls"]
    attributes = root.attributes(jobs)
    assert attributes.items() >= settings.items()
    assert json.loads(attributes["RedrivePolicy"]) == redrive | {
        "deadLetterTargetArn": queue_arn(dead)
    }
    assert json.loads(attributes["Policy"])["Statement"][0]["Resource"] == queue_arn(jobs)
    assert root.sqs.list_queue_tags(QueueUrl=jobs)["Tags"] == {"team": "a"}
    assert (sum(counts(moto.sqs, source)), sum(counts(root.sqs, jobs))) == (1, 0)


def assert_all_is_moved(sqs, root, run):
    """With equal bodies, in three groups."""
    sent = [(str(index % 3), f"é{index // 6}") for index in range(36)]
    sources = {name: create(sqs, name) for name in ("jobs", "jobs.fifo")}
    trace = {"AWSTraceHeader": {"DataType": "String", "StringValue": TRACE}}
    for index, (group, body) in enumerate(sent):
        message = {
            "MessageBody": body,
            "MessageAttributes": ATTRIBUTES,
            "MessageSystemAttributes": trace,
        }
        ids = {"MessageGroupId": group, "MessageDeduplicationId": str(index)}
        sqs.send_message(QueueUrl=sources["jobs"], **message)
        sqs.send_message(QueueUrl=sources["jobs.fifo"], **message, **ids)

    assert moved(run()) == dict.fromkeys(sources, 36)
    assert [counts(sqs, url) for url in sources.values()] == [[0, 0, 0]] * 2
    assert moved(run()) == dict.fromkeys(sources, 0)
    standard, fifo = (drain(root.sqs, url_of(root, name)) for name in sources)
    assert sorted(bodies(standard)) == [body for _, body in sent]
    arrived = [(it["Attributes"]["MessageGroupId"], it["Body"]) for it in fifo]
    assert sorted(arrived, key=lambda it: it[0]) == sorted(sent)
    for message in standard + fifo:
        assert message["MessageAttributes"] == ATTRIBUTES
        assert message["Attributes"]["AWSTraceHeader"] == TRACE


def test_messages_come_from_moto(moto, root, ferryq):
    assert_all_is_moved(moto.sqs, root, lambda: ferryq.json(*migrate(moto)))


def test_messages_come_from_another_ferryq(root):
    ferryq = with_source_key(root, nodes.KEY_ID, nodes.KEY_SECRET)
    with nodes.cluster(1) as (other,):
        assert_all_is_moved(
            Caller(other).sqs, root, lambda: ferryq.json("migrate", "--from", other.url)
        )


def test_delayed_and_in_flight_messages_are_reported(moto, root, ferryq):
    source = create(moto.sqs, "jobs")
    send(moto.sqs, source, ["taken", "also taken", "free"])
    receive(moto.sqs, source, 2, VisibilityTimeout=600)
    moto.sqs.send_message(QueueUrl=source, MessageBody="later", DelaySeconds=600)

    ended = ferryq.run(*migrate(moto))
    assert ended.returncode == 1
    assert [line.split() for line in ended.stdout.splitlines()] == [
        ["QUEUE", "MOVED", "LEFT-VISIBLE", "LEFT-IN-FLIGHT", "LEFT-DELAYED"],
        ["jobs", "1", "0", "2", "1"],
    ]
    assert "still holds 3 messages" in ended.stderr
    assert bodies(drain(root.sqs, url_of(root, "jobs"))) == ["free"]


@pytest.mark.parametrize("name", ["jobs", "jobs.fifo"])
def test_a_run_that_is_killed_can_be_repeated(moto, root, ferryq, name):
    source, texts = create(moto.sqs, name), [f"{index:02}" for index in range(40)]
    for start in range(0, 40, 10):
        send(moto.sqs, source, texts[start : start + 10])
    command = [nodes.BINARY, *migrate(moto), "--endpoint", ferryq.endpoint, "--concurrency=1"]
    environment = ferryq.variables | {"AWS_EC2_METADATA_DISABLED": "true"}
    with (
        moto.holding("DeleteMessageBatch", after=1) as held,
        subprocess.Popen(command, env=environment) as process,
    ):
        try:
            entries = held.result(nodes.PATIENCE_SECONDS)["Entries"]
        finally:
            process.kill()
    target = url_of(root, name)
    assert (counts(moto.sqs, source), counts(root.sqs, target)) == ([20, 10, 0], [20, 0, 0])

    # As if their timeout had ended.
    for entry in entries:
        moto.sqs.change_message_visibility(
            QueueUrl=source, ReceiptHandle=entry["ReceiptHandle"], VisibilityTimeout=0
        )
    report = ferryq.json(*migrate(moto))
    assert counts(moto.sqs, source) == [0, 0, 0]
    arrived = bodies(drain(root.sqs, target))
    if name.endswith(".fifo"):
        assert (arrived, moved(report)) == (texts, {name: 20})
    else:
        assert sorted(arrived) == sorted(texts + texts[10:20])


def test_what_cannot_be_stored_stays_at_the_source(moto, root, ferryq):
    source = create(moto.sqs, "jobs")
    create(root.sqs, "jobs", MaximumMessageSize="1024")
    _, large, _ = send(moto.sqs, source, ["before", "x" * 2000, "after"])
    send(moto.sqs, create(moto.sqs, "later"), ["next"])
    ended = ferryq.run(*migrate(moto), "--json")
    assert (ended.returncode, moved(json.loads(ended.stdout))) == (1, {"jobs": 2, "later": 1})
    assert large["MessageId"] in ended.stderr
    assert sum(counts(moto.sqs, source)) == 1


def test_what_its_own_receive_dead_letters_is_reported(moto, ferryq):
    redrive = {"deadLetterTargetArn": arn_at(moto, create(moto.sqs, "dead")), "maxReceiveCount": 1}
    source = create(moto.sqs, "jobs", RedrivePolicy=json.dumps(redrive))
    send(moto.sqs, source, ["spent"])
    assert receive(moto.sqs, source, 1, VisibilityTimeout=0)
    ended = ferryq.run(*migrate(moto), "jobs")
    assert (ended.returncode, ended.stdout.split()[-5:]) == (1, ["dead", "0", "1", "0", "0"])
    assert moved(ferryq.json(*migrate(moto))) == {"jobs": 0, "dead": 1}


def test_a_grant_to_everybody_is_not_copied(moto, root, ferryq):
    source = create(moto.sqs, "jobs")
    topic = {"ArnEquals": {"aws:SourceArn": "arn:aws:sns:us-east-1:111122223333:orders"}}
    narrow = allow("sqs:SendMessage", "*", Principal="*", Condition=topic)
    empty = [allow("sqs:*", "*", Principal="*", Condition=it) for it in ({}, {"StringEquals": {}})]
    policy = document(allow("sqs:*", "*", Principal={"AWS": ["*"]}), *empty, narrow)
    moto.sqs.set_queue_attributes(QueueUrl=source, Attributes={"Policy": policy})
    assert "grants to everybody is left out" in ferryq.run(*migrate(moto)).stderr
    assert json.loads(root.attributes(url_of(root, "jobs"))["Policy"])["Statement"] == [narrow]


def test_the_source_may_have_a_public_certificate_while_this_cluster_has_a_private_one():
    with https_cluster(1) as ((old,), public), https_cluster(1) as ((new,), private):
        there = Ferryq(old.url, ROOT_KEY | {"AWS_CA_BUNDLE": public})
        there.text("queue", "create", "jobs")
        there.text("send", "jobs", "hello")
        source_key = {f"SOURCE_{name}": value for name, value in ROOT_KEY.items()}
        trust = {"AWS_CA_BUNDLE": private, "SSL_CERT_FILE": public}
        here = Ferryq(new.url, ROOT_KEY | source_key | trust)
        assert moved(here.json("migrate", "--from", old.url)) == {"jobs": 1}
        # For the cluster itself, the bundle still takes the place of the system's authorities.
        assert "certificate" in replace(here, endpoint=old.url).error("queue", "list")


def test_the_source_sees_only_its_own_key(moto, root, ferryq, tmp_path):
    send(moto.sqs, create(moto.sqs, "jobs"), ["a"])
    moto.requests.clear()
    # Nor may this cluster's key be taken from the default profile.
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        f"[default]\naws_access_key_id = {root.key_id}\naws_secret_access_key = {root.secret}\n"
        f"[old]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {KEY_SECRET}\n"
    )
    keyless = replace(ferryq, variables=commands_of(root).variables | {"HOME": str(tmp_path)})
    assert "SOURCE_AWS_ACCESS_KEY_ID" in keyless.error(*migrate(moto))
    assert "absent" in keyless.error(*migrate(moto), "--from-profile", "absent")
    assert moto.requests == []

    assert moved(keyless.json(*migrate(moto), "--from-profile", "old")) == {"jobs": 1}
    assert moved(ferryq.json(*migrate(moto))) == {"jobs": 0}
    for request in moto.requests:
        assert f"Credential={KEY_ID}/" in request
        assert root.key_id not in request
        assert root.secret not in request


def test_its_own_cluster_is_refused_at_any_address(cluster, root):
    url = create(root.sqs, "jobs")
    send(root.sqs, url, ["a"])
    ferryq = with_source_key(root, root.key_id, root.secret)
    for node in cluster:
        assert "this same cluster" in ferryq.error("migrate", "--from", node.url)
    assert counts(root.sqs, url) == [1, 0, 0]
