"""HTTP requests that a test can shape freely, signed by botocore."""

import re
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone
from email.message import Message
from http.client import HTTPConnection
from unittest import mock

from botocore.auth import SigV4Auth, SigV4QueryAuth  # type: ignore[import-untyped]
from botocore.awsrequest import AWSRequest  # type: ignore[import-untyped]
from botocore.credentials import Credentials  # type: ignore[import-untyped]

from nodes import KEY_ID, KEY_SECRET, Node

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class Request:
    method: str = "POST"
    target: str = "/"
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""

    def with_headers(self, headers: dict[str, str]) -> "Request":
        return replace(self, headers=self.headers | headers)

    def write_to(self, connection: HTTPConnection) -> None:
        connection.request(self.method, self.target, self.body, self.headers)


@dataclass(frozen=True)
class Response:
    status: int
    headers: Message
    body: bytes


@dataclass(frozen=True)
class Signer:
    key_id: str = KEY_ID
    secret: str = KEY_SECRET
    region: str = "us-east-1"
    service: str = "sqs"
    minutes_ahead: int = 0
    presigned_for_seconds: int | None = None

    def sign(self, request: Request, node: Node) -> Request:
        scope = (Credentials(self.key_id, self.secret), self.service, self.region)
        if self.presigned_for_seconds is None:
            auth = SigV4Auth(*scope)
        else:
            auth = SigV4QueryAuth(*scope, self.presigned_for_seconds)
        url = node.url + request.target
        signed = AWSRequest(request.method, url, request.headers, request.body)
        with self._clock():
            auth.add_auth(signed)
        target = signed.url.removeprefix(node.url)
        return replace(request, target=target, headers=dict(signed.headers))

    def _clock(self) -> AbstractContextManager[object]:
        if not self.minutes_ahead:
            return nullcontext()
        now = datetime.now(timezone.utc) + timedelta(minutes=self.minutes_ahead)
        return mock.patch("botocore.auth.get_current_datetime", return_value=now)


def read_response(connection: HTTPConnection) -> Response:
    response = connection.getresponse()
    assert UUID.fullmatch(response.headers["x-amzn-RequestId"] or "")
    return Response(response.status, response.headers, response.read())


def exchange(node: Node, request: Request) -> Response:
    with closing(node.connect()) as connection:
        request.write_to(connection)
        return read_response(connection)
