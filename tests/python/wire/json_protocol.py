"""AWS JSON 1.0. Reading a reply also checks the rules that hold for every reply."""

import json
from typing import Any

from wire.errors import MALFORMED, Error
from wire.transport import Request, Response

CONTENT_TYPE = "application/x-amz-json-1.0"


def encode(action: str, parameters: dict[str, Any]) -> Request:
    headers = {"Content-Type": CONTENT_TYPE, "X-Amz-Target": f"AmazonSQS.{action}"}
    return Request(headers=headers, body=json.dumps(parameters).encode())


def result(_action: str, response: Response) -> dict[str, Any] | None:
    assert response.headers["Content-Type"] == CONTENT_TYPE
    if not response.body:
        return None
    return json.loads(response.body, object_hook=_without_empty_members)


def error_text(response: Response, expected: Error) -> str:
    assert response.headers["Content-Type"] == CONTENT_TYPE
    assert response.headers["x-amzn-query-error"] == f"{expected.code};Sender"
    body = json.loads(response.body)
    assert body["__type"] == expected.json_type
    return body["Message" if expected.code == MALFORMED.code else "message"]


def _without_empty_members(members: dict[str, Any]) -> dict[str, Any]:
    empty = {name for name, value in members.items() if value in (None, [], {})}
    assert empty <= {"queueUrls"}, "only a list that the model requires is written when empty"
    return members
