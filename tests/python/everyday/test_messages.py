"""`ferryq send`, `receive`, `peek` and `redrive`."""

import json
import os

import pytest

import nodes
from access.callers import Caller, queue_arn
from everyday.steps import commands_of, dead_letters, on_terminal, peek, positions
from queues import bodies, counts, create, drain, receive, redrive_policy, send

# All the kinds that SQS lets into a body.
UNRULY = "a\x9b2J\x7f\x85\u202e\r\t\nz"


def test_send_takes_an_argument_with_attributes(sqs, ferryq, jobs):
    flags = "--attribute a=x=y --attribute n:Number=1.5 --attribute b:Binary.gz=AP8= --group t"
    printed = ferryq.text("send", "jobs", "héllo", *flags.split())
    (message,) = receive(sqs, jobs)
    assert (message["Body"], printed) == ("héllo", message["MessageId"] + "\n")
    assert message["Attributes"]["MessageGroupId"] == "t"
    assert message["MessageAttributes"] == {
        "a": {"DataType": "String", "StringValue": "x=y"},
        "n": {"DataType": "Number", "StringValue": "1.5"},
        "b": {"DataType": "Binary.gz", "BinaryValue": b"\0\xff"},
    }
    assert "MessageId" in ferryq.json("send", "jobs", "later", "--delay", "600")
    assert counts(sqs, jobs) == [0, 1, 1]


def test_send_takes_standard_input_as_it_is(sqs, ferryq, jobs):
    texts = [" one\r\n\ntwo\n", "x" * 2**20]
    assert [ferryq.run("send", "jobs", input=it).returncode for it in texts] == [0, 0]
    assert bodies(drain(sqs, jobs)) == texts


def test_send_explains_an_unusable_input(sqs, ferryq, jobs):
    for text, advice in [
        ("", "as an argument"),
        ("x" * 2**20 + "x", "--lines"),
        ("\udcff", "base64"),
    ]:
        ended = ferryq.run("send", "jobs", input=text, errors="surrogateescape")
        assert (ended.returncode, advice in ended.stderr) == (1, True), ended.stderr
    ended = ferryq.run("send", "jobs", "--lines", input="good\n\nb\0d\n")
    assert (ended.returncode, "line 3" in ended.stderr) == (1, True), ended.stderr
    assert counts(sqs, jobs) == [0, 0, 0]


def test_send_lines_keeps_order_and_equal_lines(sqs, ferryq):
    url = create(sqs, "jobs.fifo")
    flags = ["--lines", "--group", "g", "--deduplication-id", "run"]
    ended = ferryq.run("send", "jobs.fifo", *flags, input="b\r\n\na\na\n c")
    assert (ended.returncode, ended.stdout) == (0, "Sent 4 messages.\n")
    assert bodies(drain(sqs, url)) == ["b", "a", "a", " c"]


def test_receive_hides_and_deletes_only_if_told(sqs, ferryq, jobs):
    assert ferryq.json("receive", "jobs", "--delete") == {"Messages": []}
    sent = send(sqs, jobs, list("abcd"))
    rows = ferryq.table("receive", "jobs", "--visibility-timeout", "600")
    assert rows == [{"ID": sent[0]["MessageId"], "RECEIVES": "1", "BODY": "a"}]
    assert counts(sqs, jobs) == [3, 1, 0]
    assert bodies(json.loads(ferryq.text("receive", "jobs", "-n2", "--delete"))["Messages"]) == [
        "b",
        "c",
    ]
    assert counts(sqs, jobs) == [1, 1, 0]


def test_receive_deletes_nothing_that_it_could_not_print(sqs, ferryq, jobs):
    send(sqs, jobs, ["a", "b"])
    reader, writer = os.pipe()
    os.close(reader)
    for target in (writer, "/dev/full"):
        with open(target, "w") as out:
            ended = ferryq.run("receive", "jobs", "--delete", stdout=out)
        assert (ended.returncode, "none was deleted" in ended.stderr) == (1, True)
    assert sum(counts(sqs, jobs)) == 2


def test_peek_shows_every_state_and_changes_nothing(sqs, ferryq, jobs):
    send(sqs, jobs, ["taken", "waiting"])
    receive(sqs, jobs, 1, VisibilityTimeout=600)
    sqs.send_message(QueueUrl=jobs, MessageBody="later", DelaySeconds=600)

    def seen(*flags):
        rows = ferryq.table("peek", "jobs", *flags)
        return [(it["STATE"], it["RECEIVES"], it["BODY"]) for it in rows]

    expected = [("in-flight", "1", "taken"), ("visible", "0", "waiting"), ("delayed", "0", "later")]
    assert seen() == expected
    assert seen("-n", "2") == expected[:2]
    for row in expected:
        assert seen("--state", row[0]) == [row]
    assert counts(sqs, jobs) == [1, 1, 1]
    (message,) = receive(sqs, jobs)
    assert message["Attributes"]["ApproximateReceiveCount"] == "1"


def test_peek_shows_what_blocks_a_group(sqs, ferryq):
    url = create(sqs, "jobs.fifo")
    send(sqs, url, ["head", "next"], group="stuck")
    receive(sqs, url, 1, VisibilityTimeout=600)
    send(sqs, url, ["other"], group="free")
    rows = [(it["GROUP"], it["STATE"]) for it in ferryq.table("peek", "jobs.fifo")]
    assert rows == [("stuck", "in-flight"), ("stuck", "blocked"), ("free", "visible")]
    (head,) = ferryq.json("peek", "jobs.fifo", "--state", "blocking")["Messages"]
    assert (head["Body"], head["Followers"]) == ("head", 1)


