"""Rules of the Query protocol alone, and STS, which speaks it."""

import json
from xml.etree import ElementTree

import pytest

from nodes import ACCOUNT
from wire import errors, query_protocol
from wire.client import bodies, unique_name
from wire.query_protocol import CONTENT_TYPE, form
from wire.transport import Request, Signer

AS_JSON = {"Accept": "application/json"}


@pytest.fixture
def protocol():
    return query_protocol


def post(target, body, content_type=CONTENT_TYPE):
    return Request("POST", target, {"Content-Type": content_type}, body.encode())


@pytest.mark.parametrize(
    ("method", "target", "body"),
    [
        ("GET", "{path}?Action=SendMessage&MessageBody=a%20%C3%A9%2B", ""),
        ("GET", "/?Action=SendMessage&MessageBody=a%20%C3%A9%2B&{url}", ""),
        ("POST", "{path}", "Action=SendMessage&MessageBody=a+%c3%a9%2b"),
        ("POST", "{path}?Action=SendMessage", "MessageBody=a+é%2B"),
        ("POST", "/999999999999/overruled", "Action=SendMessage&MessageBody=a+%C3%A9%2B&{url}"),
    ],
)
def test_parameters_come_from_the_path_the_query_string_and_the_form(
    sqs, queue, method, target, body
):
    places = {"path": queue.path, "url": form({"QueueUrl": queue.url})}
    target, body = target.format(**places), body.format(**places)
    request = post(target, body) if method == "POST" else Request("GET", target)
    sqs.result("SendMessage", sqs.send(request))
    assert bodies(queue.receive()) == ["a é+"]


def test_the_content_type_may_name_a_charset(sqs, queue):
    request = post(queue.path, "Action=SendMessage&MessageBody=a", f"{CONTENT_TYPE}; charset=utf-8")
    sqs.result("SendMessage", sqs.send(request))
    assert queue.counts() == (1, 0, 0)


@pytest.mark.parametrize("action", ["CreateQueue", "ListQueues", "Dance"])
def test_actions_that_a_queue_path_does_not_have(sqs, queue, action):
    name = unique_name()
    response = sqs.send(post(queue.path, f"Action={action}&QueueName={name}"))
    text = f"The action {action} is not valid for this endpoint."
    sqs.check_error(response, errors.UNKNOWN_ACTION.saying(text))
    sqs.refuses(errors.NO_SUCH_QUEUE, "GetQueueUrl", QueueName=name)


def test_get_queue_url_works_on_the_path_of_any_queue(sqs, queue):
    other = sqs.create()
    response = sqs.send(post(queue.path, f"Action=GetQueueUrl&QueueName={other.name}"))
    assert sqs.result("GetQueueUrl", response) == {"QueueUrl": other.url}


@pytest.mark.parametrize("headers", [{}, AS_JSON])
def test_a_queue_path_without_an_action_finds_no_operation(sqs, queue, headers):
    response = sqs.send(Request("GET", queue.path, headers))
    assert (response.status, response.body.strip()) == (404, b"<UnknownOperationException/>")


def test_indexes_are_sorted_as_numbers_and_may_have_gaps(queue):
    entries = {}
    for index in ["10", "2", "9", "40"]:
        entries[f"SendMessageBatchRequestEntry.{index}.Id"] = index
        entries[f"SendMessageBatchRequestEntry.{index}.MessageBody"] = index
    queue.call("SendMessageBatch", **entries)
    assert bodies(queue.receive()) == ["2", "9", "10", "40"]


@pytest.mark.parametrize(
    "name", ["AttributeName", "MessageSystemAttributeName.1", "MessageSystemAttributeNames.1"]
)
def test_other_spellings_of_a_list(queue, name):
    queue.send()
    assert "SentTimestamp" in queue.receive_one(**{name: "All"})["Attributes"]


def test_a_repeated_message_attribute_name_is_refused(queue):
    attributes = {
        f"MessageAttribute.{index}.{member}": value
        for index in (1, 2)
        for member, value in [
            ("Name", "n"),
            ("Value.DataType", "String"),
            ("Value.StringValue", "v"),
        ]
    }
    queue.refuses(errors.INVALID_VALUE, "SendMessage", MessageBody="hello", **attributes)


