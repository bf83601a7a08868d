"""Steps that the boto3 tests share. They must work in boto3 1.26 too."""

import json

import boto3
from botocore.config import Config

import nodes

FIFO = {"FifoQueue": "true", "ContentBasedDeduplication": "true"}


def client(node, service="sqs"):
    return boto3.client(
        service,
        endpoint_url=node.url,
        region_name="us-east-1",
        aws_access_key_id=nodes.KEY_ID,
        aws_secret_access_key=nodes.KEY_SECRET,
        config=Config(retries={"total_max_attempts": 1}, proxies={}),
    )


def counts(sqs, url):
    names = [f"ApproximateNumberOfMessages{state}" for state in ("", "NotVisible", "Delayed")]
    attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=names)["Attributes"]
    return [int(attributes[name]) for name in names]


def leader_of(cluster, queue):
    """The node whose log, which starts each line with the time, last claims the queue."""

    def last_claim(node):
        lines = node.log().splitlines()
        claims = [it for it in lines if "leading partition" in it and f"queue={queue}" in it]
        return max(claims, default="")

    nodes.eventually("the queue has a leader", lambda: any(map(last_claim, cluster)))
    return max(cluster, key=last_claim)


def arn(url):
    return f"arn:aws:sqs:us-east-1:{nodes.ACCOUNT}:{url.rpartition('/')[2]}"


def create(sqs, name, *, tags=None, **attributes):
    """A name that ends in .fifo makes a FIFO queue, which deduplicates by content."""
    if name.endswith(".fifo"):
        attributes = FIFO | attributes
    return sqs.create_queue(QueueName=name, Attributes=attributes, tags=tags or {})["QueueUrl"]


def redrive_policy(dead_letter_url, max_receives=1):
    policy = {"deadLetterTargetArn": arn(dead_letter_url), "maxReceiveCount": max_receives}
    return json.dumps(policy)


def send(sqs, url, texts, group="only"):
    """Sends one batch. Only a FIFO queue is told the group."""
    more = {"MessageGroupId": group} if url.endswith(".fifo") else {}
    entries = [{"Id": str(index), "MessageBody": text, **more} for index, text in enumerate(texts)]
    reply = sqs.send_message_batch(QueueUrl=url, Entries=entries)
    assert not reply.get("Failed")
    return reply["Successful"]


def receive(sqs, url, limit=10, **options):
    everything = {"AttributeNames": ["All"], "MessageAttributeNames": ["All"]}
    reply = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=limit, **everything, **options)
    return reply.get("Messages", [])


def delete(sqs, url, messages):
    entries = [
        {"Id": str(index), "ReceiptHandle": message["ReceiptHandle"]}
        for index, message in enumerate(messages)
    ]
    assert not sqs.delete_message_batch(QueueUrl=url, Entries=entries).get("Failed")


def drain(sqs, url):
    drained = []
    while messages := receive(sqs, url, VisibilityTimeout=3600):
        delete(sqs, url, messages)
        drained += messages
    return drained


def bodies(messages):
    return [message["Body"] for message in messages]


def latest_task(sqs, url):
    (task,) = sqs.list_message_move_tasks(SourceArn=arn(url))["Results"]
    return task


def ended_task(sqs, url):
    active = ("RUNNING", "CANCELLING")
    nodes.eventually("the move task ends", lambda: latest_task(sqs, url)["Status"] not in active)
    return latest_task(sqs, url)
