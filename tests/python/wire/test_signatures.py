"""Signature Version 4, and callers without one."""

import hashlib
import json
import re
from dataclasses import replace

import pytest

from wire import errors, query_protocol
from wire.client import Client, bodies, unique_name
from wire.transport import Request, Signer, exchange

MISMATCH = errors.BAD_SIGNATURE.saying(
    "The request signature we calculated does not match the signature you provided...."
)


@pytest.fixture
def send(queue):
    return queue.request("SendMessage", MessageBody="hello")


@pytest.mark.parametrize(
    "signer",
    [Signer(region="example"), Signer(minutes_ahead=14), Signer(minutes_ahead=-14)],
    ids=["any region", "fast clock", "slow clock"],
)
def test_accepted_signers(sqs, queue, send, signer):
    sqs.result("SendMessage", sqs.signed_by(signer).send(send))
    assert queue.counts() == (1, 0, 0)


@pytest.mark.parametrize(
    ("signer", "error"),
    [
        (None, errors.UNSIGNED),
        (Signer(secret="wrong"), MISMATCH),
        (
            Signer(key_id="UNKNOWN"),
            errors.UNKNOWN_KEY.saying("The security token included in the request is invalid..."),
        ),
        (Signer(service="sns"), errors.BAD_SIGNATURE),
        (Signer(minutes_ahead=16), errors.BAD_SIGNATURE),
        (Signer(minutes_ahead=-16), errors.BAD_SIGNATURE.saying("Signature expired: ...")),
    ],
    ids=["unsigned", "wrong secret", "unknown key", "wrong scope", "future", "stale"],
)
def test_refused_signers_change_and_learn_nothing(sqs, queue, send, signer, error):
    stranger = sqs.signed_by(signer)
    queue.send()
    for request in [send, queue.request("ReceiveMessage"), queue.request("DeleteQueue")]:
        queue.refuses_exactly(error, stranger.sign(request))

    name = unique_name()
    stranger.refuses(error, "CreateQueue", QueueName=name)
    stranger.refuses(error, "ListQueues")
    stranger.refuses(error, "ReceiveMessage", QueueUrl=name)
    sqs.refuses(errors.NO_SUCH_QUEUE, "GetQueueUrl", QueueName=name)


def test_a_stale_signature_is_told_the_times(sqs, send):
    response = sqs.signed_by(Signer(minutes_ahead=-16)).send(send)
    time = r"\d{8}T\d{6}Z"
    pattern = rf"Signature expired: {time} is now earlier than {time} \({time} - 15 min\.\)"
    pattern += " Check the clocks .*"
    assert re.fullmatch(pattern, sqs.protocol.error_text(response, errors.BAD_SIGNATURE))


def test_the_signature_is_checked_before_the_body_is_parsed(sqs, queue, send):
    request = replace(send, body=send.body[:-3] + b"%\xff")
    queue.refuses_exactly(MISMATCH, sqs.signed_by(Signer(secret="wrong")).sign(request))


@pytest.mark.parametrize(
    "change",
    [
        lambda request: replace(request, body=request.body.replace(b"hello", b"jello")),
        lambda request: replace(request, target="/?DelaySeconds=5"),
        lambda request: replace(request, target="/000000000000/other"),
        lambda request: request.with_headers({"Host": "other.example"}),
        lambda request: request.with_headers({"X-Note": "changed"}),
    ],
    ids=["body", "query", "path", "host", "header"],
)
def test_a_request_changed_after_signing_is_refused(sqs, queue, send, change):
    queue.refuses_exactly(MISMATCH, change(sqs.sign(send.with_headers({"X-Note": "signed"}))))


def test_the_body_is_hashed_whatever_the_client_claims(sqs, queue, send):
    for claim in [hashlib.sha256(send.body).hexdigest(), "UNSIGNED-PAYLOAD"]:
        signed = sqs.sign(send.with_headers({"X-Amz-Content-SHA256": claim}))
        changed = replace(signed, body=signed.body.replace(b"hello", b"jello"))
        queue.refuses_exactly(MISMATCH, changed)


