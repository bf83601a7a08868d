"""What a standard topic puts in its queues, and what it refuses."""

import json
import re

from access.callers import refused
from queues import counts, create, drain
from topics.steps import (
    INVALID,
    RAW,
    change,
    new_topic,
    of_subscription,
    publish_batch,
    strings,
    subscribe,
    subscribed,
    texts,
)

TEXT = '{"é": "<a> & \\"b\\" 😀"}\n'
ATTRIBUTES = strings(colour="blue") | {
    "count": {"DataType": "Number", "StringValue": "7"},
    "sizes": {"DataType": "String.Array", "StringValue": '["s", "m"]'},
    "blob": {"DataType": "Binary", "BinaryValue": b"\x00\xff\x10"},
}


def test_the_envelope_and_raw_delivery(root, sns, sqs, topic):
    wrapped, raw = subscribed(root, topic, "wrapped"), subscribed(root, topic, "raw", **RAW)

    def assert_delivered(more, **options):
        published = sns.publish(TopicArn=topic, Message=TEXT, **options)
        assert "SequenceNumber" not in published
        (one,), (other,) = drain(sqs, wrapped), drain(sqs, raw)
        envelope = json.loads(one["Body"])
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", envelope.pop("Timestamp"))
        usual = {"Type": "Notification", "MessageId": published["MessageId"], "TopicArn": topic}
        assert envelope == usual | {"Message": TEXT} | more
        assert "MessageAttributes" not in one
        assert other["Body"] == TEXT
        assert other.get("MessageAttributes") == options.get("MessageAttributes")
        assert one["MessageId"] != other["MessageId"]

    assert_delivered({})
    in_envelope = {
        "colour": {"Type": "String", "Value": "blue"},
        "count": {"Type": "Number", "Value": "7"},
        "sizes": {"Type": "String.Array", "Value": '["s", "m"]'},
        "blob": {"Type": "Binary", "Value": "AP8Q"},
    }
    more = {"Subject": "News", "MessageAttributes": in_envelope}
    assert_delivered(more, Subject="News", MessageAttributes=ATTRIBUTES)


def test_a_structure_gives_queues_their_own_entry_or_the_default(root, sns, sqs, topic):
    url = subscribed(root, topic, "emails", **RAW)

    def publish(**by_protocol):
        sns.publish(TopicArn=topic, Message=json.dumps(by_protocol), MessageStructure="json")

    publish(default="unused", sqs="own")
    publish(default="default", email="unused")
    with refused(INVALID):
        publish(sqs="no default")
    assert texts(sqs, url) == ["default", "own"]


def test_each_copy_gets_the_trace_header_the_group_and_the_delay_of_its_queue(root, sqs, topic):
    trace = "Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=1"
    urls = subscribed(root, topic, "wrapped"), subscribed(root, topic, "raw", **RAW)
    delayed = create(sqs, "delayed", DelaySeconds="900")
    subscribe(root.sns, topic, delayed)
    root.headers["X-Amzn-Trace-Id"] = trace
    root.sns.publish(TopicArn=topic, Message="hello", MessageGroupId="tenant")
    root.headers.clear()
    for url in urls:
        (attributes,) = (message["Attributes"] for message in drain(sqs, url))
        assert (attributes["AWSTraceHeader"], attributes["MessageGroupId"]) == (trace, "tenant")
    assert counts(sqs, delayed) == [0, 0, 1]


def test_a_new_subscription_holds_on_every_node_at_once(cluster, root, sqs, topic):
    publishers, urls = [root.through(node).sns for node in cluster], []
    for turn in "012":
        urls.append(subscribed(root, topic, f"from-{turn}", **RAW))
        for sns in publishers:
            sns.publish(TopicArn=topic, Message=turn)
    assert ["".join(texts(sqs, url)) for url in urls] == ["000111222", "111222", "222"]


def test_a_message_that_a_subscription_would_discard_reaches_no_queue(root, sns, sqs, topic):
    urls = [subscribed(root, topic, "wrapped"), subscribed(root, topic, "raw", **RAW)]
    urls.append(create(sqs, "small", MaximumMessageSize="1024"))
    small = subscribe(sns, topic, urls[-1])
    eleven = strings(**dict.fromkeys("abcdefghijk", "1"))
    for message in [
        {"Message": "x" * 1000},
        {"Message": "hello", "MessageAttributes": eleven},
        {"Message": "bell \x07"},
    ]:
        with refused(INVALID, 400):
            sns.publish(TopicArn=topic, **message)
    assert [counts(sqs, url) for url in urls] == [[0, 0, 0]] * 3

    # A queue that does not want the message has no say.
    change(sns, small, "FilterPolicy", '{"size": ["small"]}')
    sns.publish(TopicArn=topic, Message="x" * 1000)
    assert [counts(sqs, url)[0] for url in urls] == [1, 1, 0]


