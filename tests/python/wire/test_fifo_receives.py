"""The order in which a FIFO queue delivers, and receives that are repeated.

A message's group is the first letter of its body.
"""

import pytest

from wire import errors
from wire.client import answer, bodies, numbered

ATTEMPT = {"ReceiveRequestAttemptId": "attempt-1"}
NOT_RETRYABLE = errors.reason(
    "ReceiveRequestAttemptId",
    "attempt-1",
    "The receiveRequestAttemptId is not valid anymore since the receive call is not retryable.",
)


@pytest.mark.parametrize(
    ("deleted", "released", "following"),
    [
        ("", "", ""),
        ("a1", "", ""),
        ("a1 a2 a3", "", "a4"),
        ("", "a1", "a1"),
        ("", "a2 a3", ""),
        ("", "a1 a3", "a1"),
        ("a1", "a2", "a2"),
        ("", "a1 a2 a3", "a1 a2 a3 a4"),
    ],
)
def test_a_group_gives_its_messages_up_to_the_first_hidden_one(fifo, deleted, released, following):
    fifo.send_all(["a1", "a2", "a3", "a4"])
    in_flight = {it["Body"]: it for it in fifo.receive(MaxNumberOfMessages=3)}
    fifo.delete(*(in_flight[body] for body in deleted.split()))
    fifo.hide(0, *(in_flight[body] for body in released.split()))
    assert bodies(fifo.receive()) == following.split()


def test_groups_are_not_interleaved(fifo):
    fifo.send_all(["a1", "b1", "a2"])
    assert bodies(fifo.receive()) == ["a1", "a2", "b1"]


def test_an_unlocked_group_joins_the_back_of_the_line(fifo):
    fifo.send_all(["a1", "a2", "b1", "c1"])
    fifo.delete(fifo.receive_one(MaxNumberOfMessages=1))
    assert bodies(fifo.receive()) == ["b1", "c1", "a2"]


def test_a_locked_group_counts_as_visible_and_hides_no_other(fifo):
    fifo.send_all([*numbered(50, "a"), "b1"])
    fifo.receive_one(MaxNumberOfMessages=1)
    assert fifo.counts() == (50, 1, 0)
    assert bodies(fifo.receive()) == ["b1"]


def test_a_timeout_unlocks_a_group_in_order(fifo):
    fifo.send_all(["a1", "a2", "a3"])
    fifo.receive(MaxNumberOfMessages=2, VisibilityTimeout=1)
    assert bodies(fifo.receive(WaitTimeSeconds=20)) == ["a1", "a2", "a3"]


def test_a_poll_sleeps_through_a_send_to_a_locked_group_and_wakes_on_its_unlock(fifo, park):
    fifo.send("a1")
    first = fifo.receive_one()
    poll = park(fifo.receive, WaitTimeSeconds=20)
    fifo.send("a2")
    assert fifo.counts() == (1, 1, 0)
    fifo.delete(first)
    assert bodies(answer(poll)) == ["a2"]


def test_a_repeated_attempt_gets_the_same_messages_handles_and_counts(cluster, fifo):
    fifo.send_all(["a1", "a2", "b1"])
    parameters = {"MaxNumberOfMessages": 2, "AttributeNames": ["All"], **ATTEMPT}
    first = fifo.receive(**parameters)
    assert bodies(first) == ["a1", "a2"]
    for node in cluster:
        assert fifo.through(node).receive(**parameters, WaitTimeSeconds=5) == first
    assert bodies(fifo.receive(ReceiveRequestAttemptId="attempt-2")) == ["b1"]


def test_a_repeated_attempt_restarts_the_timeout(fifo):
    handle = fifo.handle_in_flight(VisibilityTimeout=0, **ATTEMPT)
    assert fifo.counts() == (1, 0, 0)
    assert fifo.receive_one(VisibilityTimeout=600, **ATTEMPT)["ReceiptHandle"] == handle
    assert fifo.counts() == (0, 1, 0)
    fifo.call("DeleteMessage", ReceiptHandle=handle)


@pytest.mark.parametrize(
    ("timeout", "interfere"),
    [
        pytest.param(600, lambda queue, message: queue.delete(message), id="deleted"),
        pytest.param(600, lambda queue, message: queue.hide(60, message), id="changed"),
        pytest.param(0, lambda queue, _: queue.receive(), id="redelivered"),
    ],
)
def test_an_attempt_cannot_be_repeated_once_a_message_was_touched(fifo, timeout, interfere):
    fifo.send_all(["a1", "a2"])
    interfere(fifo, fifo.receive(VisibilityTimeout=timeout, **ATTEMPT)[-1])
    fifo.refuses(NOT_RETRYABLE, "ReceiveMessage", **ATTEMPT)


def test_an_attempt_that_found_nothing_is_not_remembered(fifo):
    assert fifo.receive(**ATTEMPT) == []
    fifo.send()
    assert bodies(fifo.receive(**ATTEMPT)) == ["hello"]


@pytest.mark.parametrize("value", ["", "a b", "x" * 129])
def test_an_attempt_id_has_the_syntax_of_a_group_id(fifo, value):
    fifo.send()
    error = errors.bad_id("ReceiveRequestAttemptId", value)
    fifo.refuses(error, "ReceiveMessage", ReceiveRequestAttemptId=value)