@pytest.mark.parametrize(
    ("parameters", "codes"),
    [
        ("MessageBody=a%FF", ["InvalidMessageContents"]),
        ("MessageBody=a&DelaySeconds=soon", ["InvalidParameterValue", "MalformedInput"]),
        ("MessageBody=a&DelaySeconds=" + "9" * 30, ["InvalidParameterValue", "MalformedInput"]),
    ],
)
def test_malformed_input(sqs, queue, parameters, codes):
    with queue.unchanged():
        response = sqs.send(post(queue.path, f"Action=SendMessage&{parameters}"))
    assert response.status == 400
    assert ElementTree.fromstring(response.body).findtext("{*}Error/{*}Code") in codes


def test_text_is_escaped_once(sqs, queue):
    queue.send('&<>"\r&quot;')
    response = sqs.send(queue.request("ReceiveMessage"))
    assert b"<Body>&amp;&lt;&gt;&quot;&#xD;&amp;quot;</Body>" in response.body


def test_an_empty_result_is_an_empty_element(sqs, queue):
    assert b"><ReceiveMessageResult/><" in sqs.send(queue.request("ReceiveMessage")).body


def test_an_error_that_echoes_forbidden_characters_is_still_xml(queue):
    error = errors.INVALID_HANDLE.saying('The input receipt handle "</Message>...')
    queue.refuses(error, "DeleteMessage", ReceiptHandle="</Message>\x00\x1b\uffff")


def answer_in_json(sqs, request):
    response = sqs.send(request.with_headers(AS_JSON))
    assert response.headers["Content-Type"] == "application/json"
    return json.loads(response.body), response.headers["x-amzn-RequestId"]


def test_a_result_can_be_asked_for_in_json(sqs, queue):
    request = query_protocol.encode("GetQueueUrl", {"QueueName": queue.name})
    body, request_id = answer_in_json(sqs, request)
    assert body == {
        "GetQueueUrlResponse": {
            "GetQueueUrlResult": {"QueueUrl": queue.url},
            "ResponseMetadata": {"RequestId": request_id},
        }
    }


def test_an_error_can_be_asked_for_in_json(sqs):
    body, request_id = answer_in_json(sqs, query_protocol.encode("GetQueueUrl", {}))
    error = errors.missing("QueueName")
    assert body == {
        "Error": {"Code": error.code, "Message": error.text, "Type": "Sender"},
        "RequestId": request_id,
    }


def test_collections_in_json_are_arrays(sqs, queue):
    queue.send()
    body, _ = answer_in_json(sqs, queue.request("ReceiveMessage"))
    assert bodies(body["ReceiveMessageResponse"]["ReceiveMessageResult"]["messages"]) == ["hello"]

    request = queue.request("GetQueueAttributes", AttributeNames=["DelaySeconds"])
    body, _ = answer_in_json(sqs, request)
    result = body["GetQueueAttributesResponse"]["GetQueueAttributesResult"]
    assert result == {"Attributes": [{"Name": "DelaySeconds", "Value": "0"}]}


def ask_sts(sqs, signer):
    response = sqs.signed_by(signer).send(post("/", "Action=GetCallerIdentity&Version=2011-06-15"))
    return response.status, ElementTree.fromstring(response.body)


def test_sts_names_the_root_of_the_account(sqs):
    status, root = ask_sts(sqs, Signer(service="sts"))
    assert status == 200
    assert root.tag == "{https://sts.amazonaws.com/doc/2011-06-15/}GetCallerIdentityResponse"
    identity = [root.findtext(f".//{{*}}{name}") for name in ("Account", "UserId", "Arn")]
    assert identity == [ACCOUNT, ACCOUNT, f"arn:aws:iam::{ACCOUNT}:root"]


@pytest.mark.parametrize(
    ("signer", "error"),
    [(Signer(service="sts", secret="wrong"), errors.BAD_SIGNATURE), (None, errors.UNSIGNED)],
    ids=["wrong", "unsigned"],
)
def test_sts_tells_strangers_nothing(sqs, signer, error):
    status, root = ask_sts(sqs, signer)
    assert (status, root.findtext("{*}Error/{*}Code")) == (error.status, error.code)
