"""Delays beyond SQS's fifteen minutes, for a queue that asks for them."""

import pytest

from wire import errors
from wire.client import assert_failed, entries, succeeded, unique_name

MAX_DELAY = "ferryq:max-delay-seconds"


def too_long(delay, limit):
    return errors.reason("DelaySeconds", delay, f"DelaySeconds must be >= 0 and <= {limit}.")


@pytest.mark.parametrize("limit", [900, 3600, 1_209_600])
def test_the_tag_is_the_limit_of_a_send_and_of_an_entry(sqs, limit):
    queue = sqs.create(tags={MAX_DELAY: str(limit)})
    queue.send(DelaySeconds=limit)
    longest, longer = ({"MessageBody": "job", "DelaySeconds": it} for it in (limit, limit + 1))
    queue.refuses(too_long(limit + 1, limit), "SendMessage", **longer)
    reply = queue.call("SendMessageBatch", Entries=entries([longest, longer]))
    assert succeeded(reply) == ["0"]
    assert_failed(reply, {"1": too_long(limit + 1, limit)})
    assert (queue.counts(), queue.receive()) == ((0, 0, 2), [])


def test_removing_the_tag_restores_the_limit_and_keeps_the_jobs(queue):
    queue.call("TagQueue", Tags={MAX_DELAY: "3600"})
    queue.send(DelaySeconds=3600)
    queue.call("UntagQueue", TagKeys=[MAX_DELAY])
    queue.refuses(too_long(901, 900), "SendMessage", MessageBody="job", DelaySeconds=901)
    assert queue.counts() == (0, 0, 1)


def test_the_delay_of_the_queue_keeps_its_limit(sqs):
    queue = sqs.create(tags={MAX_DELAY: "3600"})
    error = errors.bad_attribute("DelaySeconds")
    queue.refuses(error, "SetQueueAttributes", Attributes={"DelaySeconds": "901"})


@pytest.mark.parametrize("value", ["899", "1209601", "1h", ""])
def test_a_bad_limit(sqs, queue, value):
    error = errors.bad_tag(MAX_DELAY, "It must be a number from 900 to 1209600.")
    queue.refuses(error, "TagQueue", Tags={MAX_DELAY: value})
    sqs.refuses_to_create(error, unique_name(), tags={MAX_DELAY: value})


def test_a_fifo_queue_cannot_have_the_tag(sqs, fifo):
    error = errors.bad_tag(MAX_DELAY, "A FIFO queue does not delay single messages.")
    tags = {MAX_DELAY: "3600"}
    fifo.refuses(error, "TagQueue", Tags=tags)
    name = f"{unique_name()}.fifo"
    sqs.refuses_to_create(error, name, Attributes={"FifoQueue": "true"}, tags=tags)
