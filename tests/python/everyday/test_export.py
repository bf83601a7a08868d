"""`ferryq export` and `ferryq import`."""

import json
import re
import subprocess

import pytest

import nodes
from access.callers import Caller
from everyday.steps import KINDS, commands_of, create_kind, peek
from queues import bodies, counts, create, drain, receive, send

ATTRIBUTES = {
    "text": {"DataType": "String.note", "StringValue": 'é "🙂"\n'},
    "number": {"DataType": "Number", "StringValue": "-1.5"},
    "bytes": {"DataType": "Binary", "BinaryValue": bytes(range(256))},
}
TRACE = "Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=1"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "messages.jsonl"


def lines(file):
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def copy(ferryq, source, file, target):
    exported = ferryq.json("export", source, str(file))["Exported"]
    assert ferryq.json("import", target, str(file)) == {"Imported": exported, "AlreadyThere": 0}


@pytest.mark.parametrize("kind", KINDS)
def test_a_round_trip_loses_nothing(sqs, ferryq, file, kind):
    (old, source), (new, target) = (create_kind(sqs, it, kind) for it in ("old", "new"))
    sent = [(f"group-{index % 8}", f"{index}\r\n\u2028\\é") for index in range(24)]
    for group, body in sent:
        sqs.send_message(
            QueueUrl=source,
            MessageBody=body,
            MessageGroupId=group,
            MessageAttributes=ATTRIBUTES,
            MessageSystemAttributes={
                "AWSTraceHeader": {"DataType": "String", "StringValue": TRACE}
            },
        )
    assert receive(sqs, source, 1, VisibilityTimeout=600)
    copy(ferryq, old, file, new)
    assert (counts(sqs, source), counts(sqs, target)) == ([23, 1, 0], [24, 0, 0])
    if "split" not in kind:
        assert bodies(ferryq.json("peek", new, "-n", "99")["Messages"]) == [it for _, it in sent]

    messages = drain(sqs, target)
    arrived = [(it["Attributes"]["MessageGroupId"], it["Body"]) for it in messages]
    order = (lambda it: it[0]) if "fifo" in kind else None
    assert sorted(arrived, key=order) == sorted(sent, key=order)
    for message in messages:
        assert message["MessageAttributes"] == ATTRIBUTES
        assert message["Attributes"]["AWSTraceHeader"] == TRACE


def test_only_what_remains_of_a_delay_is_served(root, sqs, ferryq, jobs, file):
    target = create(sqs, "new", DelaySeconds="900")
    send(sqs, jobs, ["now"])
    sqs.send_message(QueueUrl=jobs, MessageBody="later", DelaySeconds=600)
    copy(ferryq, "jobs", file, "new")
    now, later = peek(root, target)
    assert (now["State"], later["State"]) == ("visible", "delayed")
    assert 300_000 < later["HiddenMillis"] < 900_000 - 200_000

    overdue = lines(file)[1]
    overdue["DelayedUntil"] -= 3_600_000
    assert ferryq.run("import", "new", input=json.dumps(overdue)).returncode == 0
    assert counts(sqs, target) == [2, 0, 1]


def test_a_backlog_with_the_largest_messages_is_exported_from_disk(file):
    """Several checkpoints' worth, so that a restarted node has it only on disk."""
    small = [str(index) for index in range(2500)]
    large = ["x" * 2**20, '"' * 2**20, "é" * 2**19, "y" * (2**20 - 1)]
    texts = small + large + ["last"]
    with nodes.cluster(1, more_settings={"FERRYQ_CHECKPOINT_MIB": "1"}) as (node,):
        root = Caller(node)
        ferryq, sqs = commands_of(root), root.sqs
        source, target = create(sqs, "old"), create(sqs, "new")
        assert ferryq.run("send", "old", "--lines", input="\n".join(texts)).returncode == 0
        receive(sqs, source, 3, VisibilityTimeout=600)
        node.stop()
        node.restart()

        copy(ferryq, "old", file, "new")
        assert bodies(lines(file)) == texts
        sqs = Caller(node).sqs
        assert (counts(sqs, source), counts(sqs, target)) == ([2502, 3, 0], [2505, 0, 0])
        ferryq.text("export", "new", str(file))
        assert bodies(lines(file)) == texts


