import zlib
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import nodes
from wire import json_protocol, query_protocol
from wire.client import SETTLE_SECONDS, Client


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


@pytest.fixture
def fifo(sqs):
    return sqs.create_fifo()


@pytest.fixture(params=["standard", "fifo"])
def either(sqs, request):
    """A queue of each type in turn."""
    return sqs.create_fifo() if request.param == "fifo" else sqs.create()


@pytest.fixture
def park():
    """Starts a call in the background, and checks that it waits."""
    with ThreadPoolExecutor() as pool:

        def start(call, *arguments, **parameters):
            poll = pool.submit(call, *arguments, **parameters)
            assert not wait([poll], SETTLE_SECONDS).done, poll.result()
            return poll

        yield start


def pytest_make_parametrize_id(val):
    """Keeps test names readable when a table holds long texts and maps."""
    text = getattr(val, "code", None) or ascii(val).replace("'", "")
    return text if len(text) <= 60 else f"{text[:48]}...{len(text)}"
