"""FIFO queues, dead letters, redrive, paginators and presigned URLs, through boto3.

tests/clients/boto3_query runs the same tests with a boto3 that speaks the Query protocol.
"""

import json
from contextlib import closing

import pytest
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

import nodes
from queues import (
    arn,
    bodies,
    client,
    counts,
    create,
    delete,
    drain,
    ended_task,
    latest_task,
    receive,
    redrive_policy,
    send,
)

both_types = pytest.mark.parametrize("suffix", ["", ".fifo"], ids=["standard", "fifo"])


@pytest.fixture
def cluster():
    with nodes.cluster(3) as started:
        yield started


@pytest.fixture
def sqs(cluster):
    return client(cluster[0])


@pytest.fixture
def other(cluster):
    return client(cluster[1])


def wait_for_messages(sqs, url, count):
    nodes.eventually(f"{url} holds {count}", lambda: counts(sqs, url) == [count, 0, 0])


def dead_letter(sqs, url, texts):
    send(sqs, url, texts)
    assert bodies(receive(sqs, url, VisibilityTimeout=0)) == texts
    assert receive(sqs, url) == []


def test_sts_names_the_account(cluster):
    assert client(cluster[2], "sts").get_caller_identity()["Account"] == nodes.ACCOUNT


def test_text_and_attributes_come_back_as_sent(sqs, other):
    url = create(sqs, "jobs")
    body = "<a href='x'>&amp; \"50%\" + \u00e9\U0001f6a2</a>\r\n"
    attributes = {
        "blob": {"DataType": "Binary", "BinaryValue": b"\x00\xff"},
        "size": {"DataType": "Number.int", "StringValue": "42"},
    }
    sent = sqs.send_message(QueueUrl=url, MessageBody=body, MessageAttributes=attributes)

    (message,) = receive(other, url)
    assert (message["Body"], message["MessageAttributes"]) == (body, attributes)
    assert message["MD5OfMessageAttributes"] == sent["MD5OfMessageAttributes"]


def test_errors_become_the_modelled_exceptions(sqs):
    url = create(sqs, "jobs")
    with pytest.raises(sqs.exceptions.QueueDoesNotExist):
        sqs.get_queue_url(QueueName="missing")
    with pytest.raises(sqs.exceptions.QueueNameExists):
        create(sqs, "jobs", DelaySeconds="1")
    with pytest.raises(sqs.exceptions.ReceiptHandleIsInvalid):
        sqs.delete_message(QueueUrl=url, ReceiptHandle="nonsense")
    with pytest.raises(sqs.exceptions.ResourceNotFoundException):
        sqs.start_message_move_task(SourceArn=arn("missing"))


def test_a_fifo_group_waits_for_its_oldest_message(sqs, other):
    url = create(sqs, "jobs.fifo", VisibilityTimeout="3600")
    sent = send(sqs, url, ["a1", "a2", "a3"], group="a")
    send(other, url, ["b1"], group="b")
    numbers = [int(entry["SequenceNumber"]) for entry in sent]
    assert numbers == sorted(set(numbers))

    (oldest,) = receive(other, url, limit=1)
    assert (oldest["Body"], oldest["Attributes"]["MessageGroupId"]) == ("a1", "a")
    assert bodies(receive(sqs, url)) == ["b1"]
    delete(sqs, url, [oldest])
    assert bodies(receive(other, url)) == ["a2", "a3"]


def test_a_fifo_queue_drops_duplicates_even_of_deleted_messages(sqs, other):
    url = create(sqs, "jobs.fifo")
    (original,) = send(sqs, url, ["by content"])
    by_id = {"QueueUrl": url, "MessageGroupId": "only", "MessageDeduplicationId": "order-7"}
    sqs.send_message(MessageBody="by id", **by_id)
    assert bodies(drain(sqs, url)) == ["by content", "by id"]

    assert send(other, url, ["by content"]) == [original]
    other.send_message(MessageBody="another body", **by_id)
    assert counts(sqs, url) == [0, 0, 0]


def test_a_repeated_receive_attempt_gets_the_same_handles(sqs, other):
    url = create(sqs, "jobs.fifo", VisibilityTimeout="3600")
    send(sqs, url, ["one", "two"])
    first = receive(sqs, url, ReceiveRequestAttemptId="attempt")
    assert bodies(first) == ["one", "two"]
    assert receive(other, url, ReceiveRequestAttemptId="attempt") == first
    assert receive(other, url, ReceiveRequestAttemptId="another") == []


