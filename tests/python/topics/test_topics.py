"""Making, describing, listing and deleting topics and subscriptions."""

import json

import pytest

import nodes
from access.callers import Caller, queue_arn, refused
from queues import create, send
from topics.steps import (
    INVALID,
    RAW,
    change,
    new_topic,
    of_subscription,
    of_topic,
    subscribe,
    subscribed,
    texts,
)


@pytest.fixture
def alone():
    """On a node of its own, where many topics are cheap and slow no other test."""
    with nodes.cluster(1) as (node,):
        yield Caller(node)


def pages(sns, action, name, **parameters):
    return [page[name] for page in sns.get_paginator(action).paginate(**parameters)]


def test_a_topic_is_made_once_and_deleted_with_its_subscriptions(root, sns, sqs, topic):
    assert topic == new_topic(sns, "orders") == f"arn:aws:sns:us-east-1:{root.account}:orders"
    with refused(INVALID, 400):
        new_topic(sns, "orders", DisplayName="Other")
    assert sns.list_topics()["Topics"] == [{"TopicArn": topic}]
    url = create(sqs, "emails")
    subscription = subscribe(sns, topic, url, **RAW)
    sns.publish(TopicArn=topic, Message="before")

    for _ in range(2):
        sns.delete_topic(TopicArn=topic)
    assert (sns.list_topics()["Topics"], sns.list_subscriptions()["Subscriptions"]) == ([], [])
    for call in (
        lambda: of_topic(sns, topic),
        lambda: of_subscription(sns, subscription),
        lambda: subscribe(sns, topic, url),
        lambda: sns.publish(TopicArn=topic, Message="between"),
    ):
        with refused("NotFound", 404):
            call()
    with refused("ResourceNotFound", 404):
        sns.list_tags_for_resource(ResourceArn=topic)

    sns.publish(TopicArn=new_topic(sns, "orders"), Message="after")
    assert texts(sqs, url) == ["before"]


def test_a_topic_that_cannot_be_is_refused(sns):
    for name, attributes in [
        ("two words", {}),
        ("x" * 257, {}),
        ("orders.fifo", {}),
        ("orders", {"FifoTopic": "true"}),
        ("orders", {"ContentBasedDeduplication": "true"}),
        ("orders", {"MaximumMessageSize": "1048577"}),
        ("orders", {"Policy": "not JSON"}),
        ("orders", {"Colour": "blue"}),
        ("orders.fifo", {"FifoTopic": "true", "ArchivePolicy": '{"MessageRetentionPeriod": 1}'}),
    ]:
        with refused(INVALID, 400):
            sns.create_topic(Name=name, Attributes=attributes)
    with refused(INVALID, 400):
        of_topic(sns, "orders")
    assert sns.list_topics()["Topics"] == []


def test_attributes_of_a_topic(root, sns, topic):
    before = of_topic(sns, topic)
    assert json.loads(before["Policy"])["Statement"][0]["Resource"] == topic
    usual = {"TopicArn": topic, "Owner": root.account, "SubscriptionsConfirmed": "0"}
    assert usual.items() <= before.items()
    assert "FifoTopic" not in before

    changes = {"DisplayName": "<Orders> & é", "MaximumMessageSize": "2048"}
    for name, value in changes.items():
        sns.set_topic_attributes(TopicArn=topic, AttributeName=name, AttributeValue=value)
    with refused(INVALID):
        sns.set_topic_attributes(TopicArn=topic, AttributeName="FifoTopic", AttributeValue="true")
    subscribed(root, topic, "emails")
    assert of_topic(sns, topic) == before | changes | {"SubscriptionsConfirmed": "1"}

    fifo = of_topic(sns, new_topic(sns, "orders.fifo"))
    assert (fifo["FifoTopic"], fifo["ContentBasedDeduplication"]) == ("true", "false")


def test_tags(sns):
    def tags(**values):
        return [{"Key": key, "Value": value} for key, value in values.items()]

    topic = sns.create_topic(Name="orders", Tags=tags(team="red", tier="1"))["TopicArn"]
    sns.tag_resource(ResourceArn=topic, Tags=tags(team="blue", empty=""))
    sns.untag_resource(ResourceArn=topic, TagKeys=["tier", "absent"])
    with refused(INVALID):
        sns.tag_resource(ResourceArn=topic, Tags=tags(**{"ferryq:partitions": "2"}))
    assert sns.list_tags_for_resource(ResourceArn=topic)["Tags"] == tags(empty="", team="blue")


