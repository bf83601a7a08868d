import gc
import os

import pytest

pytest.register_assert_rewrite("everyday", "nodes", "operations", "wire")

import nodes

# By default, walking boto3's models again and again takes a quarter of Python's time.
gc.set_threshold(50_000)


def pytest_configure():
    """Keeps the caller's AWS account, profile and endpoints away from every client."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Adds the end of each node's log to the report of a failure."""
    report = yield
    if report.failed:
        for node in nodes.running:
            tail = "\n".join(node.log().splitlines()[-30:])
            report.sections.append((f"log of {node.address}", tail))
    return report