@both_types
def test_a_message_is_dead_lettered_after_its_last_receive(sqs, other, suffix):
    dead = create(sqs, f"dead{suffix}")
    url = create(sqs, f"jobs{suffix}", RedrivePolicy=redrive_policy(dead, max_receives=2))
    (sent,) = send(sqs, url, ["poison"])
    for _ in range(2):
        assert bodies(receive(other, url, VisibilityTimeout=0)) == ["poison"]
    assert receive(other, url) == []

    (message,) = receive(sqs, dead, WaitTimeSeconds=20)
    assert (message["Body"], message["MessageId"]) == ("poison", sent["MessageId"])
    assert message["Attributes"]["ApproximateReceiveCount"] == "3"
    assert message["Attributes"]["DeadLetterQueueSourceArn"] == arn(url)
    wait_for_messages(sqs, url, 0)


def test_a_dead_letter_queue_chooses_its_sources(sqs, other):
    allow = {"redrivePermission": "byQueue", "sourceQueueArns": [arn("jobs")]}
    dead = create(sqs, "dead", RedriveAllowPolicy=json.dumps(allow))
    create(other, "jobs", RedrivePolicy=redrive_policy(dead))
    with pytest.raises(ClientError, match=r"InvalidParameterValue.*RedriveAllowPolicy"):
        create(other, "stranger", RedrivePolicy=redrive_policy(dead))


@both_types
def test_redrive_returns_each_message_to_its_own_source(sqs, other, suffix):
    dead = create(sqs, f"dead{suffix}")
    texts = {}
    for name in ("photos", "videos"):
        url = create(sqs, name + suffix, RedrivePolicy=redrive_policy(dead))
        texts[url] = [f"{name}-1", f"{name}-2"]
        dead_letter(sqs, url, texts[url])
    wait_for_messages(sqs, dead, 4)

    other.start_message_move_task(SourceArn=arn(dead))
    task = ended_task(sqs, dead)
    assert task["Status"] == "COMPLETED"
    assert task["ApproximateNumberOfMessagesMoved"] == 4
    assert task["ApproximateNumberOfMessagesToMove"] == 4
    assert counts(sqs, dead) == [0, 0, 0]
    for url, expected in texts.items():
        messages = drain(other, url)
        assert bodies(messages) == expected
        assert {it["Attributes"]["ApproximateReceiveCount"] for it in messages} == {"1"}


def test_a_cancelled_redrive_leaves_each_message_in_one_queue(sqs, other):
    dead, elsewhere = create(sqs, "dead"), create(sqs, "elsewhere")
    create(sqs, "jobs", RedrivePolicy=redrive_policy(dead))
    texts = [f"{number:03}" for number in range(200)]
    for start in range(0, len(texts), 10):
        send(sqs, dead, texts[start : start + 10])

    handle = sqs.start_message_move_task(
        SourceArn=arn(dead), DestinationArn=arn(elsewhere), MaxNumberOfMessagesPerSecond=1
    )["TaskHandle"]
    running = latest_task(other, dead)
    assert (running["Status"], running["TaskHandle"]) == ("RUNNING", handle)
    nodes.eventually("a message has moved", lambda: counts(sqs, elsewhere)[0])
    other.cancel_message_move_task(TaskHandle=handle)

    task = ended_task(sqs, dead)
    moved, left = bodies(drain(sqs, elsewhere)), bodies(drain(sqs, dead))
    assert (task["Status"], task["ApproximateNumberOfMessagesMoved"]) == ("CANCELLED", len(moved))
    assert left
    assert moved + left == texts


def test_paginators_reach_every_queue(sqs):
    dead = create(sqs, "dead")
    urls = [create(sqs, f"jobs-{it}", RedrivePolicy=redrive_policy(dead)) for it in range(5)]
    expected = [urls[:2], urls[2:4], urls[4:]]

    def pages(action, **parameters):
        return sqs.get_paginator(action).paginate(PaginationConfig={"PageSize": 2}, **parameters)

    assert [it["QueueUrls"] for it in pages("list_queues", QueueNamePrefix="jobs")] == expected
    sources = pages("list_dead_letter_source_queues", QueueUrl=dead)
    assert [it["queueUrls"] for it in sources] == expected


@pytest.fixture
def presign():
    """The JSON boto3's generate_presigned_url names the action only in a header, which no link
    can carry. So this signs a Query request with botocore, as docs/clients.md advises."""

    def presign(url, body):
        request = AWSRequest("GET", url, params={"Action": "SendMessage", "MessageBody": body})
        key = Credentials(nodes.KEY_ID, nodes.KEY_SECRET)
        SigV4QueryAuth(key, "sqs", "us-east-1").add_auth(request)
        return request.url

    return presign


def test_a_presigned_url_sends_only_what_was_signed(cluster, sqs, presign):
    url = create(sqs, "jobs")
    presigned = presign(url, "signed & sealed")

    def status_of(link):
        with closing(cluster[0].connect()) as connection:
            connection.request("GET", link.removeprefix(cluster[0].url))
            return connection.getresponse().status

    assert status_of(presigned.replace("sealed", "forged")) == 403
    assert status_of(presigned) == 200
    assert bodies(drain(sqs, url)) == ["signed & sealed"]
