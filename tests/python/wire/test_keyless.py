"""A node without a key trusts local programs, but not web pages in a local browser."""

import pytest

import nodes
from wire.transport import Signer


@pytest.fixture(scope="module")
def node():
    with nodes.cluster(1, with_key=False) as (lone,):
        yield lone


def send_with(queue, headers):
    port = queue.client.node.port
    headers = {name: value.format(port=port) for name, value in headers.items()}
    request = queue.request("SendMessage", MessageBody="hello").with_headers(headers)
    return queue.client.send(request)


@pytest.mark.parametrize("signer", [Signer("any", "thing"), None], ids=["any key", "unsigned"])
def test_any_local_program_is_served(sqs, signer):
    queue = sqs.signed_by(signer).create()
    queue.send()
    assert queue.receive_one()["Body"] == "hello"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "localhost:{port}"},
        {"Host": "localhost"},
        {"Host": "127.0.0.1:{port}"},
        {"Host": "[::1]:{port}"},
        {"Host": "localhost:{port}", "Origin": "http://localhost:{port}"},
        {"Sec-Fetch-Site": "same-origin"},
        {"Sec-Fetch-Site": "none"},
    ],
)
def test_local_hosts_and_the_nodes_own_pages_are_served(queue, headers):
    assert send_with(queue, headers).status == 200
    assert queue.counts() == (1, 0, 0)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example:{port}"},
        {"Host": "localhost.rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "192.0.2.1:{port}"},
        {"Origin": "https://site.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_a_foreign_host_or_a_cross_site_request_is_refused(queue, headers):
    with queue.unchanged():
        response = send_with(queue, headers)
    assert response.status == 403
    assert "Access-Control-Allow-Origin" not in response.headers
