"""Moving messages out of a dead-letter queue."""

import base64
import json
import time
import uuid

import pytest

from nodes import eventually
from wire import errors
from wire.client import answer, arn, bodies, numbered, string
from wire.dead_letters import ended_task, fail_all, outcome, source_of, start_task, tasks

ABSENT = arn("no-such-queue")
SLOWLY = {"MaxNumberOfMessagesPerSecond": 1}
START = "StartMessageMoveTask"
LIST = "ListMessageMoveTasks"
CANCEL = "CancelMessageMoveTask"


def not_found(parameter):
    text = f"The resource that you specified for the {parameter} parameter doesn't exist."
    return errors.NOT_FOUND.saying(text)


def handle_of(members):
    return base64.b64encode(json.dumps(members).encode()).decode()


@pytest.fixture
def dead(queue):
    return queue


@pytest.fixture
def source(dead):
    return source_of(dead)


def test_each_message_returns_to_its_own_source_in_order(either):
    sources = {letter: source_of(either) for letter in "ab"}
    for letter, source in sources.items():
        source.send_all(numbered(12, letter))
        fail_all(source)
    start_task(either)
    assert outcome(ended_task(either)) == ("COMPLETED", 24, 24)
    assert either.counts() == (0, 0, 0)
    for letter, source in sources.items():
        assert bodies(source.drain()) == numbered(12, letter)


def test_a_moved_message_starts_afresh(either):
    source = source_of(either)
    sent = source.send(
        MessageGroupId="group",
        MessageAttributes={"color": string("blue")},
        MessageSystemAttributes={"AWSTraceHeader": string("Root=1")},
    )
    fail_all(source)
    (before,) = either.take_all()
    either.hide(0, before)
    time.sleep(0.002)
    start_task(either)
    ended_task(either)

    (after,) = source.take_all()
    assert uuid.UUID(after["MessageId"]) != uuid.UUID(before["MessageId"])
    for kept in ("Body", "MD5OfBody", "MessageAttributes", "MD5OfMessageAttributes"):
        assert after[kept] == before[kept]
    old, new = before["Attributes"], after["Attributes"]
    assert old.keys() - new.keys() == {"DeadLetterQueueSourceArn"}
    assert new["ApproximateReceiveCount"] == "1"
    for kept in ("SenderId", "MessageGroupId", "AWSTraceHeader", "MessageDeduplicationId"):
        assert new.get(kept) == old.get(kept)
    for renewed in ("SentTimestamp", "ApproximateFirstReceiveTimestamp"):
        assert int(new[renewed]) > int(old[renewed])
    if source.is_fifo:
        assert new["SequenceNumber"] > sent["SequenceNumber"]


def test_a_destination_takes_every_message_and_its_polls_wake(sqs, dead, source, park):
    source.send("dead letter")
    fail_all(source)
    dead.send("sent directly")
    destination = sqs.create()
    poll = park(destination.receive, WaitTimeSeconds=20)
    start_task(dead, DestinationArn=destination.arn)
    woken_by = answer(poll)
    assert outcome(ended_task(dead)) == ("COMPLETED", 2, 2)
    assert bodies(woken_by + destination.take_all()) == ["dead letter", "sent directly"]
    assert source.counts() == (0, 0, 0)