def test_a_subscription_is_made_once_changed_and_ended(root, sns, sqs, topic):
    url = create(sqs, "emails")
    subscription = subscribe(sns, topic, url)
    assert subscription.startswith(f"{topic}:")
    assert subscribe(sns, topic, url) == subscription
    with refused(INVALID):
        subscribe(sns, topic, url, **RAW)
    listed = {
        "SubscriptionArn": subscription,
        "TopicArn": topic,
        "Owner": root.account,
        "Protocol": "sqs",
        "Endpoint": queue_arn(url),
    }
    assert sns.list_subscriptions()["Subscriptions"] == [listed]
    assert sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"] == [listed]
    assert of_subscription(sns, subscription) == listed | {
        "SubscriptionPrincipal": root.arn,
        "PendingConfirmation": "false",
        "ConfirmationWasAuthenticated": "true",
        "RawMessageDelivery": "false",
    }

    change(sns, subscription, "RawMessageDelivery", "true")
    for name, value in [("RawMessageDelivery", "maybe"), ("RedrivePolicy", "{}"), ("Colour", "1")]:
        with refused(INVALID):
            change(sns, subscription, name, value)
    sns.publish(TopicArn=topic, Message="before")
    for _ in range(2):
        sns.unsubscribe(SubscriptionArn=subscription)
    sns.publish(TopicArn=topic, Message="after")
    assert (texts(sqs, url), sns.list_subscriptions()["Subscriptions"]) == (["before"], [])


def test_only_a_queue_that_fits_the_topic_can_subscribe(root, sns, sqs, topic):
    url = create(sqs, "emails")
    for protocol in ("http", "https", "email", "sms", "lambda", "firehose", "application"):
        with refused(INVALID, 400):
            sns.subscribe(TopicArn=topic, Protocol=protocol, Endpoint=queue_arn(url))
    for endpoint in (url, topic, queue_arn(f"{url}.fifo")):
        with refused(INVALID, 400):
            sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=endpoint)
    with refused(INVALID, 400):
        sns.publish(PhoneNumber="+15555550100", Message="hello")
    assert sns.list_subscriptions()["Subscriptions"] == []


def test_topics_and_subscriptions_come_in_pages_of_a_hundred(alone):
    sns = alone.sns
    names = [f"name-{number:03}" for number in range(101)]
    topics = [new_topic(sns, name) for name in names]
    made = [subscribe(sns, topics[0], f"{alone.account}/{name}") for name in names]
    for expected, key, (first, second) in [
        (topics, "TopicArn", pages(sns, "list_topics", "Topics")),
        (made, "SubscriptionArn", pages(sns, "list_subscriptions", "Subscriptions")),
        (
            made,
            "SubscriptionArn",
            pages(sns, "list_subscriptions_by_topic", "Subscriptions", TopicArn=topics[0]),
        ),
    ]:
        assert len(first) == 100
        assert sorted(it[key] for it in first + second) == sorted(expected)


def test_a_topic_and_a_queue_of_one_name_do_not_disturb_each_other(root, sns, sqs, topic):
    assert not sqs.list_queues().get("QueueUrls")
    url = subscribed(root, topic, "orders", **RAW)
    sqs.tag_queue(QueueUrl=url, Tags={"of": "queue"})
    assert sns.list_tags_for_resource(ResourceArn=topic)["Tags"] == []
    assert sqs.list_queues()["QueueUrls"] == [url]
    send(sqs, url, ["sent"])
    sns.publish(TopicArn=topic, Message="published")

    sns.delete_topic(TopicArn=topic)
    assert texts(sqs, url) == ["published", "sent"]
    assert new_topic(sns, "orders") == topic
    sqs.delete_queue(QueueUrl=url)
    assert sns.list_topics()["Topics"] == [{"TopicArn": topic}]


def test_mistakes_with_tags_are_named_as_at_amazon(sns, topic):
    tags = [{"Key": str(number), "Value": "any"} for number in range(51)]
    with pytest.raises(sns.exceptions.InvalidParameterException, match="with different tags"):
        sns.create_topic(Name="orders", Tags=tags[:1])
    with pytest.raises(sns.exceptions.InvalidParameterException, match="the same key"):
        sns.tag_resource(ResourceArn=topic, Tags=[tags[0], tags[0] | {"Value": "other"}])
    sns.tag_resource(ResourceArn=topic, Tags=tags[:50])
    with refused("TagLimitExceeded", 400):
        sns.tag_resource(ResourceArn=topic, Tags=tags[50:])
