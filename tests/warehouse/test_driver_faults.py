"""A fault in a driver is not put down to the warehouse, or to a driver that is missing."""

import pytest
import sqlalchemy as sa

from lineage_sentinel.model.measurements import ProfileTask
from lineage_sentinel.warehouse.failures import cause_of


def error_of(shop):
    [measurement] = shop.measurer.measure(shop.ask(profile=ProfileTask()))
    return measurement.error


@pytest.mark.parametrize("code", ["import a_module_that_it_needs", "import sys; sys.no_such_name"])
def test_a_driver_that_is_installed_but_does_not_load(sqlite, tmp_path, monkeypatch, code):
    (tmp_path / "broken_dialect.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sa.dialects.registry.impls, "broken", lambda: __import__("broken_dialect"))
    sqlite.configure("broken://127.0.0.1/shop")
    assert "the driver for broken is installed, but does not load (" in error_of(sqlite)


def test_a_missing_driver_names_its_extra(sqlite, monkeypatch):
    monkeypatch.delitem(sa.dialects.registry.impls, "trino", raising=False)
    monkeypatch.setattr("sqlalchemy.util.compat.importlib_metadata_get", lambda _: [])
    sqlite.configure("trino://127.0.0.1/hive")
    assert error_of(sqlite).endswith("is not installed: install the `trino` extra of this package")


def test_a_driver_that_fails_on_a_query_is_named(sqlite, monkeypatch):
    monkeypatch.setattr("sqlalchemy.dialects.sqlite.base.SQLiteDialect.ischema_names", None)
    assert error_of(sqlite).startswith("a fault in the library sqlalchemy: TypeError: ")


@pytest.mark.parametrize(
    "message",
    [
        "Binder Error: no column x\nLINE 1: select x",
        'TrinoUserError(type=USER_ERROR, name=NONE, message="line 1:8: no column x", query_id=a_1)',
        "400 POST https://bigquery.example/v2/queries?prettyPrint=false: no column x",
        "000904 (42000): SQL compilation error:\nno column x",
    ],
)
def test_a_warehouses_own_words_are_taken_out_of_its_drivers(message):
    assert cause_of(message) == "no column x"
