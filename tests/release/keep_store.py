"""Keeps a store as this version writes it: `python -m tests.release.keep_store`, once a release."""

import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path

from lineage_sentinel.model import commands
from lineage_sentinel.model.backfills import Scope, Task
from lineage_sentinel.model.log import Rejection
from lineage_sentinel.model.measurements import Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.writes import WriteMode
from lineage_sentinel.store.database import sqlite_file
from tests.conftest import POSTGRES, scratch_database
from tests.release.kept import RULES, STORES, contents, night, stored_fields
from tests.store.aging import aged, deliver, pruned
from tests.support.on_call import silence
from tests.support.world import World, at, day, name

SURVEY = Name("postgres://measured:5432", "survey")


def live_through_it(w):
    """Leaves a row in every table, an incident in each status, and work of every kind undone."""

    def do(command):
        assert w.command(command).done, command

    night(w, 0)
    aged(w, 10)
    pruned(w)
    for number in range(10, 14):
        night(w, number, bad=number == 11)
    deliver(w, memo={"thread": "1772500000.000100"})
    w.test("payments", window=day(0), id=True)  # revises a write that has left the working set
    w.run("fees")
    do(commands.Open("ops", name("fees"), "Überweisung 💶", "customer", Severity.P2))
    do(commands.Resolve("ops", "INC-2", "a misreading"))
    w.wait(hours=1)
    do(commands.AnswerReview("ops", "INC-2", needed_action=False, decision="keep"))
    do(commands.LockBackfill("ops", Scope(incident=1), "host:1", w.now))
    job = Name("etl", "build.payouts")
    task = Task("payouts", job, job, [name("payouts")], WriteMode.PARTITION)
    do(commands.ClaimTask("INC-1", "host:1", task, "attempt-1"))
    do(commands.FinishTask("INC-1", task.key, False, "the disk is full"))
    do(commands.EndBackfill("INC-1", "host:1"))
    w.run(SURVEY, window=day(12))
    w.answer(w.requests[-1], Measurement("warehouse", w.now, rows=40))
    w.run(SURVEY, window=day(13))
    w.run("ledger", window=day(13), rows=1000, nulls={"id": 400})
    w.wait(minutes=3)
    do(commands.Acknowledge("ops", "INC-3"))
    silence(w, "scratch_*", minutes=600)
    w.log.reject([Rejection("batch index 3", "it is not JSON", "{oops")], w.now)
    w.until(at(14, "05:00"))


def sqlite_dump(url):
    with closing(sqlite3.connect(sqlite_file(url))) as connection:
        return list(connection.iterdump())


def postgresql_dump(url):
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", url.replace("+psycopg", "")]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return [line for line in lines if line and not line.startswith(("--", "\\", "SET "))]


def main():
    folder = STORES / version("lineage-sentinel")
    if folder.exists():
        sys.exit(f"{folder} is there already, and a released store is never written again")
    postgres = contextmanager(scratch_database)(POSTGRES, "drop database {} with (force)")
    with tempfile.TemporaryDirectory() as scratch, postgres as postgres_url:
        files = {"fields.txt": sorted(stored_fields())}
        for kind, url, dump in (
            ("sqlite", f"sqlite:///{scratch}/store.db", sqlite_dump),
            ("postgresql", postgres_url, postgresql_dump),
        ):
            w = World(Path(scratch), RULES, url=url, live=True)
            live_through_it(w)
            files["contents.json"] = [json.dumps(contents(w.database), indent=1)]
            w.lease.release()  # its holder is named by this machine's boot id
            w.database.close()
            files[f"{kind}.sql"] = dump(url)
    folder.mkdir(parents=True)
    for file, lines in files.items():
        (folder / file).write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
