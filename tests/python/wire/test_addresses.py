"""Queue URLs, and what every action does with its required parameters."""

from dataclasses import replace

import pytest

from nodes import ACCOUNT
from wire import errors, json_protocol
from wire.client import Client, unique_name

# The required parameters of each action on a queue, besides QueueUrl.
QUEUE_ACTIONS = {
    "DeleteQueue": {},
    "PurgeQueue": {},
    "GetQueueAttributes": {},
    "SetQueueAttributes": {"Attributes": {"DelaySeconds": "1"}},
    "TagQueue": {"Tags": {"a": "b"}},
    "UntagQueue": {"TagKeys": ["a"]},
    "ListQueueTags": {},
    "ListDeadLetterSourceQueues": {},
    "SendMessage": {"MessageBody": "hello"},
    "SendMessageBatch": {"Entries": [{"Id": "a", "MessageBody": "hello"}]},
    "ReceiveMessage": {},
    "DeleteMessage": {"ReceiptHandle": "h"},
    "DeleteMessageBatch": {"Entries": [{"Id": "a", "ReceiptHandle": "h"}]},
    "ChangeMessageVisibility": {"ReceiptHandle": "h", "VisibilityTimeout": 1},
    "ChangeMessageVisibilityBatch": {"Entries": [{"Id": "a", "ReceiptHandle": "h"}]},
    "AddPermission": {"Label": "a", "AWSAccountIds": [ACCOUNT], "Actions": ["SendMessage"]},
    "RemovePermission": {"Label": "a"},
}


def test_url_and_arn_are_made_of_host_account_and_name(node, queue):
    assert queue.url == f"{node.url}/{ACCOUNT}/{queue.name}"
    assert queue.attributes()["QueueArn"] == f"arn:aws:sqs:us-east-1:{ACCOUNT}:{queue.name}"


def test_the_url_uses_the_host_that_the_client_asked_for(sqs, queue):
    request = sqs.protocol.encode("GetQueueUrl", {"QueueName": queue.name})
    response = sqs.send(request.with_headers({"Host": "queues.example:8080"}))
    expected = f"http://queues.example:8080{queue.path}"
    assert sqs.result("GetQueueUrl", response) == {"QueueUrl": expected}


@pytest.mark.parametrize(
    "form",
    [
        "{name}",
        "https://sqs.eu-west-1.example/{account}/{name}",
        "http://another-node.example:1/{account}/{name}",
        "http://proxy.example/a/prefix/{account}/{name}",
    ],
)
def test_a_queue_is_found_by_name_or_by_the_end_of_any_url(sqs, queue, form):
    sqs.call("SendMessage", QueueUrl=form.format(account=ACCOUNT, name=queue.name), MessageBody="a")
    assert queue.counts() == (1, 0, 0)


@pytest.mark.parametrize(
    "form", ["http://host.example", "http://host.example/", "http://host.example/999999999999/{}"]
)
def test_a_url_without_a_path_or_of_another_account_names_no_queue(sqs, queue, form):
    sqs.refuses(errors.NO_SUCH_QUEUE, "ReceiveMessage", QueueUrl=form.format(queue.name))


def test_a_value_that_is_neither_url_nor_name_is_an_invalid_address(sqs):
    error = errors.INVALID_ADDRESS.saying("The address not a url! is not valid for this endpoint.")
    sqs.refuses(error, "ReceiveMessage", QueueUrl="not a url!")


def test_a_request_may_be_posted_to_the_path_of_its_queue(sqs, queue):
    request = replace(queue.request("SendMessage", MessageBody="hello"), target=queue.path)
    sqs.result("SendMessage", sqs.send(request))
    assert queue.counts() == (1, 0, 0)


def test_each_response_has_a_request_id_of_its_own(sqs, queue):
    request = queue.request("ListQueueTags")
    assert len({sqs.send(request).headers["x-amzn-RequestId"] for _ in range(3)}) == 3


def test_both_protocols_and_all_nodes_serve_the_same_queues(cluster, queue):
    queue.send("shared")
    for node in cluster:
        reply = Client(node, json_protocol).call(
            "ReceiveMessage", QueueUrl=queue.url, VisibilityTimeout=0
        )
        assert reply["Messages"][0]["Body"] == "shared"


@pytest.mark.parametrize("action", QUEUE_ACTIONS)
def test_a_missing_queue_is_reported_before_any_bad_value(sqs, node, protocol, action):
    ending = "." if protocol is json_protocol else " for this wsdl version."
    error = errors.NO_SUCH_QUEUE.saying(f"The specified queue does not exist{ending}")
    url = f"{node.url}/{ACCOUNT}/{unique_name()}"
    sqs.refuses(error, action, QueueUrl=url, **QUEUE_ACTIONS[action])


@pytest.mark.parametrize("action", QUEUE_ACTIONS)
def test_queue_url_is_required(sqs, action):
    sqs.refuses(errors.missing("QueueUrl"), action, **QUEUE_ACTIONS[action])


@pytest.mark.parametrize("action", ["CreateQueue", "GetQueueUrl"])
def test_queue_name_is_required(sqs, action):
    sqs.refuses(errors.missing("QueueName"), action)


@pytest.mark.parametrize(
    ("action", "absent"),
    [
        (action, name)
        for action, needs in QUEUE_ACTIONS.items()
        for name in needs
        if name != "Entries"
    ],
)
def test_a_missing_parameter_is_reported_before_a_missing_queue(sqs, action, absent):
    parameters = {name: value for name, value in QUEUE_ACTIONS[action].items() if name != absent}
    # The two protocols have different names for lists and maps.
    is_scalar = isinstance(QUEUE_ACTIONS[action][absent], str | int)
    error = errors.missing(absent) if is_scalar else errors.MISSING_PARAMETER
    sqs.refuses(error, action, QueueUrl=unique_name(), **parameters)


def test_unknown_parameters_are_ignored(queue):
    queue.send(Colour="blue")
    assert queue.counts() == (1, 0, 0)


def test_actions_without_output_return_none(queue):
    handle = queue.handle_in_flight()
    for action in [
        "ChangeMessageVisibility",
        "DeleteMessage",
        "SetQueueAttributes",
        "TagQueue",
        "UntagQueue",
        "AddPermission",
        "RemovePermission",
        "PurgeQueue",
        "DeleteQueue",
    ]:
        parameters = QUEUE_ACTIONS[action]
        if "ReceiptHandle" in parameters:
            parameters = parameters | {"ReceiptHandle": handle}
        assert queue.call(action, **parameters) is None, action


@pytest.mark.parametrize("action", ["ReceiveMessage", "GetQueueAttributes", "ListQueueTags"])
def test_actions_with_nothing_to_report_return_an_empty_result(queue, action):
    assert queue.call(action) == {}
