"""Nodes that serve HTTPS, with a certificate from an authority that is made on the spot."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import nodes


def _certify(directory, name, *extensions, issuer=()):
    command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}", *issuer]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    for extension in extensions:
        command += ["-addext", extension]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)


def make_certificate(directory):
    """Writes tls.crt and tls.key for the nodes' host, and gives the file for AWS_CA_BUNDLE."""
    _certify(directory, "authority", "keyUsage=critical,keyCertSign")
    _certify(
        directory,
        "tls",
        f"subjectAltName=IP:{nodes.HOST}",
        "basicConstraints=critical,CA:FALSE",
        issuer=["-CA", "authority.crt", "-CAkey", "authority.key"],
    )
    return str(directory / "authority.crt")


@contextmanager
def https_cluster(size):
    """Gives the nodes, whose URLs start with https, and the file for AWS_CA_BUNDLE."""
    with tempfile.TemporaryDirectory(prefix="ferryq-test-") as name:
        authority = make_certificate(Path(name))
        settings = {
            "FERRYQ_TLS_CERT_FILE": f"{name}/tls.crt",
            "FERRYQ_TLS_KEY_FILE": f"{name}/tls.key",
        }
        with nodes.cluster(size, more_settings=settings) as started:
            for node in started:
                node.url = f"https://{node.address}"
            yield started, authority
