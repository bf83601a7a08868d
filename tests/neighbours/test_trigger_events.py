"""What a handler is given, and what its answer does to the messages."""

import json
from pathlib import Path
from unittest.mock import ANY

import pytest
from triggers import await_empty, await_end, name_of

import nodes
import queues
from access.callers import unique


@pytest.fixture
def dead_letters(sqs, queue):
    """Takes what `queue` has given out twice."""
    url = queues.create(sqs, unique("dead"))
    policy = queues.redrive_policy(url, max_receives=2)
    sqs.set_queue_attributes(QueueUrl=queue, Attributes={"RedrivePolicy": policy})
    return url


def await_dead_letters(sqs, url):
    nodes.eventually("a message is dead-lettered", lambda: queues.counts(sqs, url)[0])
    return queues.bodies(queues.drain(sqs, url))


def test_the_event_is_amazons_and_success_deletes(sqs, queue, start, function):
    attributes = {
        "color": {"DataType": "String", "StringValue": "blue"},
        "raw": {"DataType": "Binary", "BinaryValue": b"\x00\xff"},
    }
    rich = sqs.send_message(QueueUrl=queue, MessageBody='"é"\n', MessageAttributes=attributes)
    plain = sqs.send_message(QueueUrl=queue, MessageBody="hello")
    start(queue)
    call = function.next_call()

    def record(sent, body, **more):
        return {
            "messageId": sent["MessageId"],
            "receiptHandle": ANY,
            "body": body,
            "attributes": {
                "ApproximateReceiveCount": "1",
                "SentTimestamp": ANY,
                "SenderId": ANY,
                "ApproximateFirstReceiveTimestamp": ANY,
            },
            "messageAttributes": {},
            "md5OfBody": sent["MD5OfMessageBody"],
            "eventSource": "aws:sqs",
            "eventSourceARN": queues.arn(queue),
            "awsRegion": "us-east-1",
        } | more

    lists = {"stringListValues": [], "binaryListValues": []}
    with_attributes = {
        "messageAttributes": {
            "color": {"stringValue": "blue", "dataType": "String", **lists},
            "raw": {"binaryValue": "AP8=", "dataType": "Binary", **lists},
        },
        "md5OfMessageAttributes": rich["MD5OfMessageAttributes"],
    }
    expected = [record(rich, '"é"\n', **with_attributes), record(plain, "hello")]
    assert call.event == {"Records": expected}
    assert all(isinstance(it, str) for it in call.records[0]["attributes"].values())
    account = f"arn:aws:lambda:us-east-1:{nodes.ACCOUNT}"
    assert call.function_arn == f"{account}:function:{name_of(queue)}"

    assert queues.counts(sqs, queue) == [0, 2, 0]
    call.answer()
    await_empty(sqs, queue)


def test_a_batch_closes_at_its_size_or_with_its_window(sqs, queue, start, function):
    texts = [f"{it:02}" for it in range(30)]
    for first in range(0, 30, 10):
        queues.send(sqs, queue, texts[first : first + 10])
    start(queue, "--batch-size=25", "--batching-window=1", "--max-concurrency=1")
    full = function.next_call()
    full.answer()
    rest = function.next_call()
    assert (len(full.bodies), sorted(full.bodies + rest.bodies)) == (25, texts)


def test_a_window_waits_for_later_messages(sqs, queue, start, function):
    start(queue, "--batch-size=2", "--batching-window=300")
    queues.send(sqs, queue, ["early"])
    nodes.eventually("the first is taken", lambda: queues.counts(sqs, queue) == [0, 1, 0])
    queues.send(sqs, queue, ["late"])
    assert function.next_call().bodies == ["early", "late"]


def test_what_matches_no_filter_is_deleted_unseen(sqs, queue, start, function):
    wanted = ['{"kind": "order", "total": 11}', "ping"]
    queues.send(sqs, queue, ['{"kind": "order", "total": 9}', *wanted, '{"total": 11}', "text"])
    large_orders = {"body": {"kind": ["order"], "total": [{"numeric": [">", 10]}]}}
    start(queue, "--filter", json.dumps(large_orders), "--filter", '{"body": ["ping"]}')
    call = function.next_call()
    assert call.bodies == wanted
    call.answer()
    await_empty(sqs, queue)


