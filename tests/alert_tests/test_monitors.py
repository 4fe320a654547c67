import pytest

from lineage_sentinel.alert_tests.sweep import sweep
from tests.support.sourced import Platform as Measured

SCHEMA = {"id": "bigint", "amount": "numeric", "status": "text", "paid_at": "timestamp"}
AUTO, LIGHT = ({"**": {"monitor_paths": level}} for level in ("auto", "light"))


@pytest.fixture
def shop(platform):
    """source -> orders -> mart. The source sends no events."""
    platform.ran("orders", ["source"], schema=SCHEMA)
    platform.ran("mart", ["orders"], schema=SCHEMA, rows=1000)
    return platform


@pytest.mark.parametrize("table", ["source", "orders"])
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (("nulls", "amount"), "page"),
        (("blanks", "status"), "page"),
        (("zeros", "amount"), "ticket"),
        (("wrong_units", "amount"), "page"),
        (("new_values", "status"), "ticket"),
        (("bad_times", "paid_at"), "page"),
        (("renamed_column", "amount"), "page"),
        (("duplicates",), "page"),
        (("missing_rows", None, "100%"), "page"),
        (("late",), "page"),
    ],
)
def test_auto_tells_of_each_fault_once_at_its_root(shop, table, fault, kind):
    shop.project(AUTO, ["mart"])

    assert shop.told((table, *fault)) == [(kind, table, "data")]


def test_light_sees_rows_and_lateness_but_no_column(shop):
    shop.project(LIGHT, ["mart"])

    assert shop.told(("orders", "nulls", "amount")) == []
    for fault in (("missing_rows", None, "100%"), ("late",)):
        assert shop.told(("source", *fault)) == [("page", "source", "data")]


def test_a_learned_deadline_and_a_stated_one_share_their_page(shop):
    shop.project(LIGHT | {"mart": {"freshness": {"by": "09:00"}}}, ["mart"])

    assert shop.told(("orders", "late")) == [("page", "orders", "data")]


def test_a_fault_that_its_column_cannot_have_fails_the_test(shop):
    shop.project(AUTO, ["mart"])

    result = shop.rehearse(("orders", "wrong_units", "status"))

    assert result["reasons"] == ["wrong_units is not a fault that status of orders can have"]


def test_the_sweep_breaks_a_table_in_each_way_that_its_monitor_watches(shop):
    shop.project(LIGHT | {"orders": {"monitor": "auto", "null_rate": False}}, ["mart"])

    swept = shop.sweep()

    checks = ("freshness", "volume", "schema")
    metrics = ("repeats", "blanks", "zeros", "nans", "1970", "size", "new values")
    expected = [f"{table}: {check}" for table in ("source", "orders", "mart") for check in checks]
    expected += [f"orders: monitor ({metric})" for metric in metrics]
    assert swept == dict.fromkeys(expected, "passed")


def test_with_no_warehouse_the_sweep_fails_auto_and_tries_only_what_light_can_see(shop):
    shop.settings()
    shop.project(LIGHT | {"mart": {"monitor": "auto"}}, ["mart"])

    swept = shop.sweep()

    assert swept.pop("mart: monitor").startswith("failed reaches nobody")
    tried = (
        "orders: freshness",
        "orders: schema",
        "mart: freshness",
        "mart: volume",
        "mart: schema",
    )
    assert swept == dict.fromkeys(tried, "passed")


def test_the_sweep_takes_the_columns_from_what_was_really_measured(tmp_path, sqlite_url):
    real = Measured(tmp_path, sqlite_url, {"name": "raw", "monitor": "auto"})
    real.build()

    results = {result.name: result.alarms for result in sweep(real.view)}

    assert {"raw: monitor (size)", "raw: monitor (new values)"} <= results.keys()
    assert "raw: monitor (1970)" not in results
    assert all([one.notification.root.name for one in sent] == ["raw"] for sent in results.values())
    real.database.close()
