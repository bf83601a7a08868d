"""The unit is checked by systemd's own tools. No test runs it."""

import subprocess
from pathlib import Path

import pytest

import nodes
from access.https import make_certificate

SYSTEMD = Path(__file__).parents[2] / "deploy/systemd"


def run(*command, env=None):
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, check=False)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def unit(tmp_path):
    """A copy that names the binary under test, since systemd wants the program to exist."""
    text = (SYSTEMD / "ferryq.service").read_text()
    copy = tmp_path / "ferryq.service"
    copy.write_text(text.replace("/usr/local/bin/ferryq", str(Path(nodes.BINARY).resolve())))
    return copy


def test_systemd_finds_no_fault(unit):
    # A misspelt setting is only a warning, so the output counts too.
    assert run("systemd-analyze", "verify", "--recursive-errors=no", unit) == (0, "")


def test_systemd_rates_the_exposure_at_2_of_10_or_less(unit):
    status, report = run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    assert status == 0, report


def test_the_server_accepts_the_config_file_with_generated_secrets(tmp_path):
    _, generated = run(nodes.BINARY, "keygen")
    secrets = dict(line.split("=", 1) for line in generated.splitlines())
    make_certificate(tmp_path)
    config = tmp_path / "ferryq.toml"
    config.write_text((SYSTEMD / config.name).read_text().replace("/etc/ferryq", str(tmp_path)))
    status, report = run(nodes.BINARY, "config", "check", "--config", config, env=secrets)
    assert status == 0, report
