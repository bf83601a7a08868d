"""What a FIFO queue asks of a message, how it numbers it, and when it drops it as a duplicate."""

import hashlib

import pytest

from wire import errors
from wire.client import assert_failed, bodies, entries, numbered, string, succeeded

IDS = {"MessageGroupId": "group", "MessageDeduplicationId": "once"}
NO_GROUP = errors.missing("MessageGroupId")
NO_DEDUPLICATION = errors.INVALID_VALUE.saying(
    "The queue should either have ContentBasedDeduplication enabled or "
    "MessageDeduplicationId provided explicitly"
)


def identity(sent):
    return sent["MessageId"], sent["SequenceNumber"]


def test_a_message_comes_back_with_its_ids_and_number(fifo):
    sent = fifo.send(**IDS)
    assert sent.keys() == {"MessageId", "MD5OfMessageBody", "SequenceNumber"}
    (message,) = fifo.take_all()
    assert message["MessageId"] == sent["MessageId"]
    assert message["Attributes"].items() >= IDS.items()
    assert message["Attributes"]["SequenceNumber"] == sent["SequenceNumber"]


def test_sequence_numbers_have_twenty_digits_and_rise_in_request_order(fifo):
    sent = [fifo.send("a-first"), *fifo.send_all(numbered(12, "a"))]
    numbers = [it["SequenceNumber"] for it in sent]
    assert all(len(number) == 20 and number.isdigit() for number in numbers)
    assert numbers == sorted(set(numbers))
    assert [it["Attributes"]["SequenceNumber"] for it in fifo.drain()] == numbers


@pytest.mark.parametrize(
    ("absent", "error"),
    [("MessageGroupId", NO_GROUP), ("MessageDeduplicationId", NO_DEDUPLICATION)],
)
def test_a_missing_id_fails_a_send_and_a_whole_batch(sqs, absent, error):
    queue = sqs.create_fifo(ContentBasedDeduplication="false")
    complete = {"MessageBody": "hello", **IDS}
    lacking = {name: value for name, value in complete.items() if name != absent}
    queue.refuses(error, "SendMessage", **lacking)
    in_batch = errors.INVALID_VALUE.saying(error.text)
    queue.refuses(in_batch, "SendMessageBatch", Entries=entries([complete, lacking]))


@pytest.mark.parametrize("name", IDS)
def test_an_id_may_have_128_of_any_visible_ascii(fifo, name):
    value = "".join(map(chr, range(0x21, 0x7F))).ljust(128, "x")
    fifo.send(**{name: value})
    assert fifo.receive_one(AttributeNames=[name])["Attributes"] == {name: value}


@pytest.mark.parametrize(
    ("members", "error"),
    [
        *[
            ({name: value}, errors.bad_id(name, value))
            for name in IDS
            for value in ("", "a b", "é", "\x7f", "x" * 129)
        ],
        ({"DelaySeconds": 2}, errors.wrong_queue_type("DelaySeconds", 2)),
    ],
)
def test_a_bad_value_fails_a_send_and_one_entry(fifo, members, error):
    good = {"MessageBody": "good", "MessageGroupId": "group"}
    bad = good | {"MessageBody": "bad"} | members
    fifo.refuses(error, "SendMessage", **bad)

    reply = fifo.call("SendMessageBatch", Entries=entries([bad, good]))
    assert_failed(reply, {"0": error})
    assert succeeded(reply) == ["1"]
    (message,) = fifo.take_all()
    stored = message["MessageId"], message["Attributes"]["SequenceNumber"]
    assert identity(reply["Successful"][0]) == stored


def test_a_duplicate_has_the_identity_of_the_original_and_its_own_digests(fifo):
    original = fifo.send("first", **IDS)
    duplicate = fifo.send("second", **IDS, MessageAttributes={"color": string("blue")})
    assert identity(duplicate) == identity(original)
    assert duplicate["MD5OfMessageBody"] == hashlib.md5(b"second").hexdigest()
    assert duplicate["MD5OfMessageAttributes"] == "da1b33cc3cbfe8b1630921e78e6b9880"
    assert bodies(fifo.drain()) == ["first"]


def test_duplicates_within_a_batch(fifo):
    first, other, again = fifo.send_all(["a1", "a2", "a1"])
    assert identity(first) == identity(again) != identity(other)
    assert bodies(fifo.drain()) == ["a1", "a2"]


def test_an_id_is_remembered_on_every_node_after_its_message_is_deleted(cluster, fifo):
    original = fifo.send()
    fifo.drain()
    assert {identity(fifo.through(node).send()) for node in cluster} == {identity(original)}
    assert fifo.counts() == (0, 0, 0)


def test_a_purge_forgets_the_ids(fifo):
    original = fifo.send()
    fifo.call("PurgeQueue")
    assert fifo.send()["SequenceNumber"] > original["SequenceNumber"]
    assert fifo.counts() == (1, 0, 0)


def test_the_id_of_content_is_the_sha256_of_the_body_alone(fifo):
    digest = hashlib.sha256("hé".encode()).hexdigest()
    original = identity(fifo.send("hé"))
    assert identity(fifo.send("hé", MessageAttributes={"color": string("blue")})) == original
    assert identity(fifo.send("h-other", MessageDeduplicationId=digest)) == original
    assert identity(fifo.send("hé", MessageDeduplicationId="explicit")) != original
    ids = [message["Attributes"]["MessageDeduplicationId"] for message in fifo.drain()]
    assert ids == [digest, "explicit"]


@pytest.mark.parametrize(
    ("scope", "other_scope", "stored"),
    [("queue", "messageGroup", ["a1"]), ("messageGroup", "queue", ["a1", "b1"])],
)
def test_the_scope_decides_and_a_new_one_waits(sqs, scope, other_scope, stored):
    queue = sqs.create_fifo(DeduplicationScope=scope)
    queue.send_all(["a1", "b1", "a2", "b2"], MessageDeduplicationId="before")
    assert bodies(queue.drain()) == stored

    queue.set(DeduplicationScope=other_scope)
    queue.send_all(["a1", "b1", "a2", "b2"], MessageDeduplicationId="after")
    assert bodies(queue.drain()) == stored


def test_the_delay_of_the_queue_applies_even_to_a_message_with_none(sqs):
    queue = sqs.create_fifo(DelaySeconds="900")
    queue.send(DelaySeconds=0)
    assert queue.counts() == (0, 0, 1)


def test_a_new_delay_applies_to_stored_messages_that_were_never_received(fifo):
    fifo.handle_in_flight(VisibilityTimeout=0)
    fifo.send("waiting")
    fifo.set(DelaySeconds="900")
    assert fifo.counts() == (1, 0, 1)
    fifo.set(DelaySeconds="0")
    assert sorted(bodies(fifo.receive())) == ["hello", "waiting"]