def test_an_envelope_carries_what_raw_delivery_cannot(root, sns, sqs, topic):
    url = subscribed(root, topic, "wrapped")
    eleven = strings(**dict.fromkeys("abcdefghijk", "1"))
    sns.publish(TopicArn=topic, Message="bell \x07", MessageAttributes=eleven)
    (envelope,) = map(json.loads, texts(sqs, url))
    assert (envelope["Message"], len(envelope["MessageAttributes"])) == ("bell \x07", 11)


def test_a_topic_takes_256_kib_unless_that_is_raised(root, sns, sqs, topic):
    large = new_topic(sns, "large", MaximumMessageSize=str(1 << 20))
    url = subscribed(root, topic, "raw", **RAW)
    subscribe(sns, large, url, **RAW)
    for arn, size in [(topic, 256 << 10), (large, 1 << 20)]:
        sns.publish(TopicArn=arn, Message="x" * size)
        with refused(INVALID):
            sns.publish(TopicArn=arn, Message="x" * size, MessageAttributes=strings(a="b"))
        assert list(map(len, texts(sqs, url))) == [size]


def test_an_entry_that_a_queue_cannot_take_fails_by_itself(root, sns, sqs, topic):
    wrapped, raw = subscribed(root, topic, "wrapped"), subscribed(root, topic, "raw", **RAW)
    reply = publish_batch(sns, topic, *({"Message": it} for it in ["one", "bell \x07", "two"]))
    failed = [(it["Id"], it["Code"], it["SenderFault"]) for it in reply["Failed"]]
    assert failed == [("1", INVALID, True)]
    ids = {it["Id"]: it["MessageId"] for it in reply["Successful"]}
    envelopes = map(json.loads, texts(sqs, wrapped))
    assert {it["Message"]: it["MessageId"] for it in envelopes} == {
        "one": ids["0"],
        "two": ids["2"],
    }
    assert texts(sqs, raw) == ["one", "two"]


def test_a_malformed_batch_is_refused_whole(root, sns, sqs, topic):
    url, entry = subscribed(root, topic, "emails"), {"Message": "hello"}
    for code, entries in {
        "EmptyBatchRequest": [],
        "TooManyEntriesInBatchRequest": [entry] * 11,
        "BatchEntryIdsNotDistinct": [entry | {"Id": "same"}] * 2,
        "InvalidBatchEntryId": [entry, entry | {"Id": "two words"}],
        "BatchRequestTooLong": [{"Message": "x" * 140_000}] * 2,
        INVALID: [entry, entry | {"MessageStructure": "json"}],
        "ParameterValueInvalid": [entry, entry | {"MessageAttributes": strings(empty="")}],
    }.items():
        with refused(code, 400):
            publish_batch(sns, topic, *entries)
    assert counts(sqs, url) == [0, 0, 0]


def test_filters_on_attributes(root, sns, sqs, topic):
    filters = {
        "both": {"colour": ["blue"], "count": [{"numeric": [">", 5]}]},
        "array": {"sizes": ["m"]},
        "other": {"colour": [{"anything-but": "blue"}]},
        "binary": {"blob": [{"exists": False}]},
    }
    urls = {
        name: subscribed(root, topic, name, FilterPolicy=json.dumps(it), **RAW)
        for name, it in filters.items()
    }
    publish_batch(
        sns,
        topic,
        {"Message": "all", "MessageAttributes": ATTRIBUTES},
        {"Message": "blue", "MessageAttributes": strings(colour="blue", count="7")},
        {"Message": "red", "MessageAttributes": strings(colour="red")},
        {"Message": '{"colour": "red"}'},
    )
    assert {name: texts(sqs, url) for name, url in urls.items()} == {
        "both": ["all"],
        "array": ["all"],
        "other": ["red"],
        "binary": ["all", "blue", "red"],
    }


def test_a_filter_on_the_body_may_nest_and_is_changed_at_once(sns, sqs, topic):
    url, nested = create(sqs, "emails"), '{"order": {"kind": [{"prefix": "pl"}]}}'
    with refused(INVALID):
        subscribe(sns, topic, url, FilterPolicy=nested)
    by_body = {"FilterPolicy": nested, "FilterPolicyScope": "MessageBody"}
    subscription = subscribe(sns, topic, url, **by_body, **RAW)
    for wrong in ("not JSON", '{"kind": "bare"}', '{"kind": [{"regex": "a"}]}'):
        with refused(INVALID):
            change(sns, subscription, "FilterPolicy", wrong)
    assert by_body.items() <= of_subscription(sns, subscription).items()

    placed, shipped = (json.dumps({"order": {"kind": it}}) for it in ("placed", "shipped"))

    def delivered():
        publish_batch(sns, topic, *({"Message": it} for it in ("plain", placed, shipped)))
        return texts(sqs, url)

    assert delivered() == [placed]
    change(sns, subscription, "FilterPolicy", '{"order": {"kind": ["shipped"]}}')
    assert delivered() == [shipped]
    change(sns, subscription, "FilterPolicy", "{}")
    assert delivered() == ["plain", placed, shipped]
