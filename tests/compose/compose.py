"""The cluster of docker-compose.yml under a name and ports of its own.

It runs the image that build-image makes, with docker-compose from the PATH.
"""

import json
import os
import socket
import subprocess
from pathlib import Path

import boto3
from botocore.config import Config

NODES = ["node1", "node2", "node3"]
COMPOSE_FILE = Path(__file__).parents[2] / "docker-compose.yml"


def run(*command, env=None):
    done = subprocess.run(
        command, env=env, capture_output=True, text=True, timeout=180, check=False
    )
    assert done.returncode == 0, f"{' '.join(command)} failed:\n{done.stderr}"
    return done.stdout


def free_ports():
    """Ports below the ephemeral range, where no outgoing connection takes a stopped node's."""
    for port in range(19324, 19999):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        yield port


class Cluster:
    def __init__(self):
        self.ports = dict(zip(NODES, free_ports(), strict=False))
        self._env = os.environ | {
            "COMPOSE_FILE": str(COMPOSE_FILE),
            "COMPOSE_PROJECT_NAME": f"ferryq-test-{os.getpid()}",
            "FERRYQ_IMAGE": "ferryq-test/ferryq",
            **{f"{node.upper()}_PORT": str(port) for node, port in self.ports.items()},
        }

    def compose(self, *arguments):
        return run("docker-compose", *arguments, env=self._env)

    def up(self):
        """Starts what is not running, and waits until the health checks pass."""
        self.compose("up", "--no-build", "--wait", "--wait-timeout", "90")

    def container(self, service):
        return self.compose("ps", "--all", "--quiet", service).strip()

    def inspect(self, service):
        return json.loads(run("docker", "inspect", self.container(service)))[0]

    def kill(self, node):
        container = self.container(node)
        run("docker", "kill", container)
        run("docker", "wait", container)

    def read(self, node, path):
        return self.compose("exec", "-T", node, "cat", path)

    def key(self, node):
        """The root key's id and secret, read as docs/docker.md says."""
        lines = self.read(node, "/secrets/aws.env").split()
        variables = dict(line.split("=", 1) for line in lines)
        return variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"]

    def client(self, node, key):
        """A client that never retries, so that every error is seen."""
        return boto3.client(
            "sqs",
            endpoint_url=f"http://127.0.0.1:{self.ports[node]}",
            region_name="us-east-1",
            aws_access_key_id=key[0],
            aws_secret_access_key=key[1],
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )
