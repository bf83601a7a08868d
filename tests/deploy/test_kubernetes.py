"""The manifests meet their schemas, and the pods' settings work. No Kubernetes is run."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import yaml

import nodes
from access.https import make_certificate
from commands import Ferryq

FILES = sorted((Path(__file__).parents[2] / "deploy/kubernetes").iterdir())
OBJECTS = {
    (found["kind"], found["metadata"]["name"]): found
    for file in FILES
    for found in yaml.safe_load_all(file.read_text())
}
STATEFUL_SET = OBJECTS["StatefulSet", "ferryq"]["spec"]
CONTAINER = STATEFUL_SET["template"]["spec"]["containers"][0]
PORTS = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}


@pytest.mark.parametrize("version", ["1.35", "1.37"])
def test_the_manifests_meet_the_schemas(version):
    program = Path(sys.executable).with_name("kubernetes-validate")
    command = [program, "--strict", "--kubernetes-version", version, *FILES]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    # An unknown kind is only a warning.
    assert done.stdout.count("passed for resource") == len(OBJECTS), done.stdout


def test_the_services_and_the_budget_find_the_pods():
    labels = STATEFUL_SET["template"]["metadata"]["labels"]
    assert OBJECTS["PodDisruptionBudget", "ferryq"]["spec"]["selector"]["matchLabels"] == labels
    for name in ["ferryq", STATEFUL_SET["serviceName"]]:
        service = OBJECTS["Service", name]["spec"]
        assert service["selector"] == labels
        assert [PORTS[port["targetPort"]] for port in service["ports"]] == [
            port["port"] for port in service["ports"]
        ]


def test_pods_find_each_other_before_any_is_ready():
    assert STATEFUL_SET["podManagementPolicy"] == "Parallel"
    assert OBJECTS["Service", STATEFUL_SET["serviceName"]]["spec"]["publishNotReadyAddresses"]


class Pods:
    """Processes with the container's variables, in which names lead to loopback."""

    def __init__(self, directory, cleanup):
        self.nodes = [nodes.Node(directory) for _ in range(4)]
        self._directory = directory
        self._cleanup = cleanup
        self._trust = {"AWS_CA_BUNDLE": make_certificate(directory)}
        generated = subprocess.check_output([nodes.BINARY, "keygen"], text=True).splitlines()
        generated.append("FERRYQ_METRICS_TOKEN=the-token-of-the-test-metrics")
        self._secrets = dict(line.split("=", 1) for line in generated)
        for name, value in self._secrets.items():
            (directory / name).write_text(value)

    def start(self, ordinal, zone):
        fields = {
            "metadata.name": f"ferryq-{ordinal}",
            "metadata.labels['topology.kubernetes.io/zone']": zone,
        }
        settings = {}
        for variable in CONTAINER["env"]:
            value = variable.get("value") or fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]
            for name, earlier in settings.items():
                value = value.replace(f"$({name})", earlier)
            settings[variable["name"]] = value
        node = self.nodes[ordinal]
        node.spawn({name: self._on_this_machine(value) for name, value in settings.items()})
        self._cleanup.callback(nodes.running.remove, node)
        self._cleanup.callback(node.kill)

    def _on_this_machine(self, value):
        for ordinal, node in enumerate(self.nodes):
            name = f"ferryq-{ordinal}.{STATEFUL_SET['serviceName']}:{PORTS['peers']}"
            value = value.replace(name, node.peer_address)
        return re.sub("^/(secrets|tls)/", f"{self._directory}/", value)

    def passes(self, ordinal, probe):
        try:
            with closing(self.nodes[ordinal].connect()) as connection:
                connection.request("GET", CONTAINER[probe]["httpGet"]["path"])
                return connection.getresponse().status == 200
        except ConnectionError:
            return False

    def wait_until_ready(self, *ordinals):
        for ordinal in ordinals:
            nodes.eventually(f"pod {ordinal} is ready", self.nodes[ordinal].is_ready)
            assert self.passes(ordinal, "readinessProbe")

    def ferryq(self, *arguments):
        key = {
            f"AWS_{part}": self._secrets[f"FERRYQ_{part}"]
            for part in ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY"]
        }
        return Ferryq(f"https://{self.nodes[0].address}", key | self._trust).run(*arguments)

    def zones(self):
        """Each member's zone, by its address."""
        done = self.ferryq("cluster", "status", "--json")
        return {node["Address"]: node["Zone"] for node in json.loads(done.stdout)["Nodes"]}


def test_three_pods_found_a_cluster_and_a_fourth_joins_and_leaves(tmp_path):
    # Before version 1.35, the zone is empty.
    zones = ["a", "b", "c", ""]
    with ExitStack() as cleanup:
        pods = Pods(tmp_path, cleanup)
        pods.start(0, zones[0])
        nodes.eventually("the first pod has started", lambda: pods.passes(0, "startupProbe"))
        assert pods.passes(0, "livenessProbe")
        assert not pods.passes(0, "readinessProbe")

        pods.start(1, zones[1])
        pods.start(2, zones[2])
        pods.wait_until_ready(0, 1, 2)
        pods.start(3, zones[3])
        pods.wait_until_ready(3)

        addresses = [node.peer_address for node in pods.nodes]
        members = dict(zip(addresses, zones, strict=True))
        nodes.eventually("all are members, in their zones", lambda: pods.zones() == members)

        removal = pods.ferryq("cluster", "remove", addresses[3])
        assert removal.returncode == 0, removal.stderr
        assert pods.zones().keys() == set(addresses[:3])
        events = [json.loads(line) for line in pods.nodes[0].log().splitlines()]
        assert {event["level"] for event in events} >= {"INFO"}
