"""Faults that fail a whole batch, and faults that fail one entry."""

import pytest

from wire import errors
from wire.client import MIB, assert_failed, bodies, string, succeeded

BAD_ID = errors.ENTRY_ID.saying(
    "A batch entry id can only contain alphanumeric characters, hyphens and underscores. "
    "It can be at most 80 letters long."
)


@pytest.fixture(params=["SendMessageBatch", "DeleteMessageBatch", "ChangeMessageVisibilityBatch"])
def action(request):
    return request.param


@pytest.fixture
def effective_entry(queue, action):
    """The members of an entry that would change the queue's counts."""
    if action == "SendMessageBatch":
        return {"MessageBody": "hello"}
    release = {} if action == "DeleteMessageBatch" else {"VisibilityTimeout": 0}
    return {"ReceiptHandle": queue.handle_in_flight(), **release}


def test_a_batch_needs_an_entry(queue, action):
    text = f"There should be at least one {action}RequestEntry in the request."
    queue.refuses(errors.EMPTY_BATCH.saying(text), action, Entries=[])


@pytest.mark.parametrize(
    ("ids", "error"),
    [
        (
            list("abcdefghijk"),
            errors.TOO_MANY_ENTRIES.saying(
                "Maximum number of entries per request are 10. You have sent 11."
            ),
        ),
        *[(["fine", bad], BAD_ID) for bad in ["", "i" * 81, "a.b", "é"]],
        (list("abba"), errors.REPEATED_ENTRY_ID.saying("Id b repeated.")),
    ],
)
def test_bad_ids_fail_the_whole_batch(queue, action, effective_entry, ids, error):
    queue.refuses(error, action, Entries=[{"Id": it, **effective_entry} for it in ids])


def test_ten_entries_with_legal_ids_succeed(queue, action, effective_entry):
    ids = ["i" * 80, "Az09_-", *"aAbBcCdD"]
    reply = queue.call(action, Entries=[{"Id": it, **effective_entry} for it in ids])
    assert succeeded(reply) == ids
    assert "Failed" not in reply


def test_the_sizes_of_a_batch_may_sum_to_one_mib(queue):
    def entries(extra):
        half = "a" * (MIB // 2)
        attributes = {"MessageAttributes": {"n": string("v" * (1 + extra))}}
        return [
            {"Id": "a", "MessageBody": half},
            {"Id": "b", "MessageBody": half[8:], **attributes},
        ]

    text = f"Batch requests cannot be longer than {MIB} bytes. You have sent {MIB + 1} bytes."
    queue.refuses(errors.BATCH_TOO_LONG.saying(text), "SendMessageBatch", Entries=entries(1))
    assert succeeded(queue.call("SendMessageBatch", Entries=entries(0))) == ["a", "b"]


def test_the_size_limit_of_the_queue_applies_to_each_entry_alone(sqs):
    queue = sqs.create(MaximumMessageSize="1024")
    sizes = {"a": 1024, "b": 1025, "c": 1024}
    entries = [{"Id": name, "MessageBody": name * size} for name, size in sizes.items()]
    reply = queue.call("SendMessageBatch", Entries=entries)
    assert succeeded(reply) == ["a", "c"]
    text = (
        "One or more parameters cannot be validated. "
        "Reason: Message must be shorter than 1024 bytes."
    )
    assert_failed(reply, {"b": errors.INVALID_VALUE.saying(text)})


def test_each_entry_of_a_send_has_its_own_parameters_and_result(queue):
    attributes = {"color": string("blue")}
    entries = [
        {"Id": "plain", "MessageBody": "hello"},
        {"Id": "late", "MessageBody": "later", "DelaySeconds": 900},
        {"Id": "rich", "MessageBody": "rich", "MessageAttributes": attributes},
    ]
    plain, _, rich = queue.call("SendMessageBatch", Entries=entries)["Successful"]
    assert plain.keys() == {"Id", "MessageId", "MD5OfMessageBody"}
    assert plain["MD5OfMessageBody"] == "5d41402abc4b2a76b9719d911017c592"
    assert rich["MD5OfMessageAttributes"] == "da1b33cc3cbfe8b1630921e78e6b9880"

    first, second = queue.receive(MessageAttributeNames=["All"])
    assert (first["MessageId"], second["MessageId"]) == (plain["MessageId"], rich["MessageId"])
    assert second["MessageAttributes"] == attributes
    assert queue.counts() == (0, 2, 1)


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ({"MessageBody": "a\x00"}, errors.MESSAGE_CONTENTS),
        ({"MessageBody": "a\ud800"}, errors.MESSAGE_CONTENTS),
        ({"DelaySeconds": 901}, errors.INVALID_VALUE),
        ({"MessageAttributes": {"n": string("")}}, errors.INVALID_VALUE),
    ],
)
def test_a_bad_message_fails_alone(queue, fault, error):
    entries = [{"Id": name, "MessageBody": name} for name in ["before", "bad", "after"]]
    entries[1] |= fault
    reply = queue.call("SendMessageBatch", Entries=entries)
    assert succeeded(reply) == ["before", "after"]
    assert_failed(reply, {"bad": error})
    assert bodies(queue.receive()) == ["before", "after"]


def test_a_batch_in_which_every_entry_fails_is_still_a_success(queue):
    reply = queue.call("SendMessageBatch", Entries=[{"Id": "a", "MessageBody": "\x00"}])
    assert reply.keys() == {"Failed"}


@pytest.mark.parametrize(
    ("action", "counts"),
    [("DeleteMessageBatch", (0, 0, 0)), ("ChangeMessageVisibilityBatch", (1, 0, 0))],
)
def test_a_bad_handle_fails_alone(sqs, queue, action, counts, effective_entry):
    foreign = sqs.create().handle_in_flight()
    entries = [
        effective_entry | {"Id": "garbage", "ReceiptHandle": "garbage"},
        effective_entry | {"Id": "good"},
        effective_entry | {"Id": "foreign", "ReceiptHandle": foreign},
    ]
    reply = queue.call(action, Entries=entries)
    assert reply["Successful"] == [{"Id": "good"}]
    expected = {
        "garbage": errors.not_a_handle("garbage"),
        "foreign": errors.foreign_handle(foreign),
    }
    assert_failed(reply, expected)
    assert queue.counts() == counts


def test_a_bad_change_of_visibility_fails_alone(queue):
    deleted = queue.handle_in_flight()
    queue.call("DeleteMessage", ReceiptHandle=deleted)
    handle = queue.handle_in_flight()
    entries = [
        {"Id": "no-timeout", "ReceiptHandle": handle},
        {"Id": "deleted", "ReceiptHandle": deleted, "VisibilityTimeout": 0},
        {"Id": "too-long", "ReceiptHandle": handle, "VisibilityTimeout": 43_201},
        {"Id": "good", "ReceiptHandle": handle, "VisibilityTimeout": 0},
    ]
    reply = queue.call("ChangeMessageVisibilityBatch", Entries=entries)
    assert succeeded(reply) == ["good"]
    expected = {
        "no-timeout": errors.MISSING_PARAMETER,
        "deleted": errors.INVALID_HANDLE,
        "too-long": errors.INVALID_VALUE,
    }
    assert_failed(reply, expected)
    assert queue.counts() == (1, 0, 0)
