"""What every client's suite is given."""

import os

import pytest

import nodes

pytest.register_assert_rewrite("queues", "test_boto3_features")


@pytest.fixture(scope="module")
def cluster():
    with nodes.cluster(3) as started:
        yield started


@pytest.fixture
def environment(tmp_path):
    """For a client program: the test key, and none of the caller's settings or proxies."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "LANG": "C.UTF-8",
        "AWS_ACCESS_KEY_ID": nodes.KEY_ID,
        "AWS_SECRET_ACCESS_KEY": nodes.KEY_SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
