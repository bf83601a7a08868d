"""Rules of the JSON protocol alone."""

import json
from dataclasses import replace

import pytest

from wire import errors, json_protocol
from wire.client import bodies


@pytest.fixture
def protocol():
    return json_protocol


def send_with_raw_members(queue, members):
    body = b'{"QueueUrl":"%s",%s}' % (queue.url.encode(), members)
    return replace(queue.request("SendMessage"), body=body)


def test_an_empty_receive_is_an_empty_object(sqs, queue):
    assert sqs.send(queue.request("ReceiveMessage")).body == b"{}"


def test_the_query_mode_header_changes_nothing(sqs):
    request = json_protocol.encode("GetQueueUrl", {"QueueName": "never-created"})
    for headers in [{}, {"x-amzn-query-mode": "true"}]:
        sqs.check_error(sqs.send(request.with_headers(headers)), errors.NO_SUCH_QUEUE)


def test_a_whole_float_passes_as_an_integer(queue):
    queue.send(DelaySeconds=500.0)
    assert queue.counts() == (0, 0, 1)


def test_null_is_absent_and_unknown_members_may_have_any_shape(queue):
    queue.send(DelaySeconds=None, MessageAttributes=None, Future={"a": [1, {"b": None}]})
    assert bodies(queue.receive(MaxNumberOfMessages=None, AttributeNames=None)) == ["hello"]
    queue.refuses(errors.missing("MessageBody"), "SendMessage", MessageBody=None)


def test_an_empty_body_is_an_empty_object(sqs):
    response = sqs.send(replace(json_protocol.encode("GetQueueUrl", {}), body=b""))
    sqs.check_error(response, errors.missing("QueueName"))


def test_raw_and_escaped_text_are_the_same(sqs, queue):
    members = '"MessageBody":"é😀 \\u00e9\\ud83d\\ude00 \\/"'.encode()
    sqs.result("SendMessage", sqs.send(send_with_raw_members(queue, members)))
    assert bodies(queue.receive()) == ["é😀 é😀 /"]


def test_a_mib_written_wholly_in_escapes_is_accepted(sqs, queue):
    members = b'"MessageBody":"%s"' % (b"\\u0061" * 2**20)
    sqs.result("SendMessage", sqs.send(send_with_raw_members(queue, members)))
    assert bodies(queue.receive()) == ["a" * 2**20]


@pytest.mark.parametrize(
    ("members", "error"),
    [
        (
            b'"MessageBody":"a","DelaySeconds":"5"',
            errors.MALFORMED.saying("STRING_VALUE cannot be converted to Integer"),
        ),
        (b'"MessageBody":"a","DelaySeconds":true', errors.MALFORMED),
        (b'"MessageBody":5', errors.MALFORMED),
        (b'"MessageBody":["a"]', errors.MALFORMED),
        (b'"MessageBody":"a","MessageAttributes":[]', errors.MALFORMED),
        (
            b'"MessageBody":"a","MessageAttributes":{"b":{"DataType":"Binary","BinaryValue":"!"}}',
            errors.MALFORMED,
        ),
        (b'"MessageBody":"a",', errors.MALFORMED),
        (b'"MessageBody":"a', errors.MALFORMED),
        (b'"MessageBody":"a"} trailing {', errors.MALFORMED),
        (b'"MessageBody":"a","Deep":' + b"[" * 100_000, errors.MALFORMED),
        (b'"MessageBody":"a\xff"', errors.MESSAGE_CONTENTS),
    ],
)
def test_malformed_input(sqs, queue, members, error):
    queue.refuses_exactly(error, sqs.sign(send_with_raw_members(queue, members)))


def test_the_value_of_a_queue_attribute_must_be_a_string(queue):
    queue.refuses(errors.MALFORMED, "SetQueueAttributes", Attributes={"DelaySeconds": 5})


@pytest.mark.parametrize(
    ("target", "header"),
    [("AmazonSQS.Dance", "InvalidAction;Sender"), ("AmazonSNS.ListQueues", None)],
)
def test_an_unknown_target(sqs, target, header):
    response = sqs.send(json_protocol.encode("", {}).with_headers({"X-Amz-Target": target}))
    assert (response.status, response.headers["x-amzn-query-error"]) == (400, header)
    assert json.loads(response.body)["__type"] == errors.UNKNOWN_ACTION.json_type


@pytest.mark.parametrize("headers", [{}, {"Content-Type": "application/x-amz-json-1.1"}])
def test_another_content_type_finds_no_operation(sqs, queue, headers):
    request = queue.request("SendMessage", MessageBody="hello")
    with queue.unchanged():
        headers = {"X-Amz-Target": "AmazonSQS.SendMessage", **headers}
        response = sqs.send(replace(request, headers=headers))
    assert (response.status, response.body.strip()) == (404, b"<UnknownOperationException/>")
