"""The next release's store can be kept, and no kept store names the machine that wrote it."""

import getpass
import re
from pathlib import Path

import pytest

from lineage_sentinel.store import tables
from lineage_sentinel.store.packing import pack
from tests.release.keep_store import kept_files
from tests.release.kept import STORES
from tests.release.machine_names import machine_names

RELEASE = Path(__file__).parent
KEPT = sorted([*STORES.glob("*/*"), *RELEASE.glob("first_release/*.sql")])


@pytest.mark.parametrize("file", KEPT, ids=lambda one: f"{one.parent.name}/{one.name}")
def test_a_kept_file_names_no_machine(file):
    found = [what for what, _ in machine_names(file.read_bytes())]
    # 0.1.0 was kept with its lease still held, and a released store is never changed.
    has_lease = file.parent.name == "0.1.0" and file.suffix == ".sql"
    assert found == (["a boot id"] if has_lease else [])


def test_the_next_store_has_a_row_in_every_table_and_names_no_machine(tmp_path, sqlite_url):
    files = kept_files(tmp_path, "sqlite", sqlite_url)
    filled = set(re.findall(r'INSERT INTO "(\w+)"', "\n".join(files["sqlite.sql"])))
    assert filled >= tables.metadata.tables.keys(), "add to tests/release/kept_scenario.py"
    assert not machine_names("\n".join(line for one in files.values() for line in one).encode())


@pytest.mark.parametrize(
    "stored",
    [
        '{"holder":"build-7.example.com 4711"}',
        '{"attempt":"20260302T020000-0a1b2c3d@build-7"}',
        '{"detail":"see /srv/project/output.log"}',
        '{"database":"sqlite:////srv/store.db"}',
        '{"by":"USER"}',
    ],
)
def test_a_machine_is_found_inside_a_compressed_value(stored):
    value = pack(stored.replace("USER", getpass.getuser()).encode()).hex()
    assert machine_names(f"INSERT INTO log VALUES(X'{value}');".encode())
    assert machine_names(f"INSERT INTO log VALUES ('\\x{value}');".encode())