def test_a_signature_may_be_dated_by_the_date_header(sqs, queue, send):
    signed = sqs.sign(send.with_headers({"Date": "botocore puts the time here"}))
    assert "X-Amz-Date" not in signed.headers
    queue.refuses_exactly(MISMATCH, replace(signed, target="/?DelaySeconds=5"))
    sqs.result("SendMessage", exchange(sqs.node, signed))


def test_whatever_headers_an_sdk_signs_are_verified_as_received(sqs, queue, send):
    headers = {
        "Content-Length": str(len(send.body)),
        "X-Amz-Content-SHA256": hashlib.sha256(send.body).hexdigest(),
        "amz-sdk-request": "attempt=1;   max=3",
    }
    sqs.result("SendMessage", sqs.send(send.with_headers(headers)))
    assert queue.counts() == (1, 0, 0)


@pytest.mark.parametrize(
    "part",
    [r"Credential=\S+ ", r"SignedHeaders=\S+ ", r", Signature=\S+", r"/sqs/aws4_request", " .*"],
)
def test_an_authorization_header_that_lacks_a_part(sqs, queue, send, part):
    signed = sqs.sign(send)
    damaged = {"Authorization": re.sub(part, "", signed.headers["Authorization"])}
    queue.refuses_exactly(errors.INCOMPLETE_SIGNATURE, signed.with_headers(damaged))


@pytest.mark.parametrize(
    ("action", "parameters"),
    [
        ("SendMessage", {"MessageBody": "denied"}),
        ("DeleteQueue", {}),
        ("SetQueueAttributes", {"Attributes": {"Policy": ""}}),
        ("TagQueue", {"Tags": {"a": "b"}}),
    ],
)
def test_no_policy_gives_strangers_management_or_what_it_denies(sqs, queue, action, parameters):
    everyone = {"Principal": "*", "Resource": queue.attributes()["QueueArn"]}
    statements = [
        everyone | {"Effect": "Allow", "Action": "sqs:*"},
        everyone | {"Effect": "Deny", "Action": "sqs:SendMessage"},
    ]
    queue.set(Policy=json.dumps({"Version": "2012-10-17", "Statement": statements}))
    with queue.unchanged():
        assert sqs.signed_by(None).send(queue.request(action, **parameters)).status == 403


class TestPresignedUrls:
    @pytest.fixture
    def sqs(self, node):
        return Client(node, query_protocol)

    @pytest.fixture
    def presign(self, node, queue):
        request = Request("GET", f"{queue.path}?Action=SendMessage&MessageBody=a%20b")
        return lambda seconds, age: Signer(minutes_ahead=-age, presigned_for_seconds=seconds).sign(
            request, node
        )

    @pytest.mark.parametrize(("seconds", "age_minutes"), [(60, 0), (3600, 30), (604_800, 10_000)])
    def test_it_works_until_it_expires(self, sqs, node, queue, presign, seconds, age_minutes):
        sqs.result("SendMessage", exchange(node, presign(seconds, age_minutes)))
        assert bodies(queue.receive()) == ["a b"]

    def test_it_is_refused_once_expired(self, queue, presign):
        queue.refuses_exactly(errors.BAD_SIGNATURE, presign(60, 2))

    def test_it_cannot_last_over_a_week(self, node, queue, presign):
        with queue.unchanged():
            assert exchange(node, presign(604_801, 0)).status in (400, 403)

    @pytest.mark.parametrize(("old", "new"), [("a%20b", "other"), ("Expires=60", "Expires=600")])
    def test_its_parameters_cannot_be_changed(self, queue, presign, old, new):
        request = presign(60, 0)
        queue.refuses_exactly(MISMATCH, replace(request, target=request.target.replace(old, new)))