def test_what_is_listed_while_a_task_runs_and_after_it_is_cancelled(cluster, sqs, dead, source):
    dead.send_all(numbered(30))
    before = time.time()
    handle = start_task(dead, DestinationArn=source.arn, **SLOWLY)
    members = json.loads(base64.b64decode(handle))
    assert members == {"taskId": str(uuid.UUID(members["taskId"])), "sourceArn": dead.arn}

    eventually("a message has moved", lambda: outcome(tasks(dead)[0])[1] > 0)
    for node in cluster:
        (running,) = tasks(dead.through(node))
        assert 0 < running.pop("ApproximateNumberOfMessagesMoved") < 30
        assert before - 0.001 <= running["StartedTimestamp"] / 1000 <= time.time()
        assert running == {
            "TaskHandle": handle,
            "Status": "RUNNING",
            "SourceArn": dead.arn,
            "DestinationArn": source.arn,
            "ApproximateNumberOfMessagesToMove": 30,
            "StartedTimestamp": running["StartedTimestamp"],
            **SLOWLY,
        }

    at_cancel = sqs.call(CANCEL, TaskHandle=handle)["ApproximateNumberOfMessagesMoved"]
    assert tasks(dead)[0]["Status"] in ("CANCELLING", "CANCELLED")
    ended = ended_task(dead)
    moved = ended.pop("ApproximateNumberOfMessagesMoved")
    assert ended | {"TaskHandle": handle} == running | {"Status": "CANCELLED"}
    assert "TaskHandle" not in ended
    assert 0 < at_cancel <= moved < 30
    assert bodies(source.take_all()) == numbered(30)[:moved]
    assert bodies(dead.take_all()) == numbered(30)[moved:]


@pytest.mark.usefixtures("source")
@pytest.mark.parametrize("parameters", [{}, {"DestinationArn": ""}])
def test_a_task_lists_only_what_was_supplied(sqs, dead, parameters):
    assert sqs.call(LIST, SourceArn=dead.arn) == {}
    start_task(dead, **parameters)
    task = ended_task(dead)
    assert outcome(task) == ("COMPLETED", 0, 0)
    others = {name for name in task if not name.startswith("ApproximateNumberOfMessages")}
    assert others == {"Status", "SourceArn", "StartedTimestamp"}


@pytest.mark.usefixtures("source")
def test_the_last_ten_tasks_are_listed_newest_first(dead):
    for rate in range(490, 501):
        start_task(dead, MaxNumberOfMessagesPerSecond=rate)
        ended_task(dead)
    for parameters, count in [({}, 1), ({"MaxResults": 3}, 3), ({"MaxResults": 10}, 10)]:
        rates = [task["MaxNumberOfMessagesPerSecond"] for task in tasks(dead, **parameters)]
        assert rates == list(range(500, 500 - count, -1))


def test_a_task_keeps_its_rate_and_leaves_later_messages(dead, source):
    dead.send_all(numbered(20))
    started = time.monotonic()
    start_task(dead, DestinationArn=source.arn, MaxNumberOfMessagesPerSecond=10)
    dead.send("later")
    assert outcome(ended_task(dead)) == ("COMPLETED", 20, 20)
    assert time.monotonic() - started >= 0.99
    assert bodies(dead.take_all()) == ["later"]


def test_a_task_leaves_a_message_in_flight_and_the_rest_of_its_fifo_group(either):
    source = source_of(either)
    either.send_all(["a1", "a2", "b1"])
    held = either.receive_one(MaxNumberOfMessages=1)
    start_task(either, DestinationArn=source.arn)
    moved = ["b1"] if either.is_fifo else ["a2", "b1"]
    assert outcome(ended_task(either)) == ("COMPLETED", len(moved), 2)
    assert bodies(source.drain()) == moved
    either.delete(held)
    assert either.counts() == (2 - len(moved), 0, 0)


def test_a_message_without_a_source_fails_the_task_and_stays(dead, source):
    source.send("dead letter")
    fail_all(source)
    dead.send("sent directly")
    start_task(dead)
    task = ended_task(dead)
    assert outcome(task) == ("FAILED", 1, 2)
    assert task["FailureReason"] == "CouldNotDetermineMessageSource"
    assert bodies(source.take_all()) == ["dead letter"]
    assert bodies(dead.take_all()) == ["sent directly"]


@pytest.mark.usefixtures("source")
def test_deleting_the_destination_fails_the_task(sqs, dead):
    dead.send_all(numbered(30))
    destination = sqs.create()
    start_task(dead, DestinationArn=destination.arn, **SLOWLY)
    destination.call("DeleteQueue")
    task = ended_task(dead)
    status, moved, _ = outcome(task)
    assert (status, task["FailureReason"]) == ("FAILED", errors.NO_SUCH_QUEUE.code)
    assert dead.counts() == (30 - moved, 0, 0)


