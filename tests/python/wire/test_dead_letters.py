"""When a message moves to a dead-letter queue, and what it looks like there."""

import pytest

from wire import errors
from wire.client import answer, bodies, redrive_policy, string
from wire.dead_letters import fail_all, source_of


@pytest.fixture
def dead(either):
    return either


def receive_counts(queue, receives):
    """The count that each of some failing receives shows, or None where it gets nothing."""
    parameters = {"VisibilityTimeout": 0, "AttributeNames": ["ApproximateReceiveCount"]}
    replies = [queue.receive(**parameters) for _ in range(receives)]
    return [int(it[0]["Attributes"]["ApproximateReceiveCount"]) if it else None for it in replies]


def test_the_receive_after_the_last_allowed_one_moves_the_message(dead):
    source = source_of(dead, max_receives=2)
    source.send()
    assert receive_counts(source, 2) == [1, 2]
    assert (source.counts(), dead.counts()) == ((1, 0, 0), (0, 0, 0))
    assert source.receive() == []
    assert (source.counts(), dead.counts()) == ((0, 0, 0), (1, 0, 0))


def test_the_receive_that_moves_a_message_goes_on_to_the_next(dead):
    source = source_of(dead)
    source.send_all(["a1", "a2"])
    assert source.receive_one(MaxNumberOfMessages=1, VisibilityTimeout=0)["Body"] == "a1"
    assert source.receive_one(MaxNumberOfMessages=1)["Body"] == "a2"
    assert bodies(dead.receive()) == ["a1"]


def test_what_a_dead_letter_keeps_and_gains(dead):
    source = source_of(dead)
    dead.send("earlier")
    dead.drain()
    source.send(
        MessageGroupId="group",
        MessageAttributes={"color": string("blue")},
        MessageSystemAttributes={"AWSTraceHeader": string("Root=1")},
    )
    (before,) = source.take_all()
    assert "DeadLetterQueueSourceArn" not in before["Attributes"]
    source.hide(0, before)
    fail_all(source)

    (after,) = dead.take_all()
    changed = {"ApproximateReceiveCount": "2", "DeadLetterQueueSourceArn": source.arn}
    if dead.is_fifo:
        changed["MessageDeduplicationId"] = before["MessageId"]
        changed["SequenceNumber"] = after["Attributes"]["SequenceNumber"]
        assert changed["SequenceNumber"] != before["Attributes"]["SequenceNumber"]
    attributes = before["Attributes"] | changed
    assert after == before | {"ReceiptHandle": after["ReceiptHandle"], "Attributes": attributes}


def test_dead_letters_keep_their_order(dead):
    source = source_of(dead)
    texts = [f"a{number:02}" for number in range(25)]
    source.send_all(texts)
    fail_all(source)
    assert bodies(dead.drain()) == texts


def test_a_handle_from_the_source_does_not_touch_the_dead_letter(queue):
    source = source_of(queue)
    handle = source.handle_in_flight(VisibilityTimeout=0)
    fail_all(source)
    source.call("DeleteMessage", ReceiptHandle=handle)
    change = {"ReceiptHandle": handle, "VisibilityTimeout": 60}
    source.refuses(errors.gone(handle), "ChangeMessageVisibility", **change)
    queue.refuses(errors.foreign_handle(handle), "DeleteMessage", ReceiptHandle=handle)
    assert queue.counts() == (1, 0, 0)


def test_neither_the_delay_nor_the_size_limit_of_the_dead_letter_queue_applies(dead):
    dead.set(DelaySeconds="900", MaximumMessageSize="1024")
    source = source_of(dead)
    source.send("x" * 2000)
    fail_all(source)
    assert bodies(dead.receive()) == ["x" * 2000]


def test_a_dead_letter_wakes_a_poll(dead, park):
    source = source_of(dead)
    poll = park(dead.receive, WaitTimeSeconds=20)
    source.send()
    fail_all(source)
    assert bodies(answer(poll)) == ["hello"]


def test_a_poll_on_the_source_moves_a_message_that_times_out_and_goes_on_waiting(dead, park):
    source = source_of(dead)
    source.handle_in_flight(VisibilityTimeout=1)
    poll = park(source.receive, WaitTimeSeconds=20)
    assert bodies(dead.receive(WaitTimeSeconds=10)) == ["hello"]
    source.send("next")
    assert bodies(answer(poll)) == ["next"]


def test_a_policy_applies_to_stored_messages_at_once(sqs, queue):
    source = sqs.create()
    source.send()
    assert receive_counts(source, 2) == [1, 2]
    source.set(RedrivePolicy=redrive_policy(queue.arn))
    assert receive_counts(source, 1) == [None]
    assert receive_counts(queue, 1) == [3]


@pytest.mark.parametrize(
    "undo",
    [
        pytest.param(lambda source, _: source.set(RedrivePolicy=""), id="policy removed"),
        pytest.param(lambda _, dead: dead.call("DeleteQueue"), id="target deleted"),
        pytest.param(
            lambda source, _: source.set(RedrivePolicy=redrive_policy(source.arn)), id="itself"
        ),
    ],
)
def test_without_another_queue_to_move_to_the_source_keeps_delivering(dead, undo):
    source = source_of(dead)
    source.send()
    assert receive_counts(source, 1) == [1]
    undo(source, dead)
    assert receive_counts(source, 2) == [2, 3]


def test_each_queue_of_a_cycle_delivers_a_message_before_passing_it_on(dead):
    source = source_of(dead, max_receives=2)
    dead.set(RedrivePolicy=redrive_policy(source.arn))
    source.send()
    assert receive_counts(source, 3) == [1, 2, None]
    assert receive_counts(dead, 2) == [3, None]
    (message,) = source.take_all()
    assert message["Attributes"]["ApproximateReceiveCount"] == "4"
    assert message["Attributes"]["DeadLetterQueueSourceArn"] == dead.arn
