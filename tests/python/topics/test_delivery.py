"""Where a topic may deliver, and what shows when it cannot."""

import re

import pytest

import nodes
from access.callers import NO_SIGNATURE, Caller, queue_arn, refused
from access.documents import allow, deny, document, trust
from queues import bodies, create
from topics.steps import (
    METRICS_TOKEN,
    NOT_AUTHORIZED,
    RAW,
    arrivals,
    change,
    new_topic,
    of_subscription,
    of_topic,
    redrive_to,
    subscribe,
    subscribed,
    texts,
)
from wire.transport import Request, exchange

SEND, SUBSCRIBE = "sqs:SendMessage", allow("sns:Subscribe")
SNS = {"Service": "sns.amazonaws.com"}


@pytest.fixture
def outsider(root):
    return Caller(root.node).new_account()


@pytest.fixture
def queue(sqs):
    return create(sqs, "emails")


@pytest.fixture
def delivers(root, topic):
    """Publishes, and checks that the subscription's attributes tell what happened."""

    def delivers(subscription, url, owner=root):
        root.sns.publish(TopicArn=topic, Message="hello")
        arrived = len(texts(owner.sqs, url))
        is_broken = "FerryqProblem" in of_subscription(root.sns, subscription)
        assert arrived == (0 if is_broken else 1)
        return not is_broken

    return delivers


def from_topic(topic):
    return allow(SEND, Principal=SNS, Condition={"ArnEquals": {"aws:SourceArn": topic}})


def set_policy(root, topic, *statements):
    policy = document(*statements)
    root.sns.set_topic_attributes(TopicArn=topic, AttributeName="Policy", AttributeValue=policy)


def test_a_subscriber_lends_the_permission_that_they_have_now(root, topic, queue, delivers):
    user = root.new_user(SUBSCRIBE)
    subscription = subscribe(user.sns, topic, queue)
    assert not delivers(subscription, queue)
    root.grant(user, allow(SEND, queue_arn(queue)))
    assert delivers(subscription, queue)
    root.grant(user, allow(SEND, queue_arn(f"{queue}-other")))
    assert not delivers(subscription, queue)


def test_a_deleted_subscriber_is_replaced_by_subscribing_again(root, topic, queue, delivers):
    user = root.new_user(SUBSCRIBE, allow(SEND))
    subscription, name = subscribe(user.sns, topic, queue), {"UserName": user.name}
    assert subscribe(root.new_user(SUBSCRIBE).sns, topic, queue) == subscription
    assert delivers(subscription, queue)

    root.iam.delete_access_key(**name, AccessKeyId=user.key_id)
    root.iam.delete_user_policy(**name, PolicyName="main")
    root.iam.delete_user(**name)
    root.iam.create_user(**name)
    root.grant(user, allow(SEND))
    assert not delivers(subscription, queue)
    assert subscribe(root.sns, topic, queue) == subscription
    assert delivers(subscription, queue)


def test_a_queue_policy_admits_the_topic_that_it_names(root, topic, queue, delivers):
    subscription = subscribe(root.new_user(SUBSCRIBE).sns, topic, queue)
    root.set_policy(queue, from_topic(f"{topic}-other"))
    assert not delivers(subscription, queue)
    root.set_policy(queue, from_topic(topic))
    assert delivers(subscription, queue)


def test_a_deny_of_the_service_wins_over_the_subscriber(root, topic, queue, delivers):
    subscription = subscribe(root.sns, topic, queue)
    root.set_policy(queue, from_topic(topic), deny(SEND, Principal=SNS))
    assert root.can_send(queue)
    assert texts(root.sqs, queue) == ["hello"]
    assert not delivers(subscription, queue)
    assert "denies" in of_subscription(root.sns, subscription)["FerryqProblem"]


