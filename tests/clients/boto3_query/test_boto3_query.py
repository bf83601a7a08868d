"""The feature tests of the current boto3, run with one that speaks the Query protocol."""

import pytest

from queues import client
from test_boto3_features import *


@pytest.fixture
def presign(sqs):
    """This boto3 makes usable links by itself."""
    return lambda url, body: sqs.generate_presigned_url(
        "send_message", {"QueueUrl": url, "MessageBody": body}, HttpMethod="GET"
    )


def test_this_boto3_speaks_query(cluster):
    reply = client(cluster[0]).list_queues()
    assert "xml" in reply["ResponseMetadata"]["HTTPHeaders"]["content-type"]
