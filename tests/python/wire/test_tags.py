"""Tags on a queue."""

import pytest

from wire import errors
from wire.client import unique_name


def numbered_tags(count):
    return {f"key{number}": str(number) for number in range(count)}


def test_tags_given_at_creation_survive_a_second_create(sqs):
    name = unique_name()
    sqs.call("CreateQueue", QueueName=name, tags={"team": "photos"})
    sqs.call("CreateQueue", QueueName=name, tags={"team": "video", "new": "tag"})
    assert sqs.create(name).tags() == {"team": "photos"}


def test_tagging_merges_and_overwrites_by_exact_key(queue):
    queue.call("TagQueue", Tags={"team": "photos", "tier": "1"})
    queue.call("TagQueue", Tags={"tier": "2", "Team": "video"})
    assert queue.tags() == {"team": "photos", "Team": "video", "tier": "2"}


def test_untagging_ignores_absent_keys(queue):
    queue.call("TagQueue", Tags={"a": "1", "b": "2"})
    queue.call("UntagQueue", TagKeys=["a", "B", "never"])
    assert queue.tags() == {"b": "2"}
    queue.call("UntagQueue", TagKeys=["b"])
    assert queue.call("ListQueueTags") == {}


@pytest.mark.parametrize(
    "tags",
    [
        {"empty": ""},
        {"k" * 128: "v" * 256},
        {"é" * 128: "ü" * 256},
        {"a 1_.:/=+-@": "b 2_.:/=+-@"},
        numbered_tags(50),
    ],
)
def test_legal_tags(queue, tags):
    queue.call("TagQueue", Tags=tags)
    assert queue.tags() == tags


@pytest.mark.parametrize(
    "tags",
    [
        {"": "v"},
        {"k" * 129: "v"},
        {"k": "v" * 257},
        {"k!": "v"},
        {"k": "v#"},
        {"aws:k": "v"},
        numbered_tags(51),
    ],
)
def test_an_illegal_tag_stops_a_create_and_a_change(sqs, queue, tags):
    tags = {"fine": "tag"} | tags
    queue.refuses(errors.INVALID_VALUE, "TagQueue", Tags=tags)
    sqs.refuses_to_create(errors.INVALID_VALUE, unique_name(), tags=tags)


def test_the_limit_counts_the_tags_already_there(queue):
    queue.call("TagQueue", Tags=numbered_tags(50))
    queue.refuses(errors.INVALID_VALUE, "TagQueue", Tags={"one": "more"})
    queue.call("TagQueue", Tags={"key0": "overwritten"})
    assert queue.tags()["key0"] == "overwritten"