def test_only_one_task_is_active_at_a_time(sqs, dead, source):
    dead.send_all(numbered(30))
    handle = start_task(dead, DestinationArn=source.arn, **SLOWLY)
    error = errors.INVALID_VALUE.saying(
        "There is already a task running. "
        "Only one active task is allowed for a source queue arn at a given time."
    )
    sqs.refuses(error, START, SourceArn=dead.arn)

    sqs.call(CANCEL, TaskHandle=handle)
    ended_task(dead)
    start_task(dead, DestinationArn=source.arn)
    finished = errors.INVALID_VALUE.saying("Only active tasks can be cancelled.")
    sqs.refuses(finished, CANCEL, TaskHandle=handle)
    assert ended_task(dead)["Status"] == "COMPLETED"
    assert sum(outcome(task)[1] for task in tasks(dead, MaxResults=10)) == 30


@pytest.mark.usefixtures("source")
@pytest.mark.parametrize(
    ("action", "parameters", "error"),
    [
        *[(it, {"SourceArn": ABSENT}, not_found("SourceArn")) for it in (START, LIST)],
        *[(it, {"SourceArn": "q"}, errors.reason("SourceArn", "q", "...")) for it in (START, LIST)],
        (START, {"DestinationArn": ABSENT}, not_found("DestinationArn")),
        (START, {"DestinationArn": "q"}, errors.reason("DestinationArn", "q", "...")),
        *[
            (
                START,
                {"MaxNumberOfMessagesPerSecond": rate},
                errors.INVALID_VALUE.saying(
                    "Value for parameter MaxNumberOfMessagesPerSecond is invalid. "
                    "Reason: You must enter a number that's between 1 and 500."
                ),
            )
            for rate in (0, 501)
        ],
        *[(LIST, {"MaxResults": it}, errors.reason("MaxResults", it, "...")) for it in (0, 11)],
    ],
)
def test_a_bad_parameter(sqs, dead, action, parameters, error):
    sqs.refuses(error, action, **{"SourceArn": dead.arn} | parameters)
    assert tasks(dead) == []


@pytest.mark.parametrize(
    ("action", "name"), [(START, "SourceArn"), (LIST, "SourceArn"), (CANCEL, "TaskHandle")]
)
def test_a_required_parameter(sqs, action, name):
    sqs.refuses(errors.missing(name), action)


def test_the_source_must_be_a_dead_letter_queue(sqs, dead, source):
    error = errors.INVALID_VALUE.saying("Source queue must be configured as a Dead Letter Queue.")
    sqs.refuses(error, START, SourceArn=source.arn, DestinationArn=dead.arn)


def test_the_destination_must_be_another_queue_of_the_same_type(sqs, either):
    source_of(either)
    other_type = sqs.create() if either.is_fifo else sqs.create_fifo()
    for destination, why in [
        (either, "The destination must not be the source queue."),
        (other_type, "The destination must be the same type of queue as the source."),
    ]:
        error = errors.reason("DestinationArn", destination.arn, why)
        sqs.refuses(error, START, SourceArn=either.arn, DestinationArn=destination.arn)


def test_a_handle_must_name_a_task(sqs, dead):
    undecodable = errors.INVALID_VALUE.saying("Value for parameter TaskHandle is invalid.")
    task = {"taskId": str(uuid.uuid4())}
    for handle, error in [
        ("not base64!", undecodable),
        (handle_of("text"), undecodable),
        (handle_of(task), undecodable),
        (handle_of(task | {"sourceArn": "name"}), undecodable),
        (handle_of(task | {"sourceArn": ABSENT}), not_found("SourceArn")),
        (
            handle_of(task | {"sourceArn": dead.arn}),
            errors.NOT_FOUND.saying("Task does not exist."),
        ),
    ]:
        sqs.refuses(error, CANCEL, TaskHandle=handle)
