"""An unmodified boto3, with its retries off, against three nodes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import nodes
from queues import client, counts, leader_of


@pytest.fixture
def cluster():
    with nodes.cluster(3) as started:
        yield started


def handles(messages, **more):
    return [{"Id": it["Body"], "ReceiptHandle": it["ReceiptHandle"], **more} for it in messages]


def test_life_cycle_through_different_nodes(cluster):
    first, second, third = map(client, cluster)
    assert client(cluster[0], "sts").get_caller_identity()["Account"] == nodes.ACCOUNT

    url = first.create_queue(QueueName="jobs", tags={"team": "photos"})["QueueUrl"]
    assert second.list_queues()["QueueUrls"] == [f"{cluster[1].url}/{nodes.ACCOUNT}/jobs"]
    assert third.list_queue_tags(QueueUrl=url)["Tags"] == {"team": "photos"}
    third.set_queue_attributes(QueueUrl=url, Attributes={"VisibilityTimeout": "600"})

    attributes = {"blob": {"DataType": "Binary", "BinaryValue": b"\x00\xff"}}
    sent = second.send_message(QueueUrl=url, MessageBody="one", MessageAttributes=attributes)
    entries = [
        {"Id": "a", "MessageBody": "two"},
        {"Id": "b", "MessageBody": "later", "DelaySeconds": 900},
    ]
    assert len(third.send_message_batch(QueueUrl=url, Entries=entries)["Successful"]) == 2
    assert counts(first, url) == [2, 0, 1]

    receive = {"QueueUrl": url, "MaxNumberOfMessages": 10, "MessageAttributeNames": ["All"]}
    one, two = first.receive_message(**receive)["Messages"]
    assert (one["Body"], two["Body"]) == ("one", "two")
    assert (one["MessageId"], one["MessageAttributes"]) == (sent["MessageId"], attributes)
    assert "Messages" not in second.receive_message(**receive)

    second.delete_message(QueueUrl=url, ReceiptHandle=one["ReceiptHandle"])
    third.change_message_visibility_batch(QueueUrl=url, Entries=handles([two], VisibilityTimeout=0))
    (again,) = second.receive_message(**receive, MessageSystemAttributeNames=["All"])["Messages"]
    assert (again["Body"], again["Attributes"]["ApproximateReceiveCount"]) == ("two", "2")
    first.delete_message_batch(QueueUrl=url, Entries=handles([again]))
    assert counts(third, url) == [0, 0, 1]

    second.purge_queue(QueueUrl=url)
    assert counts(first, url) == [0, 0, 0]

    third.delete_queue(QueueUrl=url)
    with pytest.raises(first.exceptions.QueueDoesNotExist) as raised:
        first.get_queue_url(QueueName="jobs")
    assert raised.value.response["Error"]["Code"] == "AWS.SimpleQueueService.NonExistentQueue"


def test_a_killed_leader_causes_no_error_loss_or_duplicate(cluster):
    created = client(cluster[0]).create_queue(
        QueueName="jobs", Attributes={"VisibilityTimeout": "3600"}
    )
    url = created["QueueUrl"]
    leader = leader_of(cluster, "jobs")
    clients = [client(node) for node in cluster if node is not leader]
    sent, received = [], []
    stopping = threading.Event()

    def produce(sqs, label):
        for number in range(100_000):
            if stopping.is_set():
                return
            sqs.send_message(QueueUrl=url, MessageBody=f"{label}-{number}")
            sent.append(f"{label}-{number}")

    def consume_batch(sqs):
        reply = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, WaitTimeSeconds=1)
        if messages := reply.get("Messages"):
            received.extend(message["Body"] for message in messages)
            assert "Failed" not in sqs.delete_message_batch(QueueUrl=url, Entries=handles(messages))
        return messages

    def consume(sqs):
        while not stopping.is_set():
            consume_batch(sqs)

    def make_progress(workers):
        goal = len(sent) + 100
        nodes.eventually(
            "the clients make progress",
            lambda: len(received) >= goal or any(worker.done() for worker in workers),
        )

    with ThreadPoolExecutor(4) as pool:
        workers = [pool.submit(produce, sqs, label) for label, sqs in enumerate(clients)]
        workers += [pool.submit(consume, sqs) for sqs in clients]
        try:
            make_progress(workers)
            leader.kill()
            make_progress(workers)
        finally:
            stopping.set()
    for worker in workers:
        worker.result()
    while consume_batch(clients[0]):
        pass

    assert leader_of(cluster, "jobs") is not leader
    assert sorted(received) == sorted(sent)
    assert counts(clients[1], url) == [0, 0, 0]