def test_only_the_listed_failures_come_again(sqs, queue, start, function):
    queues.send(sqs, queue, ["a", "b", "c"])
    start(queue)
    function.next_call().report_failed("b")
    again = function.next_call()
    assert (again.bodies, again.receives) == (["b"], [2])
    again.report_failed()
    await_empty(sqs, queue)


@pytest.mark.parametrize(
    ("flags", "answer", "kept"),
    [
        ([], "done", 0),
        (["--report-batch-item-failures"], "done", 2),
        (["--report-batch-item-failures"], {"batchItemFailures": None}, 0),
        ([], {"batchItemFailures": [{"itemIdentifier": "unknown"}]}, 2),
        ([], '{"batchItemFailures": "encoded twice"}', 2),
    ],
)
def test_an_odd_answer_settles_the_whole_batch(sqs, queue, start, function, flags, answer, kept):
    queues.send(sqs, queue, ["a", "b"])
    trigger = start(queue, *flags)
    call = function.next_call()
    trigger.process.terminate()
    trigger.await_log("Finishing the batches in hand")
    call.answer(answer)
    assert trigger.exit_code() == 0
    assert sum(queues.counts(sqs, queue)) == kept


@pytest.mark.parametrize(
    ("flags", "order", "report", "runtimes"),
    [
        pytest.param([], ("raise", "no luck"), "RuntimeError: no luck", 1, id="error"),
        pytest.param([], ("exit", 3), "exit status: 3", 2, id="crash"),
        pytest.param(["--timeout=2"], None, "took over 2 s", 2, id="time-out"),
    ],
)
def test_a_failure_is_retried_and_then_dead_lettered(
    sqs, queue, dead_letters, start, function, flags, order, report, runtimes
):
    queues.send(sqs, queue, ["poison"])
    trigger = start(queue, "--max-concurrency=1", *flags)
    pids = set()
    for attempt in (1, 2):
        call = function.next_call()
        assert (call.bodies, call.receives) == (["poison"], [attempt])
        pids.add(call.pid)
        if order:
            call.tell(*order)
    assert await_dead_letters(sqs, dead_letters) == ["poison"]
    assert trigger.log().count(report) == 2
    assert len(pids) == runtimes
    if runtimes > 1:
        for pid in pids:
            await_end(pid)

    queues.send(sqs, queue, ["wholesome"])
    assert function.next_call().bodies == ["wholesome"]


def test_a_fifo_group_stays_in_order_through_a_failure(sqs, start, function):
    queue = queues.create(sqs, unique("jobs") + ".fifo", VisibilityTimeout="0")
    sent = queues.send(sqs, queue, ["a1", "a2", "a3"], group="a")
    queues.send(sqs, queue, ["b1"], group="b")
    start(queue)
    first = function.next_call()
    assert sorted(first.bodies, key=lambda it: it[0]) == ["a1", "a2", "a3", "b1"]
    attributes = first.records[first.bodies.index("a1")]["attributes"]
    assert attributes["MessageGroupId"] == "a"
    assert attributes["SequenceNumber"] == sent[0]["SequenceNumber"]
    assert attributes["MessageDeduplicationId"]

    # Another group overtakes the one that is in hand.
    queues.send(sqs, queue, ["a4"], group="a")
    queues.send(sqs, queue, ["c1"], group="c")
    other = function.next_call()
    assert other.bodies == ["c1"]
    other.answer()

    first.report_failed("a2")
    rest = []
    while "a4" not in rest:
        call = function.next_call()
        rest += call.bodies
        call.answer()
    assert rest == ["a2", "a3", "a4"]
    await_empty(sqs, queue)


def test_rusts_lambda_runtime(sqs, queue, dead_letters, start):
    queues.send(sqs, queue, ["a", "poison", "b"])
    trigger = start(queue, program=[Path(nodes.BINARY).parents[1] / "debug/lambda-handler"])
    assert await_dead_letters(sqs, dead_letters) == ["poison"]
    await_empty(sqs, queue)
    trigger.stop()
    assert trigger.output().splitlines() == ["a", "poison", "b", "poison"]
