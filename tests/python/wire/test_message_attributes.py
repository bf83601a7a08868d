"""Message attributes, system attributes and their digests."""

import base64
import hashlib
import time

import pytest

from wire import errors
from wire.client import string

TRACE = "Root=1-00000001-000000000000000000000002"
ALWAYS = [
    "SenderId",
    "SentTimestamp",
    "ApproximateFirstReceiveTimestamp",
    "ApproximateReceiveCount",
]


def binary(value, data_type="Binary"):
    return {"DataType": data_type, "BinaryValue": base64.b64encode(value).decode()}


def digest_of_texts(attributes):
    def sized(text):
        return len(text.encode()).to_bytes(4, "big") + text.encode()

    parts = (
        sized(name) + sized(value["DataType"]) + b"\x01" + sized(value["StringValue"])
        for name, value in sorted(attributes.items())
    )
    return hashlib.md5(b"".join(parts)).hexdigest()


def numbered(count):
    return {f"name{number}": string(str(number)) for number in range(count)}


@pytest.mark.parametrize(
    ("attributes", "digest"),
    [
        ({"color": string("blue")}, "da1b33cc3cbfe8b1630921e78e6b9880"),
        ({"n": string("42", "Number.int")}, "3b99c059e6bafef8133881a6b05a084f"),
        ({"blob": binary(b"\x00\x01\x02\xff")}, "3b1b4028306ffa157a32d5916f8f714b"),
        ({"city": string("Zürich")}, "268df1768c577414d0359dbcb7b9a6fa"),
        (
            {
                "b": string("2"),
                "a": binary(b"\x1f\x8b", "Binary.gz"),
                "Z": string("-1.5", "Number"),
            },
            "e632698e13c022ea9222e1079de71a62",
        ),
        *[
            (attributes, digest_of_texts(attributes))
            for attributes in [
                numbered(10),
                {"n" * 256: string("v")},
                {"Az09_-.x": string("v"), "café": string("v"), "awsome": string("v")},
                {"name": string("lower"), "Name": string("upper")},
                {"n": string("v", "String." + "l" * 249)},
                {"n": string("7", "Number.java.lang.Long")},
                {"n": string(' <&">\r\n\U0001f600 ')},
            ]
        ],
    ],
)
def test_legal_attributes_come_back_with_their_digest(queue, attributes, digest):
    assert queue.send(MessageAttributes=attributes)["MD5OfMessageAttributes"] == digest
    message = queue.receive_one(MessageAttributeNames=["All"])
    assert (message["MessageAttributes"], message["MD5OfMessageAttributes"]) == (attributes, digest)


EMPTY_STRING = "Message (user) attribute 'n' must contain a non-empty value of type 'String'."
NOT_A_NUMBER = "Can't cast the value of message (user) attribute 'n' to a number."
BAD_TYPE = (
    "The type of message (user) attribute 'n' is invalid. "
    "You must use only the following supported type prefixes: Binary, Number, String."
)


@pytest.mark.parametrize(
    ("attributes", "text"),
    [
        (numbered(11), "Number of message attributes [11] exceeds the allowed maximum [10]."),
        ({"n" * 257: string("v")}, "Message (user) attribute name must be shorter than 256 bytes."),
        *[
            ({name: string("v")}, None)
            for name in ["", "a b", "a!", "€", ".a", "a.", "a..b", "AWS.a", "aws.a", "aMaZoN.a"]
        ],
        *[({"n": string("v", kind)}, BAD_TYPE) for kind in ["string", "Text", "Stringy"]],
        (
            {"n": string("v", "String." + "l" * 250)},
            "Message (user) attribute type must be shorter than 256 bytes.",
        ),
        ({"n": {"StringValue": "v"}}, None),
        ({"n": string("")}, EMPTY_STRING),
        ({"n": {"DataType": "String"}}, EMPTY_STRING),
        ({"n": binary(b"v", "String")}, EMPTY_STRING),
        ({"n": binary(b"")}, None),
        ({"n": string("v", "Binary")}, None),
        ({"n": string("a\x00b")}, None),
        *[({"n": string(text, "Number")}, NOT_A_NUMBER) for text in ["x", " 1", "1 ", "NaN", "1e"]],
        *[({"n": string(text, "Number")}, None) for text in ["1" * 39, "1e127", "1e-129"]],
        ({"n": string("v") | {"StringListValues": ["a"]}}, None),
        ({"n": string("v") | {"BinaryListValues": ["AA=="]}}, None),
    ],
)
def test_illegal_attributes(queue, attributes, text):
    error = errors.INVALID_VALUE.saying(text)
    queue.refuses(error, "SendMessage", MessageBody="hello", MessageAttributes=attributes)


def test_empty_reserved_lists_are_ignored(queue):
    value = string("v") | {"StringListValues": [], "BinaryListValues": []}
    queue.send(MessageAttributes={"n": value})
    assert queue.receive_one(MessageAttributeNames=["n"])["MessageAttributes"] == {"n": string("v")}


