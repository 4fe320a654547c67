"""Keeps a store as this version writes it: `python -m tests.release.keep_store`, once a release."""

import json
import sqlite3
import subprocess
import sys
import tempfile
import tomllib
from contextlib import closing, contextmanager
from pathlib import Path

from lineage_sentinel.store.database import sqlite_file
from tests.conftest import POSTGRES, scratch_database
from tests.release.kept import STORES, contents, stored_fields
from tests.release.kept_scenario import RULES, live_through_it
from tests.support.world import World

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"


def sqlite_dump(url):
    with closing(sqlite3.connect(sqlite_file(url))) as connection:
        return list(connection.iterdump())


def postgresql_dump(url):
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", url.replace("+psycopg", "")]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return [line for line in lines if line and not line.startswith(("--", "\\", "SET "))]


def kept_files(scratch, kind, url):
    """The dump of a new store at `url`, and what it holds: the lines of each file, by its name."""
    w = World(scratch, RULES, url=url, live=True)
    with closing(w.database):
        live_through_it(w)
        held = contents(w.database, RULES)
        w.lease.release()  # its holder is named by this machine's boot id
    return {
        f"{kind}.sql": sqlite_dump(url) if kind == "sqlite" else postgresql_dump(url),
        "contents.json": [json.dumps(held, indent=1)],
        "rules.json": [json.dumps(RULES, indent=1)],
        "fields.txt": sorted(stored_fields()),
    }


def write(folder, files):
    folder.mkdir(parents=True)
    for file, lines in files.items():
        (folder / file).write_text("\n".join(lines) + "\n", "utf-8")


def main():
    # Not the installed package's version, which stays the old one until it is installed again.
    folder = STORES / tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]["version"]
    if folder.exists():
        sys.exit(f"{folder} is there already, and a released store is never written again")
    postgres = contextmanager(scratch_database)(POSTGRES, "drop database {} with (force)")
    with tempfile.TemporaryDirectory() as scratch, postgres as postgres_url:
        files = kept_files(Path(scratch), "sqlite", f"sqlite:///{scratch}/store.db")
        files |= kept_files(Path(scratch), "postgresql", postgres_url)
    write(folder, files)


if __name__ == "__main__":
    main()
