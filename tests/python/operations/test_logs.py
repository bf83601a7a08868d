"""Logs can be traced to a request, and say nothing while all is well."""

import json
import shutil

import pytest
from botocore.exceptions import ClientError

from access.callers import Caller
from nodes import eventually
from operations.clocks import days_ahead
from operations.fleet import KEYED, SECRET
from queues import client, create, drain, receive, redrive_policy, send


def request_ids(node):
    """Of a change, and of a denial."""
    root = Caller(node)
    created = root.sqs.create_queue(QueueName="jobs")
    with pytest.raises(ClientError) as denied:
        root.new_user().sqs.list_queues()
    return [it["ResponseMetadata"]["RequestId"] for it in (created, denied.value.response)]


def line_with(node, text):
    eventually(f"{text} is logged", lambda: text in node.log())
    (line,) = (line for line in node.log().splitlines() if text in line)
    return line


def lines_of(fleet):
    """Without elections, which a busy machine can bring about."""
    lines = [line for node in fleet.nodes for line in node.log().splitlines()]
    return [line for line in lines if "leading partition" not in line]


def test_a_line_carries_its_requests_id(fleet):
    (node,) = fleet.start(1)
    created, denied = request_ids(node)
    assert " INFO audit: did sqs:CreateQueue " in line_with(node, created)
    assert " WARN audit: denied sqs:ListQueues " in line_with(node, denied)


def test_every_line_is_json_on_request(make_fleet):
    (node,) = make_fleet(KEYED | {"FERRYQ_LOG_FORMAT": "json"}).start(1)
    _, denied = request_ids(node)
    record = json.loads(line_with(node, denied))
    assert (record["request_id"], record["level"]) == (denied, "WARN")
    node.stop()
    for line in node.log().splitlines():
        assert json.loads(line).keys() >= {"timestamp", "level", "message"}


def test_ordinary_traffic_logs_nothing(fleet):
    clients = [client(node) for node in fleet.start(3)]
    dead = create(clients[0], "dead")
    url = create(clients[0], "jobs", RedrivePolicy=redrive_policy(dead))
    eventually("founding is over", lambda: "complete catalog" in "".join(lines_of(fleet)))
    fleet.settle()
    before = lines_of(fleet)
    for sqs in clients:
        send(sqs, url, list("abcde"))
        receive(sqs, url, 2, VisibilityTimeout=0)
        assert len(drain(sqs, url) + drain(sqs, dead)) == 5
        receive(sqs, url, WaitTimeSeconds=1)
        with pytest.raises(sqs.exceptions.QueueDoesNotExist):
            sqs.get_queue_url(QueueName="missing")
        fleet.status()
    assert lines_of(fleet) == before


def test_a_node_says_that_its_clock_is_wrong(make_fleet):
    *_, wrong = make_fleet(SECRET).start(3)
    assert "clock" not in wrong.log()
    wrong.stop()
    wrong.restart(**days_ahead(1))
    eventually("it says so", lambda: "s ahead of the median" in wrong.log())


def test_a_lone_node_that_starts_with_a_wrong_clock_says_so_and_keeps_its_messages(make_fleet):
    (node,) = make_fleet({}).start(1)
    url = create(client(node), "jobs")
    send(client(node), url, ["kept"])
    node.stop()
    assert "clock" not in node.log()
    node.restart(**days_ahead(30))
    assert len(drain(client(node), url)) == 1
    assert "was down for 720 hours" in node.log()


def test_peer_lists_that_differ_are_named(fleet):
    first, second, third = fleet.spawn(3)
    for node in (first, second, third):
        node.kill()
        shutil.rmtree(node.data_dir, ignore_errors=True)
    third.respawn(FERRYQ_PEERS=f"{first.peer_address},{third.peer_address}")
    first.respawn()
    second.respawn()
    complaint = f"the peer at {third.peer_address} lists other peers"
    eventually("it says so", lambda: complaint in first.log())
