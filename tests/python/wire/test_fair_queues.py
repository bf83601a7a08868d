"""Tenants: message groups on a standard queue."""

import pytest

from wire import errors
from wire.client import bodies, numbered


def take(queue, count):
    return [queue.receive_one(MaxNumberOfMessages=1)["Body"] for _ in range(count)]


def test_a_tenant_is_returned_without_a_sequence_number(queue):
    assert "SequenceNumber" not in queue.send(MessageGroupId="tenant")
    (message,) = queue.take_all()
    assert message["Attributes"]["MessageGroupId"] == "tenant"
    assert not message["Attributes"].keys() & {"SequenceNumber", "MessageDeduplicationId"}


def test_a_tenant_is_neither_locked_nor_deduplicated(queue):
    queue.send_all(["same"] * 3, MessageGroupId="tenant")
    assert take(queue, 3) == ["same"] * 3


@pytest.mark.parametrize(
    ("parameters", "error"),
    [
        *[({"MessageGroupId": it}, errors.bad_id("MessageGroupId", it)) for it in ("", " ")],
        (
            {"MessageGroupId": "tenant", "MessageDeduplicationId": "once"},
            errors.wrong_queue_type("MessageDeduplicationId", "once"),
        ),
    ],
)
def test_a_bad_id(queue, parameters, error):
    queue.refuses(error, "SendMessage", MessageBody="hello", **parameters)


@pytest.mark.parametrize("quiet", [{"MessageGroupId": "quiet"}, {}], ids=["tenant", "no tenant"])
def test_a_backlog_delays_no_other_tenant_and_is_still_served(queue, quiet):
    backlog = numbered(50)
    queue.send_all(backlog, MessageGroupId="noisy")
    taken = [body for _ in range(3) for body in bodies(queue.receive())]
    queue.send_all(["q1", "q2"], **quiet)
    assert take(queue, 2) == ["q1", "q2"]
    assert taken + bodies(queue.take_all()) == backlog


def test_quiet_tenants_take_turns_whatever_they_have_in_flight(queue):
    queue.send_all(numbered(5, "a"), MessageGroupId="a")
    take(queue, 2)
    queue.send_all(numbered(5, "b"), MessageGroupId="b")
    assert [body[0] for body in take(queue, 6)] == list("ababab")
