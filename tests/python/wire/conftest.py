import zlib

import pytest

import nodes
from wire import json_protocol, query_protocol
from wire.client import Client


@pytest.fixture(scope="package")
def cluster():
    with nodes.cluster(3) as started:
        yield started


@pytest.fixture
def node(cluster, request):
    """Spreads the tests over the nodes, the same way on every run."""
    return cluster[zlib.crc32(request.node.nodeid.encode()) % len(cluster)]


@pytest.fixture(params=[json_protocol, query_protocol], ids=["json", "query"])
def protocol(request):
    """A module about one protocol overrides this."""
    return request.param


@pytest.fixture
def sqs(node, protocol):
    return Client(node, protocol)


@pytest.fixture(autouse=True)
def _delete_queues(node):
    """Each test starts on a cluster without queues, though names stay barred for a minute."""
    yield
    sqs = Client(node, json_protocol)
    for url in sqs.call("ListQueues").get("QueueUrls", []):
        sqs.call("DeleteQueue", QueueUrl=url)


@pytest.fixture
def queue(sqs):
    return sqs.create()


def pytest_make_parametrize_id(val):
    """Keeps test names readable when a table holds long texts and maps."""
    text = getattr(val, "code", None) or ascii(val).replace("'", "")
    return text if len(text) <= 60 else f"{text[:48]}...{len(text)}"
