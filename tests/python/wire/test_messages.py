"""Sending and receiving one message: parameters, bodies and sizes."""

import hashlib
import time

import pytest

from wire import errors
from wire.client import MIB, bodies, string
from wire.transport import UUID


def too_long(limit):
    return errors.INVALID_VALUE.saying(
        f"One or more parameters are invalid. Reason: Message must be shorter than {limit} bytes."
    )


def test_a_plain_message_has_exactly_these_members(queue):
    sent = queue.send("hello")
    digest = "5d41402abc4b2a76b9719d911017c592"
    assert UUID.fullmatch(sent["MessageId"])
    assert sent == {"MessageId": sent["MessageId"], "MD5OfMessageBody": digest}
    message = queue.receive_one()
    assert message.pop("ReceiptHandle")
    assert message == {"MessageId": sent["MessageId"], "MD5OfBody": digest, "Body": "hello"}


def test_equal_bodies_are_separate_messages(queue):
    assert queue.send()["MessageId"] != queue.send()["MessageId"]
    assert queue.counts() == (2, 0, 0)


@pytest.mark.parametrize(
    "body",
    [
        " ",
        "  padded \t\n",
        "line\r\nline\rline",
        '<a href="x">&\'</a> ]]>',
        "&quot; &amp; &#xD;",
        "a+b c%20d=e&f",
        '{"json":"\\u0000\\\\"}',
        "e\u0301 \u00e9",
        "\x7f\x85\u2028\ud7ff\ue000\ufffd\U00010000\U0010ffff",
    ],
)
def test_a_body_comes_back_untouched(queue, body):
    digest = hashlib.md5(body.encode()).hexdigest()
    assert queue.send(body)["MD5OfMessageBody"] == digest
    message = queue.receive_one()
    assert (message["Body"], message["MD5OfBody"]) == (body, digest)


@pytest.mark.parametrize("character", "\x00\x08\x0b\x0c\x0e\x1f\ufffe\uffff")
def test_a_forbidden_character_is_named(queue, character):
    text = f"Invalid binary character '#x{ord(character):X}' was found in the message body..."
    queue.refuses(errors.MESSAGE_CONTENTS.saying(text), "SendMessage", MessageBody=f"a{character}b")


@pytest.mark.parametrize("body", ["a\ud800b", "\udfff"])
def test_a_lone_surrogate_is_invalid_content(queue, body):
    queue.refuses(errors.MESSAGE_CONTENTS, "SendMessage", MessageBody=body)


def test_an_empty_body_is_a_missing_one(queue):
    queue.refuses(errors.missing("MessageBody"), "SendMessage", MessageBody="")


@pytest.mark.parametrize("character", ["a", "é", "\r"])
def test_a_body_may_have_exactly_one_mib_however_it_is_escaped(queue, character):
    body = character * (MIB // len(character.encode()))
    queue.refuses(too_long(MIB), "SendMessage", MessageBody=body + "a")
    queue.send(body)
    assert bodies(queue.receive()) == [body]


@pytest.mark.parametrize(
    ("parameters", "size"),
    [
        ({}, 0),
        ({"MessageAttributes": {"né": string("ü", "String.x")}}, 3 + 8 + 2),
        ({"MessageAttributes": {"b": {"DataType": "Binary", "BinaryValue": "AAEC"}}}, 1 + 6 + 3),
        ({"MessageSystemAttributes": {"AWSTraceHeader": string("Root=1-1-1")}}, 0),
    ],
)
def test_what_counts_towards_the_size_limit_of_the_queue(sqs, parameters, size):
    queue = sqs.create(MaximumMessageSize="1024")
    body = "a" * (1024 - size)
    queue.refuses(too_long(1024), "SendMessage", MessageBody=body + "a", **parameters)
    queue.send(body, **parameters)
    assert queue.counts() == (1, 0, 0)


@pytest.mark.parametrize(
    ("action", "name", "values", "why"),
    [
        ("SendMessage", "DelaySeconds", [-1, 901], "DelaySeconds must be >= 0 and <= 900."),
        (
            "SendMessage",
            "MessageDeduplicationId",
            ["once"],
            "The request include parameter that is not valid for this queue type.",
        ),
        (
            "ReceiveMessage",
            "MaxNumberOfMessages",
            [0, 11],
            "Must be between 1 and 10, if provided.",
        ),
        (
            "ReceiveMessage",
            "VisibilityTimeout",
            [-1, 43_201],
            "Must be between 0 and 43200, if provided.",
        ),
        ("ReceiveMessage", "WaitTimeSeconds", [-1, 21], "Must be >= 0 and <= 20, if provided."),
    ],
)
def test_a_parameter_out_of_range(queue, action, name, values, why):
    queue.send()
    required = {"MessageBody": "hello"} if action == "SendMessage" else {}
    for value in values:
        queue.refuses(errors.reason(name, value, why), action, **required, **{name: value})


def test_the_highest_values_of_a_receive_are_accepted(queue):
    queue.send()
    queue.receive_one(MaxNumberOfMessages=10, VisibilityTimeout=43_200, WaitTimeSeconds=20)
    assert queue.counts() == (0, 1, 0)


def test_a_receive_takes_one_message_by_default_and_fills_a_batch_in_send_order(queue):
    sent = [str(number) for number in range(13)]
    for body in sent:
        queue.send(body)
    assert bodies(queue.call("ReceiveMessage")["Messages"]) == sent[:1]
    assert bodies(queue.receive()) == sent[1:11]
    assert bodies(queue.receive()) == sent[11:]
    assert queue.counts() == (0, 13, 0)


def test_an_attempt_id_means_nothing_to_a_standard_queue(queue):
    queue.send()
    queue.receive_one(ReceiveRequestAttemptId="attempt")
    assert queue.receive(ReceiveRequestAttemptId="attempt") == []


def test_the_delay_of_the_queue_applies_unless_the_message_has_its_own(sqs):
    queue = sqs.create(DelaySeconds="900")
    queue.send("later")
    queue.send("now", DelaySeconds=0)
    assert bodies(queue.receive()) == ["now"]
    assert queue.counts() == (0, 1, 1)


def test_a_new_delay_applies_at_once_but_not_to_stored_messages(queue):
    queue.send("before")
    queue.set(DelaySeconds="900")
    queue.send("during")
    queue.set(DelaySeconds="0")
    queue.send("after")
    assert bodies(queue.receive()) == ["before", "after"]


def test_a_delayed_message_arrives_no_earlier_than_its_delay(queue):
    started = time.monotonic()
    queue.send(DelaySeconds=1)
    queue.receive_one(WaitTimeSeconds=20)
    assert time.monotonic() - started >= 0.99
