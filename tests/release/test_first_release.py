"""What a user of 0.1.0 has at hand: its example project, and a backfill that it left half done.

`first_release/example` is that release's own. `halted_backfill.sql` is the store that it wrote for
a `Shop` with two bad days, whose `backfill apply` halted when the job of `daily` failed. It ran
as process 1 of `host`, and the project's folder was left out of the failure's text.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support.shop import PARENTS, Shop

KEPT = Path(__file__).parent / "first_release"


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
    with closing(sqlite3.connect(tmp_path / "sentinel.db")) as store:
        store.executescript((KEPT / "halted_backfill.sql").read_text("utf-8"))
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
