"""Creating, finding, listing, purging and deleting queues."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from nodes import ACCOUNT
from wire import errors, json_protocol
from wire.client import Client, unique_name


def listed(sqs, prefix, **parameters):
    reply = sqs.call("ListQueues", QueueNamePrefix=prefix, **parameters)
    return [url.rsplit("/", 1)[1] for url in reply.get("QueueUrls", [])], reply.get("NextToken")


@pytest.mark.parametrize("start", ["", "Az09_-", "n" * 79])
def test_legal_names(sqs, protocol, start):
    name = start + ("j" if protocol is json_protocol else "q")
    assert sqs.create(name).url.endswith(f"/{name}")


@pytest.mark.parametrize("name", ["n" * 81, "a b", "a.b", "a/b", "é", "a\n", "<a>"])
def test_illegal_names(sqs, name):
    text = "Can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in length"
    sqs.refuses(errors.INVALID_VALUE.saying(text), "CreateQueue", QueueName=name)
    assert listed(sqs, name) == ([], None)


def test_a_standard_queue_cannot_have_a_fifo_name(sqs):
    sqs.refuses(errors.INVALID_VALUE, "CreateQueue", QueueName=f"{unique_name()}.fifo")


def test_names_are_case_sensitive(sqs, queue):
    sqs.refuses(errors.NO_SUCH_QUEUE, "GetQueueUrl", QueueName=queue.name.upper())
    assert listed(sqs, queue.name.upper()) == ([], None)
    sqs.create(queue.name.upper()).send()
    assert queue.counts() == (0, 0, 0)


@pytest.mark.parametrize(
    "again",
    [
        {},
        {"DelaySeconds": "5"},
        {"DelaySeconds": "05"},
        {"DelaySeconds": "5", "VisibilityTimeout": "60"},
        {"MessageRetentionPeriod": "345600", "SqsManagedSseEnabled": "True"},
    ],
)
def test_creating_again_with_matching_values_returns_the_queue(sqs, again):
    queue = sqs.create(DelaySeconds="5", VisibilityTimeout="60")
    queue.send()
    with queue.unchanged():
        assert sqs.create(queue.name, **again).url == queue.url


def test_creating_again_compares_with_the_current_values(sqs):
    queue = sqs.create(DelaySeconds="5")
    queue.set(DelaySeconds="6")
    error = errors.NAME_EXISTS.saying(
        "A queue already exists with the same name and a different value for attribute DelaySeconds"
    )
    with queue.unchanged():
        sqs.refuses(error, "CreateQueue", QueueName=queue.name, Attributes={"DelaySeconds": "5"})
        assert sqs.create(queue.name, DelaySeconds="6").url == queue.url


def test_identical_creates_through_all_nodes_at_once_make_one_queue(cluster, protocol):
    name = unique_name()
    clients = [Client(node, protocol) for node in cluster * 2]
    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(lambda sqs: sqs.create(name, VisibilityTimeout="60").send(), clients))
    assert clients[0].create(name).counts() == (len(clients), 0, 0)


def test_every_node_shows_a_change_as_soon_as_it_is_acknowledged(cluster, protocol, sqs):
    clients = [Client(node, protocol) for node in cluster]
    queue = sqs.create()
    assert [listed(other, queue.name)[0] for other in clients] == [[queue.name]] * 3
    queue.set(DelaySeconds="7")
    for other in clients:
        reply = other.call("GetQueueAttributes", QueueUrl=queue.url, AttributeNames=["All"])
        assert reply["Attributes"]["DelaySeconds"] == "7"
    queue.call("DeleteQueue")
    assert [listed(other, queue.name)[0] for other in clients] == [[]] * 3


def test_get_queue_url_looks_in_the_given_account(sqs, queue):
    name, found = queue.name, {"QueueUrl": queue.url}
    assert sqs.call("GetQueueUrl", QueueName=name) == found
    assert sqs.call("GetQueueUrl", QueueName=name, QueueOwnerAWSAccountId=ACCOUNT) == found
    sqs.refuses(
        errors.NO_SUCH_QUEUE, "GetQueueUrl", QueueName=name, QueueOwnerAWSAccountId="9" * 12
    )


def test_listing_is_sorted_and_paged(sqs):
    prefix = unique_name()
    c, a, b = (sqs.create(prefix + suffix).name for suffix in "cab")
    assert listed(sqs, prefix) == ([a, b, c], None)
    assert listed(sqs, prefix, MaxResults=3) == ([a, b, c], None)
    assert listed(sqs, prefix, MaxResults=1000) == ([a, b, c], None)

    page, token = listed(sqs, prefix, MaxResults=2)
    assert page == [a, b]
    # The token is a place among names, so removing an earlier queue skips nothing.
    sqs.call("DeleteQueue", QueueUrl=a)
    assert listed(sqs, prefix, MaxResults=2, NextToken=token) == ([c], None)


def test_an_empty_prefix_matches_everything(sqs):
    everything = {"QueueUrls": sorted(sqs.create().url for _ in range(2))}
    assert sqs.call("ListQueues", QueueNamePrefix="") == everything
    assert sqs.call("ListQueues") == everything


def test_a_listing_without_matches_is_empty(sqs):
    assert sqs.call("ListQueues", QueueNamePrefix=unique_name()) == {}


@pytest.mark.parametrize(
    "parameters",
    [{"MaxResults": 0}, {"MaxResults": 1001}, {"MaxResults": 1, "NextToken": "not a token!"}],
)
def test_bad_paging(sqs, parameters):
    sqs.refuses(errors.INVALID_VALUE, "ListQueues", **parameters)


def test_purge_removes_messages_in_every_state_and_keeps_later_ones(queue):
    queue.handle_in_flight()
    queue.send()
    queue.send(DelaySeconds=900)
    assert queue.counts() == (1, 1, 1)
    queue.call("PurgeQueue")
    assert queue.counts() == (0, 0, 0)
    queue.send("later")
    assert queue.receive_one()["Body"] == "later"


def test_a_second_purge_must_wait(queue):
    queue.call("PurgeQueue")
    queue.send()
    text = f"Only one PurgeQueue operation on {queue.name} is allowed every 60 seconds."
    queue.refuses(errors.PURGE_IN_PROGRESS.saying(text), "PurgeQueue")


def test_a_deleted_queue_is_gone_at_once_and_its_name_must_wait(sqs, queue):
    queue.send()
    queue.call("DeleteQueue")
    sqs.refuses(errors.NO_SUCH_QUEUE, "ReceiveMessage", QueueUrl=queue.url)
    sqs.refuses(errors.NO_SUCH_QUEUE, "DeleteQueue", QueueUrl=queue.url)
    error = errors.DELETED_RECENTLY.saying(
        "You must wait 60 seconds after deleting a queue "
        "before you can create another with the same name."
    )
    sqs.refuses(error, "CreateQueue", QueueName=queue.name)
    sqs.refuses(errors.NO_SUCH_QUEUE, "GetQueueUrl", QueueName=queue.name)
