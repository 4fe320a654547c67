"""A warehouse with no adapter is measured as far as plain SQL goes, and refuses the rest."""

from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from lineage_sentinel.model.measurements import ProfileTask, TrustedTask
from tests.support.warehouses import MARCH_2


class Acme(SQLiteDialect_pysqlite):
    name = "acme"
    supports_statement_cache = True


@pytest.fixture
def acme(sqlite, monkeypatch):
    monkeypatch.setitem(sa.dialects.registry.impls, "acme", lambda: Acme)
    sqlite.sql("alter table payments add paid_at timestamp")
    url = sqlite.url.replace("sqlite", "acme", 1)
    sqlite.configure(url, writer=url)
    return sqlite


def test_a_window_is_profiled(acme):
    measurement = acme.profile(window=MARCH_2, nulls=["email"])
    assert (measurement.rows, measurement.columns["email"].nulls) == (4, 2)


@pytest.mark.parametrize(
    ("column", "zone", "task"),
    [
        ("paid_at", "Asia/Kolkata", "find a timestamp's day in Asia/Kolkata"),
        ("paid_at", "UTC", "find the days that a write changed"),
        ("paid_on", "Asia/Kolkata", "find the days that a write changed"),
    ],
)
def test_a_search_for_changed_days_is_refused(acme, column, zone, task):
    request = acme.ask(profile=ProfileTask(), partition_by=column, partitions={}, timezone=zone)
    [measurement] = acme.measurer.measure(request)
    assert measurement.error == f"acme has no adapter that can {task}: give the job a `window`"
    assert (measurement.rows, measurement.partitions) == (None, None)


def test_a_trusted_view_is_refused(acme):
    task = TrustedTask(action="publish", view="trusted.payments", as_of=datetime.now(UTC))
    [measurement] = acme.measurer.measure(acme.ask(trusted=task))
    assert measurement.error.endswith("not on acme")


def test_a_catalog_is_never_dropped(acme):
    def measure():
        [measurement] = acme.measurer.measure(acme.ask("prod.main.payments", profile=ProfileTask()))
        return measurement

    assert "is in database prod, but this connection leads to another" in measure().error
    url = acme.url.replace("sqlite", "acme", 1)
    acme.configure(url, databases={"PROD": url})
    assert measure().rows == 6