def test_a_session_policy_narrows_its_subscriptions(root, topic, queue, delivers):
    role = root.new_role(trust(root.arn), SUBSCRIBE, allow(SEND))
    session = root.assume(role, Policy=document(SUBSCRIBE, allow(SEND, queue_arn(queue))))
    other = create(root.sqs, "other")
    assert delivers(subscribe(session.sns, topic, queue), queue)
    assert not delivers(subscribe(session.sns, topic, other), other)


def test_the_queue_of_another_account_must_admit_the_topic(root, outsider, topic, delivers):
    queue = create(outsider.sqs, "emails")
    subscription, to_nothing = (subscribe(root.sns, topic, it) for it in (queue, f"{queue}-absent"))
    assert not delivers(subscription, queue, outsider)
    closed, absent = (of_subscription(root.sns, it) for it in (subscription, to_nothing))
    assert closed["FerryqProblem"] == absent["FerryqProblem"]
    outsider.set_policy(queue, from_topic(topic))
    assert delivers(subscription, queue, outsider)


def test_the_policy_of_a_topic_opens_it_to_another_account(root, outsider, topic, delivers):
    queue = create(outsider.sqs, "emails")
    with refused(NOT_AUTHORIZED, 403):
        subscribe(outsider.sns, topic, queue)
    set_policy(root, topic, allow("sns:Subscribe", topic, Principal={"AWS": outsider.arn}))
    subscription = subscribe(outsider.sns, topic, queue)
    assert delivers(subscription, queue, outsider)
    with refused(NOT_AUTHORIZED, 403):
        outsider.sns.publish(TopicArn=topic, Message="hello")

    (listed,) = outsider.sns.list_subscriptions()["Subscriptions"]
    assert (listed["SubscriptionArn"], listed["Owner"]) == (subscription, outsider.account)
    outsider.sns.unsubscribe(SubscriptionArn=subscription)
    assert root.sns.list_subscriptions()["Subscriptions"] == []


def test_a_session_cannot_open_its_queue_to_another_account(root, outsider, topic, delivers):
    queue = create(outsider.sqs, "emails")
    set_policy(root, topic, allow("sns:Subscribe", topic, Principal={"AWS": outsider.arn}))
    session = outsider.assume(outsider.new_role(trust(outsider.arn), SUBSCRIBE, allow(SEND)))
    subscription = subscribe(session.sns, topic, queue)
    assert not delivers(subscription, queue, outsider)
    outsider.set_policy(queue, from_topic(topic))
    assert delivers(subscription, queue, outsider)


def test_a_user_who_subscribes_again_takes_over_from_a_session(root, outsider, topic, delivers):
    queue = create(outsider.sqs, "emails")
    set_policy(root, topic, allow("sns:Subscribe", topic, Principal={"AWS": outsider.arn}))
    session = outsider.assume(outsider.new_role(trust(outsider.arn), SUBSCRIBE, allow(SEND)))
    subscription = subscribe(session.sns, topic, queue)
    user = outsider.new_user(SUBSCRIBE, allow(SEND))
    assert subscribe(user.sns, topic, queue) == subscription
    assert of_subscription(root.sns, subscription)["SubscriptionPrincipal"] == user.arn
    assert delivers(subscription, queue, outsider)


def test_a_disabled_key_refuses_a_publish_in_the_terms_of_sns(root, topic):
    administrator = Caller(root.node)
    key = {"KeyId": administrator.administer("CreateKey")["KeyId"]}
    plain, sealed = subscribed(root, topic, "plain"), subscribed(root, topic, "sealed")
    root.sqs.set_queue_attributes(QueueUrl=sealed, Attributes={"KmsMasterKeyId": key["KeyId"]})
    administrator.administer("DisableKey", **key)
    with pytest.raises(root.sns.exceptions.KMSDisabledException):
        root.sns.publish(TopicArn=topic, Message="hello")
    assert texts(root.sqs, plain) == []


