"""OpenTofu and the AWS provider, from the conda-forge environment at OPENTOFU_PREFIX."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from queues import arn, client, redrive_policy


@pytest.fixture
def tofu(cluster, environment, tmp_path):
    prefix = Path(os.environ["OPENTOFU_PREFIX"])
    shutil.copy(Path(__file__).with_name("main.tf"), tmp_path)
    # With a mirror as the only source of providers, no registry is asked.
    settings = tmp_path / "tofurc"
    mirror = f"filesystem_mirror {{ path = {json.dumps(str(prefix / 'plugins'))} }}"
    settings.write_text(f"provider_installation {{\n  {mirror}\n}}\n")
    environment |= {
        "CHECKPOINT_DISABLE": "1",
        # Each command starts the provider several times, and garbage collection slows that.
        "GOGC": "400",
        "TF_CLI_CONFIG_FILE": str(settings),
        "TF_INPUT": "0",
        "TF_VAR_endpoint": cluster[0].url,
    }

    def run(*arguments):
        command = [prefix / "bin/tofu", *arguments, "-no-color"]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=900)

    run("init")
    return run


def test_apply_plan_change_and_destroy(cluster, tofu):
    sqs = client(cluster[1])

    def apply(variable):
        tofu("apply", "-auto-approve", f"-var={variable}")
        # This exits with 2 unless the plan is empty.
        tofu("plan", "-detailed-exitcode", f"-var={variable}")

    def describe(name):
        url = sqs.get_queue_url(QueueName=name)["QueueUrl"]
        attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
        policies = {key: json.loads(it) for key, it in attributes.items() if key.endswith("Policy")}
        return attributes | policies | {"Tags": sqs.list_queue_tags(QueueUrl=url).get("Tags")}

    apply("changed=false")
    assert describe("jobs.fifo")["DeduplicationScope"] == "messageGroup"
    for suffix in ("", ".fifo"):
        jobs, dead = describe(f"jobs{suffix}"), describe(f"dead{suffix}")
        assert jobs["VisibilityTimeout"] == "60"
        assert jobs["Tags"] == {"team": "photos", "tier": "1"}
        assert jobs["Policy"]["Statement"][0]["Action"] == "sqs:SendMessage"
        assert dead["RedriveAllowPolicy"]["sourceQueueArns"] == [arn(f"jobs{suffix}")]

    apply("changed=true")
    for suffix in ("", ".fifo"):
        jobs = describe(f"jobs{suffix}")
        assert jobs["VisibilityTimeout"] == "120"
        assert jobs["Tags"] == {"team": "videos"}
        assert jobs["Policy"]["Statement"][0]["Action"] == "sqs:ReceiveMessage"
        assert jobs["RedrivePolicy"] == json.loads(redrive_policy(f"dead{suffix}", max_receives=5))

    tofu("destroy", "-auto-approve", "-var=changed=true")
    assert not sqs.list_queues().get("QueueUrls")