def test_peek_searches_far_into_a_queue(root, ferryq, jobs):
    root.call("ImportMessages", QueueUrl=jobs, Entries=[{"MessageBody": "hay"}] * 1000)
    long = "é" * 100 + "Needle"
    message_id = ferryq.text("send", "jobs", long).strip()
    ferryq.text("send", "jobs", "grouped", "--group", "needles")
    ferryq.text("send", "jobs", "marked", "--attribute", "kind=NEEDLE")

    def found(*flags):
        return [it["BODY"] for it in ferryq.table("peek", "jobs", "--search", *flags)]

    assert found("neeDLE") == ["é" * 80 + "...", "grouped", "marked"]
    assert found(message_id, "--full") == [long]
    assert found("absent") == []


def test_control_characters_never_reach_a_terminal(sqs, ferryq):
    url = create(sqs, "jobs", VisibilityTimeout="0")
    attributes = {"a": {"DataType": "String", "StringValue": UNRULY}}
    sqs.send_message(QueueUrl=url, MessageBody=UNRULY, MessageAttributes=attributes)
    for command in ("peek", "peek --json", "receive", "receive --json", "export"):
        status, shown = on_terminal(ferryq, *command.split(), "jobs")
        assert (status, "2J" in shown) == (0, True), command
        assert shown.replace("\n", "").isprintable(), command
        assert "\nz" not in shown, command
    for command in ("peek", "receive"):
        assert [it.isprintable() for it in ferryq.text(command, "jobs").split("\n")] == [True] * 3
        assert bodies(ferryq.json(command, "jobs")["Messages"]) == [UNRULY]
    assert ferryq.error("peek", "\x1b[2J").replace("\n", "").isprintable()
    assert "\x1b" not in ferryq.run("import", "jobs", input='{"Body":"a","\\u001b":1}').stderr


@pytest.mark.parametrize("flags", [[], ["--to", "jobs"]])
def test_redrive_moves_chosen_messages_and_then_the_rest(root, sqs, ferryq, jobs, flags):
    work, dead = dead_letters(sqs, list("abcd"))
    target, at = jobs if flags else work, positions(root, dead)
    chosen = ["--position", at["b"], "--position", at["d"]]
    assert ferryq.json("redrive", "dead", *chosen, *flags) == {"Moved": 2}
    nodes.eventually("they arrive", lambda: counts(sqs, dead) == counts(sqs, target) == [2, 0, 0])
    assert (bodies(peek(root, dead)), bodies(peek(root, target))) == (["a", "c"], ["b", "d"])
    assert f"{at['b']}: The message is not in" in ferryq.error("redrive", "dead", *chosen, *flags)

    assert ferryq.text("redrive", "dead", *flags) == "Moved 2 messages.\n"
    assert (counts(sqs, dead), sorted(bodies(peek(root, target)))) == ([0, 0, 0], list("abcd"))
    assert ferryq.json("redrive", "dead", "--watch") == {"Moved": 2}


def test_a_backlog_with_gaps_and_the_largest_messages_is_redriven_from_disk():
    small = [str(index) for index in range(1200)]
    texts = [*small[:700], "x" * 2**20, "y" * 2**19, "z" * 2**20, *small[700:]]
    with nodes.cluster(1, more_settings={"FERRYQ_CHECKPOINT_MIB": "1"}) as (node,):
        root = Caller(node)
        ferryq, dead = commands_of(root), create(root.sqs, "dead")
        create(root.sqs, "jobs", RedrivePolicy=redrive_policy(dead))
        assert ferryq.run("send", "dead", "--lines", input="\n".join(texts)).returncode == 0
        listed = ferryq.json("peek", "dead", "--max=700")["Messages"][::37]
        root.call("DiscardMessages", QueueUrl=dead, Positions=[it["Position"] for it in listed])
        node.stop()
        node.restart()

        kept = [text for text in texts if text not in bodies(listed)]
        assert ferryq.json("redrive", "dead", "--to", "jobs") == {"Moved": len(kept)}
        assert bodies(map(json.loads, ferryq.text("export", "jobs").splitlines())) == kept


def test_a_redrive_can_be_cancelled(root, sqs, ferryq, jobs):
    _, dead = dead_letters(sqs, ["failed"])
    root.call("ImportMessages", QueueUrl=dead, Entries=[{"MessageBody": "slow"}] * 499)
    ends = {"SourceArn": queue_arn(dead), "DestinationArn": queue_arn(jobs)}
    sqs.start_message_move_task(**ends, MaxNumberOfMessagesPerSecond=1)
    assert "--cancel" in ferryq.error("redrive", "dead")

    moved = ferryq.json("redrive", "dead", "--cancel")["Moved"]
    (task,) = sqs.list_message_move_tasks(SourceArn=ends["SourceArn"])["Results"]
    assert task["Status"] == "CANCELLED"
    assert (counts(sqs, jobs), counts(sqs, dead)) == ([moved, 0, 0], [500 - moved, 0, 0])
    assert "no redrive of this queue is running" in ferryq.error("redrive", "dead", "--cancel")
    assert "was cancelled" in ferryq.error("redrive", "dead", "--watch")


def test_a_redrive_with_nowhere_to_go_says_so(sqs, ferryq):
    _, dead = dead_letters(sqs, ["failed"])
    send(sqs, dead, ["sent here directly"])
    assert "--to" in ferryq.error("redrive", "dead")
    assert "sent here directly" in bodies(ferryq.json("peek", "dead")["Messages"])
