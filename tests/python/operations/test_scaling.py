"""A queue whose leader is the bottleneck gains a partition, unless its number is fixed."""

import json
import time
from contextlib import closing
from dataclasses import replace

import pytest

from nodes import eventually
from operations.fleet import KEYED, new_fleet
from operations.traffic import repeating
from queues import client, create, drain, leader_of
from wire import json_protocol
from wire.transport import Signer, read_response

pytestmark = pytest.mark.saturating

CONNECTIONS = 4
# A leader acts after 11 s of pressure.
LONG_ENOUGH_SECONDS = 14


@pytest.fixture(scope="module")
def three():
    with new_fleet(KEYED | {"FERRYQ_THREADS": "1"}) as fleet:
        fleet.start(3)
        yield fleet


def pressing(fleet, url, sent, **more):
    """Escapes make a send dear for the node that parses it, and cheap for its followers."""
    leader = leader_of(fleet.nodes, url.rpartition("/")[2])
    request = json_protocol.encode("SendMessage", {"QueueUrl": url, "MessageBody": "~", **more})
    request = replace(request, body=request.body.replace(b"~", rb"\u0061" * 200_000))
    request = Signer().sign(request, leader)

    def send():
        with closing(leader.connect()) as connection:
            request.write_to(connection)
            response = read_response(connection)
        assert response.status == 200, response.body
        sent.append(json.loads(response.body)["MessageId"])

    return repeating(*[send] * CONNECTIONS)


def test_a_standard_queue_gains_one_and_loses_nothing(three):
    sqs, sent = client(three.nodes[0]), []
    url = create(sqs, "pressed")
    with pressing(three, url, sent):
        eventually("it gains one", lambda: any("added a part" in it.log() for it in three.nodes))
        so_far = len(sent)
        eventually("more is sent", lambda: len(sent) > so_far + 10)
    status = three.settle()
    print(len(sent))
    assert status["Partitions"] == 2
    assert sorted(member["Leaders"] for member in status["Nodes"]) == [0, 1, 1]
    assert sorted(message["MessageId"] for message in drain(sqs, url)) == sorted(sent)
    sqs.delete_queue(QueueUrl=url)


@pytest.mark.parametrize(
    ("name", "tags", "more"),
    [("tagged", {"ferryq:partitions": "1"}, {}), ("ordered.fifo", {}, {"MessageGroupId": "one"})],
    ids=["tagged", "fifo"],
)
def test_a_fixed_number_stays(three, name, tags, more):
    sqs = client(three.nodes[0])
    url = create(sqs, name, tags=tags)
    with pressing(three, url, [], **more):
        time.sleep(LONG_ENOUGH_SECONDS)
    assert three.status()["Partitions"] == 1
    sqs.delete_queue(QueueUrl=url)
