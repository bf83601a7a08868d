"""The Query protocol, translated to and from the shapes of the JSON one.

Reading a reply also checks the rules that hold for every reply.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from wire.errors import Error
from wire.transport import Request, Response

CONTENT_TYPE = "application/x-www-form-urlencoded"
NAMESPACE = "http://queue.amazonaws.com/doc/2012-11-05/"

_REQUEST_LISTS = {
    "TagKeys": "TagKey",
    "AttributeNames": "AttributeName",
    "MessageAttributeNames": "MessageAttributeName",
    "MessageSystemAttributeNames": "MessageSystemAttributeName",
    "AWSAccountIds": "AWSAccountId",
    "Actions": "ActionName",
}
# A map's JSON member, then the Query names of one entry and of its key.
_MAPS = {
    "Attributes": ("Attribute", "Name"),
    "MessageAttributes": ("MessageAttribute", "Name"),
    "MessageSystemAttributes": ("MessageSystemAttribute", "Name"),
    "tags": ("Tag", "Key"),
    "Tags": ("Tag", "Key"),
}
_REPLY_MAPS = {entry: (member, key) for member, (entry, key) in _MAPS.items()}
_REPLY_NUMBERS = {
    "ApproximateNumberOfMessagesMoved",
    "ApproximateNumberOfMessagesToMove",
    "MaxNumberOfMessagesPerSecond",
    "StartedTimestamp",
}


def form(pairs: dict[str, Any]) -> str:
    """A lone surrogate goes out as the invalid UTF-8 that it stands for."""
    return urlencode(pairs, errors="surrogatepass")


def encode(action: str, parameters: dict[str, Any]) -> Request:
    pairs = {"Action": action, "Version": "2012-11-05", **dict(_flatten(action, parameters))}
    return Request(headers={"Content-Type": CONTENT_TYPE}, body=form(pairs).encode())


def result(action: str, response: Response) -> dict[str, Any] | None:
    *results, metadata = _document(response, f"{action}Response")
    assert metadata.tag == "ResponseMetadata"
    assert metadata.findtext("RequestId") == response.headers["x-amzn-RequestId"]
    if not results:
        return None
    assert [element.tag for element in results] == [f"{action}Result"]
    return _members(action, results[0])


def error_text(response: Response, expected: Error) -> str:
    root = _document(response, "ErrorResponse")
    assert root.findtext("RequestId") == response.headers["x-amzn-RequestId"]
    assert [element.tag for element in root[0]] == ["Type", "Code", "Message", "Detail"]
    assert (root.findtext("Error/Type"), root.findtext("Error/Code")) == ("Sender", expected.code)
    return root.findtext("Error/Message", "")


def _flatten(action: str, value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict):
        yield prefix.removesuffix("."), value
        return
    lists = _REQUEST_LISTS | {"Entries": f"{action}RequestEntry"}
    for name, member in value.items():
        if member == []:
            yield prefix + name, ""
        elif name in _MAPS:
            entry, key = _MAPS[name]
            for index, (left, right) in enumerate(member.items(), 1):
                yield from _flatten(
                    action, {key: left, "Value": right}, f"{prefix}{entry}.{index}."
                )
        elif isinstance(member, list):
            entry = lists.get(name) or name
            for index, item in enumerate(member, 1):
                yield from _flatten(action, item, f"{prefix}{entry}.{index}.")
        else:
            yield from _flatten(action, member, f"{prefix}{name}.")


def _document(response: Response, name: str) -> Element:
    assert response.headers["Content-Type"] == "text/xml"
    assert response.body.startswith(f'<?xml version="1.0"?><{name} xmlns="{NAMESPACE}">'.encode())
    root = ElementTree.fromstring(response.body)
    for element in root.iter():
        element.tag = element.tag.removeprefix(f"{{{NAMESPACE}}}")
        assert element.tail is None, "there is no whitespace between elements"
    return root


def _members(action: str, parent: Element) -> dict[str, Any]:
    lists = {
        "ListQueues": {"QueueUrl": "QueueUrls"},
        "ListDeadLetterSourceQueues": {"QueueUrl": "queueUrls"},
        "ListMessageMoveTasks": {"ListMessageMoveTasksResultEntry": "Results"},
        "ReceiveMessage": {"Message": "Messages"},
    }.get(action, {f"{action}ResultEntry": "Successful", "BatchResultErrorEntry": "Failed"})
    members: dict[str, Any] = {"queueUrls": []} if action == "ListDeadLetterSourceQueues" else {}
    for child in parent:
        value: Any = _members(action, child) if len(child) else child.text or ""
        if child.tag in _REPLY_MAPS:
            member, key = _REPLY_MAPS[child.tag]
            members.setdefault(member, {})[value[key]] = value["Value"]
        elif child.tag in lists:
            members.setdefault(lists[child.tag], []).append(value)
        elif child.tag in _REPLY_NUMBERS:
            members[child.tag] = int(value)
        elif child.tag == "SenderFault":
            members[child.tag] = {"true": True, "false": False}[value]
        else:
            assert child.tag not in members
            members[child.tag] = value
    return members
