"""Receipt handles and visibility timeouts, on standard and FIFO queues."""

import time

import pytest

from wire import errors
from wire.client import assert_failed, bodies, entries, succeeded

HANDLE_ACTIONS = [("DeleteMessage", {}), ("ChangeMessageVisibility", {"VisibilityTimeout": 0})]


def current(queue):
    return queue.handle_in_flight()


def timed_out(queue):
    return queue.handle_in_flight(VisibilityTimeout=0)


def superseded(queue):
    handle = timed_out(queue)
    queue.receive_one()
    return handle


def deleted(queue):
    handle = current(queue)
    queue.call("DeleteMessage", ReceiptHandle=handle)
    return handle


def purged(queue):
    handle = current(queue)
    queue.call("PurgeQueue")
    return handle


def cases(*makers):
    return pytest.mark.parametrize("make_handle", makers, ids=[it.__name__ for it in makers])


@cases(current, timed_out, superseded)
def test_any_handle_of_a_message_deletes_it(queue, make_handle):
    queue.call("DeleteMessage", ReceiptHandle=make_handle(queue))
    assert queue.counts() == (0, 0, 0)


@cases(current, timed_out, superseded)
def test_any_handle_of_a_message_hides_and_releases_it(queue, make_handle):
    handle = make_handle(queue)
    queue.change_visibility(handle, 600)
    assert queue.counts() == (0, 1, 0)
    queue.change_visibility(handle, 0)
    assert queue.counts() == (1, 0, 0)


@cases(deleted, purged)
def test_the_handle_of_a_vanished_message_touches_no_other(either, make_handle):
    queue, handle = either, make_handle(either)
    queue.send("another")
    queue.receive_one()
    with queue.unchanged():
        queue.call("DeleteMessage", ReceiptHandle=handle)
    error = errors.gone(handle)
    queue.refuses(error, "ChangeMessageVisibility", ReceiptHandle=handle, VisibilityTimeout=0)


@pytest.mark.parametrize(("action", "parameters"), HANDLE_ACTIONS)
def test_text_that_is_not_a_handle_is_refused(either, action, parameters):
    queue, handle = either, current(either)
    middle = len(handle) // 2
    altered = handle[:middle] + ("B" if handle[middle] == "A" else "A") + handle[middle + 1 :]
    for text in ["garbage", "<&é>", altered, handle[:-4], handle + "AAAA"]:
        queue.refuses(errors.not_a_handle(text), action, ReceiptHandle=text, **parameters)


@pytest.mark.parametrize(("action", "parameters"), HANDLE_ACTIONS)
def test_the_handle_of_another_queue_touches_neither(sqs, either, action, parameters):
    queue, other = either, sqs.create()
    handle = current(other)
    current(queue)
    with other.unchanged():
        queue.refuses(errors.foreign_handle(handle), action, ReceiptHandle=handle, **parameters)


def test_each_receive_issues_a_new_handle_that_suits_a_command_line(queue):
    queue.send()
    handles = {queue.receive_one(VisibilityTimeout=0)["ReceiptHandle"] for _ in range(5)}
    assert len(handles) == 5
    assert all(len(handle) <= 1024 and handle[0].isalpha() for handle in handles)


def test_the_timeout_of_the_queue_applies_unless_the_receive_has_its_own(sqs):
    queue = sqs.create(VisibilityTimeout="0")
    queue.handle_in_flight()
    assert queue.counts() == (1, 0, 0)
    queue.receive_one(VisibilityTimeout=600)
    assert queue.counts() == (0, 1, 0)


def test_a_message_returns_no_earlier_than_its_timeout(queue):
    started = time.monotonic()
    queue.handle_in_flight(VisibilityTimeout=1)
    message = queue.receive_one(WaitTimeSeconds=20, AttributeNames=["All"])
    assert time.monotonic() - started >= 0.99
    assert message["Attributes"]["ApproximateReceiveCount"] == "2"


def test_a_returned_message_is_back_in_its_old_place(queue):
    for body in "abc":
        queue.send(body)
    first, second = queue.receive(MaxNumberOfMessages=2)
    queue.change_visibility(second["ReceiptHandle"], 0)
    queue.change_visibility(first["ReceiptHandle"], 0)
    assert bodies(queue.receive()) == ["a", "b", "c"]


def test_a_change_counts_from_now_and_does_not_add_to_the_time_left(queue):
    queue.change_visibility(queue.handle_in_flight(VisibilityTimeout=600), 1)
    assert bodies(queue.receive(WaitTimeSeconds=20)) == ["hello"]


def test_a_change_does_not_carry_over_to_the_next_receive(queue):
    queue.change_visibility(current(queue), 0)
    queue.receive_one()
    assert queue.counts() == (0, 1, 0)


@pytest.mark.parametrize("seconds", [-1, 43_201])
def test_a_change_out_of_range(queue, seconds):
    parameters = {"ReceiptHandle": current(queue), "VisibilityTimeout": seconds}
    queue.refuses(errors.INVALID_VALUE, "ChangeMessageVisibility", **parameters)


def test_a_message_cannot_be_hidden_beyond_twelve_hours_from_its_receive(either):
    queue, handle = either, current(either)
    queue.change_visibility(handle, 43_000)
    time.sleep(0.05)
    why = "Total VisibilityTimeout for the message is beyond the limit [43200 seconds]"
    error = errors.reason("VisibilityTimeout", 43_200, why)
    queue.refuses(error, "ChangeMessageVisibility", ReceiptHandle=handle, VisibilityTimeout=43_200)


@cases(timed_out, superseded)
@pytest.mark.parametrize(("action", "parameters"), HANDLE_ACTIONS)
def test_only_the_current_handle_acts_on_a_fifo_message(fifo, make_handle, action, parameters):
    stale = {"ReceiptHandle": make_handle(fifo), **parameters}
    error = errors.expired(stale["ReceiptHandle"])
    fifo.refuses(error, action, **stale)

    fifo.send("of another group")
    fresh = {"ReceiptHandle": fifo.receive()[-1]["ReceiptHandle"], **parameters}
    reply = fifo.call(f"{action}Batch", Entries=entries([stale, fresh]))
    assert_failed(reply, {"0": error})
    assert succeeded(reply) == ["1"]
    assert fifo.counts()[1] == 1


def test_extending_a_fifo_message_extends_its_handle_until_it_is_deleted(fifo):
    handle = fifo.handle_in_flight(VisibilityTimeout=2)
    fifo.change_visibility(handle, 600)
    time.sleep(2)
    fifo.call("DeleteMessage", ReceiptHandle=handle)
    assert fifo.counts() == (0, 0, 0)
    fifo.refuses(errors.expired(handle), "DeleteMessage", ReceiptHandle=handle)
