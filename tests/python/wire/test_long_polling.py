"""Receives that wait. The ends of delays and timeouts are with the rules for those."""

import time
from contextlib import closing

from wire import errors
from wire.client import SETTLE_SECONDS, answer, bodies


def test_a_poll_that_runs_out_is_an_empty_success(queue):
    started = time.monotonic()
    assert queue.call("ReceiveMessage", WaitTimeSeconds=1) == {}
    assert time.monotonic() - started >= 0.99


def test_a_send_wakes_a_poll_without_filling_its_batch(queue, park):
    poll = park(queue.receive, WaitTimeSeconds=20)
    queue.send()
    assert bodies(answer(poll)) == ["hello"]


def test_a_release_wakes_a_poll(queue, park):
    handle = queue.handle_in_flight()
    poll = park(queue.receive, WaitTimeSeconds=20)
    queue.change_visibility(handle, 0)
    assert bodies(answer(poll)) == ["hello"]


def test_the_wait_of_the_queue_applies_unless_the_receive_has_its_own(sqs, park):
    queue = sqs.create(ReceiveMessageWaitTimeSeconds="20")
    poll = park(queue.receive)
    assert queue.receive(WaitTimeSeconds=0) == []
    queue.send()
    assert bodies(answer(poll)) == ["hello"]


def test_each_waiting_poll_gets_a_message_of_its_own(queue, park):
    polls = [park(queue.receive_one, WaitTimeSeconds=20, MaxNumberOfMessages=1) for _ in "ab"]
    queue.call("SendMessageBatch", Entries=[{"Id": it, "MessageBody": it} for it in "ab"])
    assert sorted(answer(poll)["Body"] for poll in polls) == ["a", "b"]


def test_the_visibility_timeout_starts_at_delivery(queue, park):
    poll = park(queue.receive_one, WaitTimeSeconds=20, VisibilityTimeout=1)
    sent = time.monotonic()
    queue.send()
    answer(poll)
    queue.receive_one(WaitTimeSeconds=20)
    assert time.monotonic() - sent >= 0.99


def test_deleting_the_queue_ends_its_polls(sqs, queue, park):
    poll = park(sqs.send, queue.request("ReceiveMessage", WaitTimeSeconds=20))
    queue.call("DeleteQueue")
    sqs.check_error(answer(poll), errors.NO_SUCH_QUEUE)


def test_a_poll_whose_connection_has_closed_takes_nothing(sqs, node, queue):
    request = sqs.sign(queue.request("ReceiveMessage", WaitTimeSeconds=20))
    with closing(node.connect()) as connection:
        request.write_to(connection)
        time.sleep(SETTLE_SECONDS)
    time.sleep(SETTLE_SECONDS)
    queue.send()
    message = queue.receive_one(WaitTimeSeconds=5, AttributeNames=["All"])
    assert message["Attributes"]["ApproximateReceiveCount"] == "1"
