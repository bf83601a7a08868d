"""A client that speaks either protocol, and gives replies the shapes of the JSON one."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

from nodes import Node
from wire.errors import Error
from wire.transport import Request, Response, Signer, exchange

MIB = 1024 * 1024
COUNTS = [f"ApproximateNumberOfMessages{state}" for state in ("", "NotVisible", "Delayed")]


def unique_name() -> str:
    return f"q{uuid.uuid4().hex}"


def string(value: str, data_type: str = "String") -> dict[str, str]:
    return {"DataType": data_type, "StringValue": value}


def bodies(messages: list[dict[str, Any]]) -> list[str]:
    return [message["Body"] for message in messages]


@dataclass(frozen=True)
class Client:
    node: Node
    protocol: ModuleType
    signer: Signer | None = field(default_factory=Signer)

    def sign(self, request: Request) -> Request:
        return self.signer.sign(request, self.node) if self.signer else request

    def send(self, request: Request) -> Response:
        return exchange(self.node, self.sign(request))

    def result(self, action: str, response: Response) -> Any:
        """The output of a success, which is None for an action that has none."""
        assert response.status == 200, response.body
        return self.protocol.result(action, response)

    def check_error(self, response: Response, expected: Error) -> None:
        assert response.status == expected.status, response.body[:500]
        expected.check_text(self.protocol.error_text(response, expected))

    def call(self, action: str, **parameters: Any) -> Any:
        return self.result(action, self.send(self.protocol.encode(action, parameters)))

    def refuses(self, expected: Error, action: str, **parameters: Any) -> None:
        self.check_error(self.send(self.protocol.encode(action, parameters)), expected)

    def create(self, name: str | None = None, **attributes: str) -> "Queue":
        name = name or unique_name()
        parameters = {"Attributes": attributes} if attributes else {}
        return Queue(self, name, self.call("CreateQueue", QueueName=name, **parameters)["QueueUrl"])

    def signed_by(self, signer: Signer | None) -> "Client":
        return replace(self, signer=signer)


@dataclass(frozen=True)
class Queue:
    client: Client
    name: str
    url: str

    @property
    def path(self) -> str:
        return self.url.removeprefix(self.client.node.url)

    def request(self, action: str, **parameters: Any) -> Request:
        return self.client.protocol.encode(action, {"QueueUrl": self.url, **parameters})

    def call(self, action: str, **parameters: Any) -> Any:
        return self.client.call(action, QueueUrl=self.url, **parameters)

    def refuses(self, expected: Error, action: str, **parameters: Any) -> None:
        """Also checks that the refused request changed nothing."""
        self.refuses_exactly(expected, self.client.sign(self.request(action, **parameters)))

    def refuses_exactly(self, expected: Error, request: Request) -> None:
        """Like `refuses`, for a request that goes out as it is."""
        with self.unchanged():
            self.client.check_error(exchange(self.client.node, request), expected)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        before = self.attributes(), self.tags()
        yield
        assert (self.attributes(), self.tags()) == before

    def send(self, body: str = "hello", **parameters: Any) -> dict[str, Any]:
        return self.call("SendMessage", MessageBody=body, **parameters)

    def receive(self, **parameters: Any) -> list[dict[str, Any]]:
        parameters.setdefault("MaxNumberOfMessages", 10)
        return self.call("ReceiveMessage", **parameters).get("Messages", [])

    def receive_one(self, **parameters: Any) -> dict[str, Any]:
        (message,) = self.receive(**parameters)
        return message

    def handle_in_flight(self, **parameters: Any) -> str:
        self.send()
        return self.receive_one(**parameters)["ReceiptHandle"]

    def change_visibility(self, handle: str, seconds: int) -> None:
        self.call("ChangeMessageVisibility", ReceiptHandle=handle, VisibilityTimeout=seconds)

    def attributes(self, *names: str) -> dict[str, str]:
        reply = self.call("GetQueueAttributes", AttributeNames=list(names or ["All"]))
        return reply.get("Attributes", {})

    def set(self, **attributes: str) -> None:
        self.call("SetQueueAttributes", Attributes=attributes)

    def tags(self) -> dict[str, str]:
        return self.call("ListQueueTags").get("Tags", {})

    def counts(self) -> tuple[int, ...]:
        """Visible, in flight, delayed."""
        attributes = self.attributes(*COUNTS)
        return tuple(int(attributes[name]) for name in COUNTS)