def test_a_policy_can_name_the_protocol_and_the_endpoint(root, topic, queue):
    wanted = {"StringEquals": {"sns:Protocol": "sqs", "sns:Endpoint": queue_arn(queue)}}
    user = root.new_user(allow("sns:Subscribe", Condition=wanted))
    subscribe(user.sns, topic, queue)
    with refused(NOT_AUTHORIZED, 403):
        subscribe(user.sns, topic, f"{queue}-other")


def test_a_topics_policy_may_have_a_hundred_statements(root, topic):
    statement = allow("sns:Publish", topic, Principal={"AWS": root.arn})
    set_policy(root, topic, *[statement] * 100)
    with refused("InvalidParameter", 400):
        set_policy(root, topic, *[statement] * 101)


def test_no_policy_opens_a_topic_to_anonymous_callers(root, topic):
    set_policy(root, topic, allow("sns:Publish", topic, Principal="*"))
    with refused(NO_SIGNATURE):
        root.anonymous().sns.publish(TopicArn=topic, Message="hello")


def test_a_redrive_policy_does_not_borrow_the_permission_of_the_subscriber(root, topic, queue):
    subscription = subscribe(root.sns, topic, f"{queue}-absent")
    user = root.new_user(allow("sns:SetSubscriptionAttributes"))
    change(user.sns, subscription, "RedrivePolicy", redrive_to(queue))
    root.sns.publish(TopicArn=topic, Message="hello")
    assert texts(root.sqs, queue) == []


def test_a_broken_subscription_shows_until_it_is_mended(cluster, root, sns, sqs, topic):
    def metric(name):
        request = Request("GET", "/metrics", {"Authorization": f"Bearer {METRICS_TOKEN}"})
        scraped = "".join(exchange(node, request).body.decode() for node in cluster)
        series = f'ferryq_topic_{name}{{account="{root.account}",topic="orders"}}'
        return [int(it) for it in re.findall(rf"(?m)^{re.escape(series)} (\d+)$", scraped)]

    healthy, queue = subscribed(root, topic, "healthy", **RAW), f"{root.account}/emails"
    subscription = subscribe(sns, topic, queue)
    for text in "abc":
        sns.publish(TopicArn=topic, Message=text)
    assert texts(sqs, healthy) == list("abc")
    problem = of_subscription(sns, subscription)["FerryqProblem"]
    assert problem == "The queue does not exist."
    assert of_topic(sns, topic)["FerryqSubscriptionsBroken"] == "1"

    def warnings():
        lines = root.node.log().splitlines()
        return [it for it in lines if "cannot deliver" in it and queue_arn(queue) in it]

    nodes.eventually("it is in the log", warnings)
    nodes.eventually("one node reports it", lambda: metric("subscriptions_broken") == [1])
    assert sum(metric("deliveries_dropped_total")) == sum(metric("messages_published_total")) == 3
    (warning,) = warnings()
    assert problem in warning

    queue = create(sqs, "emails")
    nodes.eventually("it is reported as mended", lambda: metric("subscriptions_broken") == [0])
    sns.publish(TopicArn=topic, Message="hello")
    assert len(texts(sqs, queue)) == 1


@pytest.mark.parametrize("suffix", ["", ".fifo"])
def test_a_redrive_policy_catches_the_copies_of_a_broken_subscription(root, sns, sqs, suffix):
    topic = new_topic(sns, f"orders{suffix}")
    queue, dead = create(sqs, f"emails{suffix}"), create(sqs, f"dead{suffix}")
    subscription = subscribe(sns, topic, queue, RedrivePolicy=redrive_to(dead), **RAW)

    def publish(text):
        ids = {"MessageGroupId": "only", "MessageDeduplicationId": text} if suffix else {}
        sns.publish(TopicArn=topic, Message=text, **ids)

    publish("delivered")
    assert bodies(arrivals(sqs, queue, 1)) == ["delivered"]
    sqs.delete_queue(QueueUrl=queue)
    publish("caught")
    assert bodies(arrivals(sqs, dead, 1)) == ["caught"]
    assert "FerryqProblem" in of_subscription(sns, subscription)