@pytest.mark.parametrize(
    ("sent", "returned"),
    [
        ("007.50", "7.5"),
        ("1e3", "1000"),
        ("100", "100"),
        ("0.00", "0"),
        ("-1.5E-3", "-0.0015"),
        ("1234567890" * 3 + "1234567.8", "1234567890" * 3 + "1234567.8"),
        ("1e126", "1" + "0" * 126),
        ("1e-128", "0." + "0" * 127 + "1"),
    ],
)
def test_numbers_come_back_plain_and_each_digest_fits_what_the_client_holds(queue, sent, returned):
    sent, returned = {"n": string(sent, "Number")}, {"n": string(returned, "Number")}
    assert queue.send(MessageAttributes=sent)["MD5OfMessageAttributes"] == digest_of_texts(sent)
    message = queue.receive_one(MessageAttributeNames=["All"])
    assert message["MessageAttributes"] == returned
    assert message["MD5OfMessageAttributes"] == digest_of_texts(returned)


SELECTABLE = ["ord", "order", "ord.id", "other"]


@pytest.mark.parametrize(
    ("selectors", "selected"),
    [
        (None, []),
        ([], []),
        *[([everything], SELECTABLE) for everything in ["All", "ALL", ".*", "*"]],
        (["ord.*"], ["ord", "order", "ord.id"]),
        (["ord"], ["ord"]),
        (["other", "ord", "ord"], ["ord", "other"]),
        (["Ord", "unknown", "AWS.illegal!"], []),
    ],
)
def test_a_receive_selects_attributes_and_digests_only_those(queue, selectors, selected):
    queue.send(MessageAttributes={name: string(name) for name in SELECTABLE})
    message = queue.receive_one(**{} if selectors is None else {"MessageAttributeNames": selectors})
    expected = {name: string(name) for name in selected}
    assert message.get("MessageAttributes", {}) == expected
    assert message.get("MD5OfMessageAttributes") == (
        digest_of_texts(expected) if expected else None
    )


@pytest.mark.parametrize(
    ("parameters", "selected"),
    [
        ({}, []),
        ({"AttributeNames": [], "MessageSystemAttributeNames": []}, []),
        ({"AttributeNames": ["All"]}, ALWAYS),
        ({"MessageSystemAttributeNames": ["All"]}, ALWAYS),
        ({"MessageSystemAttributeNames": ["ALL"]}, ALWAYS),
        ({"AttributeNames": ALWAYS[:1], "MessageSystemAttributeNames": ALWAYS[1:2]}, ALWAYS[:2]),
        ({"MessageSystemAttributeNames": ["SequenceNumber", "AWSTraceHeader", "Colour"]}, []),
    ],
)
def test_a_receive_selects_system_attributes(queue, parameters, selected):
    queue.send()
    assert queue.receive_one(**parameters).get("Attributes", {}).keys() == set(selected)


def test_timestamps_are_epoch_milliseconds_and_only_the_count_moves(queue):
    def now():
        return time.time_ns() // 1_000_000

    before = now()
    queue.send()
    first = queue.receive_one(AttributeNames=["All"], VisibilityTimeout=0)["Attributes"]
    sent, received = int(first["SentTimestamp"]), int(first["ApproximateFirstReceiveTimestamp"])
    assert before <= sent <= received <= now()
    assert first["ApproximateReceiveCount"] == "1"
    assert first["SenderId"]

    time.sleep(0.01)
    second = queue.receive_one(AttributeNames=["All"])["Attributes"]
    assert second == first | {"ApproximateReceiveCount": "2"}


@pytest.mark.parametrize(
    ("attribute", "header", "digest"),
    [
        (TRACE, None, "3e2d1b56066e775ce5b76841d34d0f94"),
        (TRACE, "Root=1-00000009-000000000000000000000009", "3e2d1b56066e775ce5b76841d34d0f94"),
        (None, TRACE, None),
    ],
)
def test_the_trace_header_comes_from_its_attribute_or_else_from_http(
    sqs, queue, attribute, header, digest
):
    system = {"MessageSystemAttributes": {"AWSTraceHeader": string(attribute)}} if attribute else {}
    request = queue.request("SendMessage", MessageBody="hello", **system)
    request = request.with_headers({"X-Amzn-Trace-Id": header} if header else {})
    sent = sqs.result("SendMessage", sqs.send(request))
    assert sent.get("MD5OfMessageSystemAttributes") == digest
    assert "MD5OfMessageAttributes" not in sent

    message = queue.receive_one(AttributeNames=["All"], MessageAttributeNames=["All"])
    assert message["Attributes"]["AWSTraceHeader"] == TRACE
    assert "MessageAttributes" not in message


@pytest.mark.parametrize(
    "attributes", [{"SenderId": string("me")}, {"AWSTraceHeader": string("1", "Number")}]
)
def test_a_sender_can_set_no_other_system_attribute(queue, attributes):
    parameters = {"MessageBody": "hello", "MessageSystemAttributes": attributes}
    queue.refuses(errors.INVALID_VALUE, "SendMessage", **parameters)
