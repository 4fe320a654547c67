import shutil
from pathlib import Path

import pytest
import yaml

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.reports.partition_columns import best_column
from tests.support.world import NAMESPACE, at, event

ORDERS, RAW, REVENUE = "shop.marts.orders", "shop.raw.orders", "shop.marts.daily_revenue"
IMPORTED = Path("expectations/shop.imported.yml")


@pytest.fixture
def imported(cli, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "dbt_shop", tmp_path / "analytics")
    return lambda *options: cli("import", "dbt", folder, *options)


def has_monitors():
    return load_project(Path.cwd(), uses=()).rules.monitors_paths


def test_an_import_turns_on_light_and_a_second_one_keeps_it(imported):
    for _ in range(2):
        monitors = imported("--json").json["monitors"]
        assert (monitors["on"], monitors["light"], monitors["auto"]) == (True, 7, 0)
    assert not Path("sentinel.db").exists()


def test_a_project_from_before_monitors_gains_none_from_import_or_init(imported, cli):
    imported()
    header = IMPORTED.read_text().partition("\n")[0]
    entries = yaml.safe_load(IMPORTED.read_text())["datasets"]
    older = [entry for entry in entries if "monitor_paths" not in entry]
    IMPORTED.write_text(f"{header}\n{yaml.safe_dump({'datasets': older})}")

    again, started = imported(), cli("init")

    assert not has_monitors()
    assert "No table gains one" in again.out
    assert "its monitors stay as they are" in started.out


def test_init_turns_on_light_in_a_new_project(cli):
    cli("init")
    assert has_monitors()


def test_pasting_the_offer_gives_auto_to_the_tables_that_it_counted(imported, cli, write):
    cli("init")
    write("sentinel.yml", {"warehouses": {NAMESPACE: "sqlite:///rows.db"}})
    offer = imported("--json").json["monitors"]["offer"]
    assert {RAW, ORDERS, REVENUE} <= set(offer["tables"])
    assert (offer["queries_a_build"], offer["queries_a_day"]) == (2 * len(offer["tables"]), None)
    assert {"name": RAW, "partition_by": "loaded_at"} in offer["partitions"]

    Path("expectations/monitors.yml").write_text(offer["yaml"])
    after = imported("--json").json["monitors"]

    assert (after["auto"], after["offer"]) == (len(offer["tables"]), None)


def test_the_cost_for_a_day_comes_from_the_stores_writes(imported, cli, write):
    imported()
    times = [at(day, f"{hour}:00") for day in range(3) for hour in (0, 6, 12, 18)]
    events = [event("COMPLETE", "orders", str(n), t, [RAW], [ORDERS]) for n, t in enumerate(times)]
    cli("replay", write("events.jsonl", events), "--db", "sqlite:///sentinel.db")

    offer = imported("--json").json["monitors"]["offer"]

    # Four times a day: the table, and the three sources and models that it reads.
    assert offer["queries_a_day"] == 2 * 4 * 4
    assert "32 queries a day" in imported().out


def test_validate_warns_of_auto_with_no_warehouse(cli, write):
    entries = [{"name": "a", "monitor": "auto"}, {"name": "b", "monitor_paths": {"T0": "auto"}}]
    write("expectations/all.yml", {"datasets": [*entries, {"name": "c", "monitor": "light"}]})

    validated = cli("validate", "--json").json

    assert validated["valid"]
    assert [one["message"].partition(":")[0] for one in validated["warnings"]] == [
        "monitor",
        "monitor_paths",
    ]
    write("sentinel.yml", {"warehouses": {NAMESPACE: "sqlite:///rows.db"}})
    assert cli("validate", "--json").json["warnings"] == []


def test_validate_warns_of_a_trusted_view_that_would_hold_nothing_back(cli, write):
    warehouse = {"url": "sqlite:///rows.db", "writer": "sqlite:///rows.db"}
    write("sentinel.yml", {"warehouses": {NAMESPACE: warehouse}})
    entries = [{"name": "*", "hold_on": "never"}, {"name": "a", "trusted": {"view": "good_a"}}]
    write("expectations/all.yml", {"datasets": entries})

    [warning] = cli("validate", "--json").json["warnings"]

    assert "serves bad data too" in warning["message"]


@pytest.mark.parametrize(
    ("schema", "column"),
    [
        ({"loaded_at": "timestamptz", "created_at": "timestamp", "id": "int"}, "created_at"),
        ({"created_at": "TIMESTAMP_NTZ(9)", "DS": "DATE"}, "DS"),
        ({"paid_on": "date", "updated_at": "datetime"}, "paid_on"),
        ({"paid_on": "date", "shipped_on": "date"}, None),
        ({"birth_date": "date", "last_ordered_at": "timestamp", "day": "integer"}, None),
    ],
)
def test_the_partition_column_is_one_in_whose_day_a_row_stays(schema, column):
    assert best_column(schema) == column
