"""What clients need from HTTP itself, and requests that are too large or cut short."""

import socket
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from wire.client import MIB, bodies
from wire.transport import Request, Signer, read_response

BODY_LIMIT = 8 * MIB


def padded_send(queue, size):
    """A legal send that an ignored parameter brings to `size` bytes."""
    bare = len(queue.request("SendMessage", MessageBody="hello", Padding="").body)
    request = queue.request("SendMessage", MessageBody="hello", Padding="p" * (size - bare))
    return queue.client.sign(request)


def write_head(connection, request, headers):
    length = {"Content-Length": str(len(request.body))}
    replace(request, body=b"").with_headers(length | headers).write_to(connection)


@pytest.fixture
def connection(node):
    with closing(node.connect()) as opened:
        yield opened


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_health_checks_need_no_signature(connection, path):
    connection.request("GET", path)
    assert connection.getresponse().status == 200


def test_a_connection_is_kept_alive_through_successes_and_errors(sqs, queue, connection):
    connection.connect()
    first_socket = connection.sock
    for body, status in [("first", 200), ("", 400), ("second", 200)]:
        sqs.sign(queue.request("SendMessage", MessageBody=body)).write_to(connection)
        assert read_response(connection).status == status
    assert connection.sock is first_socket


def test_expect_continue_is_answered_before_the_body_is_sent(sqs, queue, connection):
    request = sqs.sign(queue.request("SendMessage", MessageBody="hello"))
    write_head(connection, request, {"Expect": "100-Continue"})
    assert connection.sock.recv(64, socket.MSG_PEEK).startswith(b"HTTP/1.1 100")
    connection.send(request.body)
    sqs.result("SendMessage", read_response(connection))


@pytest.mark.parametrize("chunked", [False, True], ids=["sized", "chunked"])
@pytest.mark.parametrize(("size", "stored"), [(BODY_LIMIT, ["hello"]), (BODY_LIMIT + 1, [])])
def test_a_request_may_have_eight_mib(queue, connection, chunked, size, stored):
    request = padded_send(queue, size)
    # A refusal may come, and the connection close, before the whole body is written.
    with suppress(ConnectionError):
        body = iter([request.body]) if chunked else request.body
        connection.request("POST", "/", body, request.headers)
    assert read_response(connection).status in ([200] if stored else [400, 413])
    assert bodies(queue.receive()) == stored


def test_an_oversized_request_is_refused_without_waiting_for_its_body(queue, connection):
    write_head(connection, padded_send(queue, 1024), {"Content-Length": str(1024 * MIB)})
    assert read_response(connection).status in (400, 413)


def test_a_request_that_is_cut_short_changes_nothing(queue, connection):
    request = padded_send(queue, 1024)
    with queue.unchanged():
        write_head(connection, request, {"Content-Length": "2048"})
        connection.send(request.body)
        connection.sock.shutdown(socket.SHUT_WR)
        assert not connection.sock.recv(64).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("method", ["PUT", "GET", "DELETE"])
def test_a_stray_s3_request_is_told_which_setting_to_change(node, connection, method):
    Signer(service="s3").sign(Request(method, "/bucket/key"), node).write_to(connection)
    response = read_response(connection)
    assert 400 <= response.status < 500
    assert b"AWS_ENDPOINT_URL_S3" in response.body