def test_equal_fifo_bodies_are_kept_and_a_rerun_adds_nothing(sqs, ferryq):
    source, target = create(sqs, "old.fifo"), create(sqs, "new.fifo")
    for it in "abc":
        sqs.send_message(
            QueueUrl=source, MessageBody="same", MessageGroupId="g", MessageDeduplicationId=it
        )
    exported = ferryq.text("export", "old.fifo")

    def imported(text):
        return json.loads(ferryq.run("import", "new.fifo", "--json", input=text).stdout)

    assert imported(exported.splitlines()[0]) == {"Imported": 1, "AlreadyThere": 0}
    assert imported(exported) == {"Imported": 2, "AlreadyThere": 1}
    assert imported(exported) == {"Imported": 0, "AlreadyThere": 3}
    assert bodies(drain(sqs, target)) == ["same"] * 3
    # These are gone, so it is the queue that must know them, and the report that must be true.
    report = imported(exported)
    assert counts(sqs, target) == [0, 0, 0]
    assert report["Imported"] == 0


BAD_LINES = {
    "cut short": b'{"Body":"a',
    "no object": b'"a"',
    "no body": b"{}",
    "empty body": b'{"Body":""}',
    "unknown member": b'{"Body":"a","Atributes":{}}',
    "not UTF-8": b'{"Body":"\xe9"}',
    "forbidden character": b'{"Body":"\\u0000"}',
    "too long": b'{"Body":"%s"}' % (b"x" * (2**20 + 1)),
    "bad number": b'{"Body":"a","MessageAttributes":{"n":{"DataType":"Number","StringValue":"x"}}}',
    "bad base64": b'{"Body":"a","MessageAttributes":{"n":{"DataType":"Binary","BinaryValue":"!"}}}',
    "bad group": b'{"Body":"a","Attributes":{"MessageGroupId":"a b"}}',
    "too late": b'{"Body":"a","DelayedUntil":99999999999999}',
}


@pytest.mark.parametrize("fault", BAD_LINES)
def test_a_bad_line_is_named_and_nothing_is_sent(sqs, ferryq, jobs, file, fault):
    """It comes after more than one batch of good ones."""
    good = b'{"Body":"good"}\n'
    file.write_bytes(good * 1001 + b"\n" + BAD_LINES[fault] + b"\n" + good)
    error = ferryq.error("import", "jobs", str(file))
    assert counts(sqs, jobs) == [0, 0, 0]
    assert "line 1003:" in error
    assert "Nothing was sent" in error


def test_a_file_from_windows_is_read_from_any_line(sqs, ferryq, jobs, file):
    file.write_bytes(b'\xef\xbb\xbf{"Body":"a"}\r\n\r\n  \r\n{"Body":"b"}\r\n{"Body":"c"}')
    assert ferryq.text("import", "jobs", str(file)) == "Imported 3 messages.\n"
    assert ferryq.text("import", "jobs", str(file), "--from-line", "5") == "Imported 1 message.\n"
    assert bodies(drain(sqs, jobs)) == list("abcc")


def test_an_export_through_a_shell_is_closed_to_other_users(sqs, ferryq, jobs, file):
    send(sqs, jobs, ["private"])
    with file.open("w") as out:
        file.chmod(0o644)
        assert ferryq.run("export", "jobs", stdout=out).returncode == 0
    assert "private" in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_failed_export_leaves_the_old_file(ferryq, file):
    file.write_text("old")
    ferryq.error("export", "missing", str(file))
    assert [it.read_text() for it in file.parent.iterdir()] == ["old"]


def test_a_fifo_queue_that_still_holds_its_export_gains_nothing(sqs, ferryq, file):
    send(sqs, create(sqs, "jobs.fifo"), ["a", "b"])
    ferryq.json("export", "jobs.fifo", str(file))
    assert ferryq.json("import", "jobs.fifo", str(file)) == {"Imported": 0, "AlreadyThere": 2}


def test_an_interrupted_import_says_where_to_go_on(sqs, ferryq, jobs, file):
    total = 30_000
    file.write_text('{"Body":"a"}\n' * total)
    command = [nodes.BINARY, "import", "jobs", file, "--endpoint", ferryq.endpoint]
    with subprocess.Popen(command, env=ferryq.variables, stderr=subprocess.PIPE, text=True) as run:
        nodes.eventually("some are stored", lambda: counts(sqs, jobs)[0])
        run.terminate()
        report = run.stderr.read()
    line = re.search(r"Everything before line (\d+) was stored, and nothing else", report)[1]
    ferryq.run("import", "jobs", str(file), "--from-line", line)
    assert counts(sqs, jobs)[0] == total
