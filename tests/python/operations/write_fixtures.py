"""Keeps a data directory and a backup of the present version, for later ones to open.

Run it in tests/python, once for each new format: python -m operations.write_fixtures NAME
"""

import argparse
import json
import tarfile
from datetime import datetime, timedelta, timezone
from pathlib import Path
from unittest import mock

from commands import Ferryq
from operations import estate
from operations.clocks import days_ahead
from operations.fleet import SECRET, new_fleet

FIXTURES = Path(__file__).parent / "fixtures"
# A lone node counts its downtime by the wall clock, which would end delays and leases of today.
CENTURY_AHEAD = 36_500


def without_traces(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """RocksDB's own log names the machine that wrote it."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if Path(member.name).name.startswith("LOG") else member


def write(folder: Path) -> None:
    with new_fleet(SECRET | days_ahead(CENTURY_AHEAD)) as fleet:
        (node,) = fleet.start(1)
        then = datetime.now(timezone.utc) + timedelta(days=CENTURY_AHEAD)
        with mock.patch("botocore.auth.get_current_datetime", return_value=then):
            manifest = estate.fill(node)
        folder.mkdir()
        saved = Ferryq(node.url, {}).run("backup", str(folder / "cluster.backup"))
        saved.check_returncode()
        node.stop()
        with tarfile.open(folder / "data.tar.gz", "w:gz") as archive:
            archive.add(node.data_dir, ".", filter=without_traces)
    (folder / "manifest.json").write_text(json.dumps(manifest) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of a new folder in fixtures/, such as format-3")
    write(FIXTURES / parser.parse_args().name)
