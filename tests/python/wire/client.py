"""A client that speaks either protocol, and gives replies the shapes of the JSON one."""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

from nodes import ACCOUNT, Node
from wire.errors import NO_SUCH_QUEUE, Error
from wire.transport import Request, Response, Signer, exchange

MIB = 1024 * 1024
COUNTS = [f"ApproximateNumberOfMessages{state}" for state in ("", "NotVisible", "Delayed")]
PARTITIONS = "ferryq:partitions"

# Nothing shows a client that its poll has been parked or dropped, so tests allow this for it.
SETTLE_SECONDS = 0.3


def unique_name() -> str:
    return f"q{uuid.uuid4().hex}"


def arn(name: str) -> str:
    return f"arn:aws:sqs:us-east-1:{ACCOUNT}:{name}"


def redrive_policy(target_arn: object, max_receives: object = 1) -> str:
    return json.dumps({"maxReceiveCount": max_receives, "deadLetterTargetArn": target_arn})


def numbered(count: int, prefix: str = "") -> list[str]:
    return [f"{prefix}{number:03}" for number in range(count)]


def entries(members: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Entries of a batch, with their positions as ids."""
    return [{"Id": str(index), **entry} for index, entry in enumerate(members)]


def string(value: str, data_type: str = "String") -> dict[str, str]:
    return {"DataType": data_type, "StringValue": value}


def bodies(messages: list[dict[str, Any]]) -> list[str]:
    return [message["Body"] for message in messages]


def succeeded(reply):
    return [entry["Id"] for entry in reply.get("Successful", [])]


def assert_failed(reply, expected):
    assert [entry["Id"] for entry in reply["Failed"]] == list(expected)
    for entry, error in zip(reply["Failed"], expected.values(), strict=True):
        assert (entry["Code"], entry["SenderFault"]) == (error.code, True)
        error.check_text(entry["Message"])


def answer(poll):
    """The result of a 20-second poll that was woken, as opposed to one that ran out."""
    return poll.result(timeout=10)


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

    def create(
        self, name: str | None = None, tags: dict[str, str] | None = None, **attributes: str
    ) -> "Queue":
        name = name or unique_name()
        parameters = {"Attributes": attributes} if attributes else {}
        parameters |= {"tags": tags} if tags else {}
        return Queue(self, name, self.call("CreateQueue", QueueName=name, **parameters)["QueueUrl"])

    def create_fifo(self, tags: dict[str, str] | None = None, **attributes: str) -> "Queue":
        """It deduplicates by content, unless told otherwise."""
        attributes = {"FifoQueue": "true", "ContentBasedDeduplication": "true"} | attributes
        return self.create(f"{unique_name()}.fifo", tags, **attributes)

    def refuses_to_create(self, expected: Error, name: str, **parameters: Any) -> None:
        self.refuses(expected, "CreateQueue", QueueName=name, **parameters)
        self.refuses(NO_SUCH_QUEUE, "GetQueueUrl", QueueName=name)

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

    @property
    def arn(self) -> str:
        return arn(self.name)

    @property
    def is_fifo(self) -> bool:
        return self.name.endswith(".fifo")

    def through(self, node: Node) -> "Queue":
        return replace(self, client=replace(self.client, node=node))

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
        """A FIFO message is in the group named by its first letter, unless it is given one."""
        return self.call("SendMessage", **self._message(body) | parameters)

    def send_all(self, texts: list[str], **members: Any) -> list[dict[str, Any]]:
        """Like `send`, in full batches."""
        sent = []
        for start in range(0, len(texts), 10):
            batch = entries(self._message(text) | members for text in texts[start : start + 10])
            sent += self.call("SendMessageBatch", Entries=batch)["Successful"]
        assert len(sent) == len(texts)
        return sent

    def _message(self, body: str) -> dict[str, str]:
        return {"MessageBody": body} | ({"MessageGroupId": body[0]} if self.is_fifo else {})

    def receive(self, **parameters: Any) -> list[dict[str, Any]]:
        parameters.setdefault("MaxNumberOfMessages", 10)
        return self.call("ReceiveMessage", **parameters).get("Messages", [])

    def receive_one(self, **parameters: Any) -> dict[str, Any]:
        (message,) = self.receive(**parameters)
        return message

    def take_all(self) -> list[dict[str, Any]]:
        """Receives, with every attribute, until nothing is visible."""
        taken = []
        everything = {"AttributeNames": ["All"], "MessageAttributeNames": ["All"]}
        while messages := self.receive(**everything):
            taken += messages
        return taken

    def drain(self) -> list[dict[str, Any]]:
        """Like `take_all`, but deletes too, so that no FIFO group stays locked."""
        drained = []
        while messages := self.take_all():
            self.delete(*messages)
            drained += messages
        return drained

    def delete(self, *messages: dict[str, Any]) -> None:
        self._act_on("DeleteMessageBatch", messages)

    def hide(self, seconds: int, *messages: dict[str, Any]) -> None:
        self._act_on("ChangeMessageVisibilityBatch", messages, VisibilityTimeout=seconds)

    def _act_on(self, action: str, messages: tuple[dict[str, Any], ...], **members: Any) -> None:
        handles = [{"ReceiptHandle": message["ReceiptHandle"], **members} for message in messages]
        for start in range(0, len(handles), 10):
            batch = entries(handles[start : start + 10])
            assert succeeded(self.call(action, Entries=batch)) == [it["Id"] for it in batch]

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
