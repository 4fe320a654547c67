"""What a user of 0.1.0 has at hand: its example project, and a backfill that it left half done.

`first_release/example` is that release's own. `halted_backfill.sql` is the store that it wrote for
a `Shop` with two bad days, whose `backfill apply` halted when the job of `daily` failed. It ran
as process 1 of `host`, and the project's folder was left out of the failure's text.
`dated_names.sql` is a store that it wrote under `DATED_RULES`.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support.on_call import keys
from tests.support.shop import PARENTS, Shop
from tests.support.world import World, at, project

KEPT = Path(__file__).parent / "first_release"
DATED_RULES = project(
    {"name": "events_*", "null_rate": {"columns": {"email": "0%"}}},
    {"name": "fresh_*", "freshness": {"max_age": "26h"}},
    reads=["*"],
)


def restore(dump, folder):
    with closing(sqlite3.connect(folder / "sentinel.db")) as store:
        store.executescript((KEPT / dump).read_text("utf-8"))


def test_its_example_project_loads_and_passes_its_alert_tests(tmp_path):
    shop = Shop(tmp_path)
    with closing(shop.database):
        shutil.copytree(KEPT / "example", tmp_path, dirs_exist_ok=True)
        validated = shop.ask("validate")
        assert (validated["problems"], validated["warnings"]) == ([], [])
        status, said = shop.cli("test")
        assert status == 0, said
        assert "wrong revenue is a ticket for finance" in said


def test_its_halted_backfill_resumes_and_redoes_no_finished_run(tmp_path):
    restore("halted_backfill.sql", tmp_path)
    shop = Shop(tmp_path)
    with closing(shop.database):
        shop.save()
        for table in ("raw", *PARENTS):
            shop.sql(f"create table {table} (day text, id integer, email text)")
            for number in range(3):
                shop.fill(table, number, is_bad=number < 2 and table in ("daily", "report"))
        assert shop.ask("backfill", "status", "INC-1")["state"] == "halted"

        assert shop.apply()["state"] == "done"

        assert shop.ran == ["daily", "daily", "report", "report"]
        assert not shop.bad_tables
        assert shop.statuses == {"orders": "resolved"}
        assert shop.paged == ["orders"]


def test_what_it_kept_under_one_days_table_is_carried_on_under_the_name_of_all(tmp_path):
    """It paged for `events_20260302` and `events_20260303`, and awaits the next of `fresh_*`."""
    restore("dated_names.sql", tmp_path)
    w = World(tmp_path, DATED_RULES, url=f"sqlite:///{tmp_path}/sentinel.db", start=at(2, "03:00"))
    with closing(w.database):
        assert w.told() == []
        assert [w.is_open("events_{date}", number) for number in range(3)] == [False, False, True]

        for table in ("events_20260302", "events_20260303"):
            w.run(table, job="load", rows=1000, nulls={"email": 0})
        w.wait(minutes=3)
        assert [one["status"] for one in w.incidents] == ["resolved", "resolved"]
        assert sorted(key.split("/", 2)[2] for key in keys(w, "resolve")) == [
            "INC-1.1/P1",
            "INC-2.1/P1",
        ]
        assert w.is_open("events_{date}")

        w.wait(hours=26)
        assert w.paged == ["fresh_{date}"]
