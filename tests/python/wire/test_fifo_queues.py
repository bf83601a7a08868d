"""The names and attributes of FIFO queues."""

import pytest

from wire import errors
from wire.client import unique_name

FIFO = {"FifoQueue": "true"}
DEFAULTS = FIFO | {
    "ContentBasedDeduplication": "false",
    "DeduplicationScope": "queue",
    "FifoThroughputLimit": "perQueue",
}
HIGH_THROUGHPUT = {"DeduplicationScope": "messageGroup", "FifoThroughputLimit": "perMessageGroupId"}
NEEDS_GROUP_SCOPE = errors.ATTRIBUTE_VALUE.saying(
    "Invalid value for the parameter FifoThroughputLimit. Reason: ..."
)


def test_the_suffix_counts_towards_the_length_of_a_name(sqs):
    queue = sqs.create(unique_name().ljust(75, "n") + ".fifo", **FIFO)
    assert sqs.call("GetQueueUrl", QueueName=queue.name) == {"QueueUrl": queue.url}
    assert sqs.call("ReceiveMessage", QueueUrl=queue.name) == {}


@pytest.mark.parametrize(
    ("name", "is_fifo"),
    [
        ("n" * 76 + ".fifo", "true"),
        (".fifo", "true"),
        ("a.b.fifo", "true"),
        ("upper.FIFO", "true"),
        ("no-suffix", "true"),
        ("standard.fifo", "false"),
    ],
)
def test_the_name_must_agree_with_the_type(sqs, name, is_fifo):
    error = errors.INVALID_VALUE.saying("Can only include alphanumeric characters, hyphens...")
    sqs.refuses_to_create(error, name, Attributes={"FifoQueue": is_fifo})


def test_a_new_fifo_queue_has_four_more_attributes(sqs, queue):
    attributes = sqs.create(f"{queue.name}.fifo", FifoQueue="True").attributes()
    assert attributes.keys() == {*queue.attributes(), *DEFAULTS}
    assert attributes.items() >= DEFAULTS.items()


@pytest.mark.parametrize(
    "attributes",
    [
        FIFO,
        {"ContentBasedDeduplication": "true"},
        {"DeduplicationScope": "messageGroup"},
        HIGH_THROUGHPUT,
    ],
)
def test_an_attribute_can_be_given_at_creation_or_later(sqs, attributes):
    created = sqs.create(f"{unique_name()}.fifo", **FIFO | attributes)
    assert created.attributes(*DEFAULTS) == DEFAULTS | attributes
    created.set(**DEFAULTS)
    assert created.attributes(*DEFAULTS) == DEFAULTS
    created.set(**attributes)
    assert created.attributes(*DEFAULTS) == DEFAULTS | attributes


@pytest.mark.parametrize(
    ("attributes", "error"),
    [
        *[({name: "other"}, errors.bad_attribute(name)) for name in DEFAULTS if name not in FIFO],
        ({"DeduplicationScope": "MessageGroup"}, errors.bad_attribute("DeduplicationScope")),
        ({"FifoThroughputLimit": "perMessageGroupId"}, NEEDS_GROUP_SCOPE),
        ({"Colour": "red"}, errors.unknown_attribute("Colour")),
    ],
)
def test_a_bad_attribute_stops_a_create_and_a_change(sqs, fifo, attributes, error):
    fifo.refuses(error, "SetQueueAttributes", Attributes=attributes)
    sqs.refuses_to_create(error, f"{unique_name()}.fifo", Attributes=FIFO | attributes)


def test_the_scope_cannot_be_taken_from_under_the_throughput_limit(sqs):
    queue = sqs.create_fifo(**HIGH_THROUGHPUT)
    change = {"DeduplicationScope": "queue"}
    queue.refuses(NEEDS_GROUP_SCOPE, "SetQueueAttributes", Attributes=change)


def test_a_fifo_queue_cannot_become_standard(fifo):
    error = errors.ATTRIBUTE_VALUE.saying(
        "Invalid value for the parameter FifoQueue. Reason: Modifying queue type is not supported."
    )
    fifo.refuses(error, "SetQueueAttributes", Attributes={"FifoQueue": "false"})


def test_creating_again_compares_only_the_named_attributes(sqs):
    queue = sqs.create_fifo(**HIGH_THROUGHPUT)
    assert sqs.create(queue.name, **FIFO, FifoThroughputLimit="perMessageGroupId") == queue
    error = errors.NAME_EXISTS.saying(
        "A queue already exists with the same name and a different value for attribute "
        "DeduplicationScope"
    )
    different = FIFO | {"DeduplicationScope": "queue"}
    sqs.refuses(error, "CreateQueue", QueueName=queue.name, Attributes=different)
