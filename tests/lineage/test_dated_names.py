"""Datasets and jobs whose names differ only by a date, and the partitions that events name."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from lineage_sentinel.events.names import locate
from lineage_sentinel.events.partitions import subset_partitions
from lineage_sentinel.model.backfills import Scope
from lineage_sentinel.model.events import DatasetRef, Event, EventType
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.quarantine.gate import Gate
from tests.support.plans import plan_of, work
from tests.support.world import NAMESPACE, at, day, name, project

THURSDAY = Window(*day(3))
MARCH = Window(datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 4, 1, tzinfo=UTC))


@pytest.mark.parametrize(
    ("given", "dataset", "window", "keys"),
    [
        ("p.ga.events_20260305", "p.ga.events_{date}", THURSDAY, ()),
        ("p.ga.events_2026_03_05", "p.ga.events_{date}", THURSDAY, ()),
        ("p.ga.events_*", "p.ga.events_{date}", None, ()),
        ("p.ga.events$20260305", "p.ga.events", THURSDAY, ()),
        ("db.orders_202603", "db.orders_{date}", MARCH, ()),
        ("logs-2026.03.05", "logs-{date}", THURSDAY, ()),
        ("/trips/2026/03/05", "/trips", THURSDAY, ()),
        ("/trips/2026-03-05/", "/trips", THURSDAY, ()),
        ("/trips/20260305/part-0001.parquet", "/trips", THURSDAY, ()),
        ("/trips/2026/03/05/07", "/trips", Window(at(3, "07:00"), at(3, "08:00")), ()),
        ("/trips/2026-03-05/country=us", "/trips", THURSDAY, ("country=us",)),
        ("/drop/2026-03-05/orders.csv", "/drop/{date}/orders.csv", THURSDAY, ()),
        ("/drop/dt=2026-03-05/orders.csv", "/drop", THURSDAY, ("_file=orders.csv",)),
        ("/t/year=2026/month=3/day=5/region=eu", "/t", THURSDAY, ("region=eu",)),
        ("/t/eventDate=2026-03-05", "/t", THURSDAY, ()),
        ("db.export_20260305_031522", "db.export_{date}", None, ()),
        ("db.store_201005", "db.store_201005", None, ()),
        ("db.tenant_20261345", "db.tenant_20261345", None, ()),
        ("db.order_120260305", "db.order_120260305", None, ()),
        ("/t/country=us", "/t/country=us", None, ()),
    ],
)
def test_a_date_in_a_name_is_a_window_of_one_dataset(given, dataset, window, keys):
    ref = locate(NAMESPACE, given)
    assert (ref.name.name, ref.window, ref.keys) == (dataset, window, keys)


def compare(field, comparison, value):
    return {"left": {"field": field}, "right": {"value": value}, "comparison": comparison}


def both(left, right, operator="AND"):
    return {"left": left, "right": right, "operator": operator}


@pytest.mark.parametrize(
    ("first", "last"),
    [
        (("GREATER_EQUAL_THAN", "2026-03-05"), ("LESS_EQUAL_THAN", "2026-03-05")),
        (("GREATER_THAN", "2026-03-04"), ("LESS_THAN", "2026-03-06")),
        (("GREATER_EQUAL_THAN", "2026-03-05T00:00"), ("LESS_EQUAL_THAN", "2026-03-05T23:59:59.99")),
    ],
)
def test_a_subset_may_have_either_kind_of_end_and_keys_beside_them(first, last):
    span = both(compare("day", *first), compare("day", *last))
    found = subset_partitions({"outputCondition": both(span, compare("country", "EQUAL", "us"))})
    assert (found.window, found.keys) == (THURSDAY, ("country=us",))


def test_a_subset_of_either_of_two_days_leaves_out_those_between():
    days = (compare("day", "EQUAL", f"{at(number):%F}") for number in (1, 3))
    found = subset_partitions({"outputCondition": both(*days, "OR")})
    assert found.windows == [day(1), day(3)]


@pytest.mark.parametrize(
    ("form", "pattern"),
    [
        ("ga.events_%Y%m%d", "ga.events_*"),
        ("ga.events_%Y%m%d", "ga.events_2*"),
        ("ga.events_%Y%m%d", "ga.events_????????"),
        ("ga.events_%Y%m%d", "ga.events_20260302"),
        ("/trips/%Y/%m/%d", "/trips/*"),
        ("/trips/%Y/%m/%d", "/trips"),
    ],
)
def test_each_day_s_table_is_checked_against_the_days_before(world, form, pattern):
    contract = {"name": pattern, "volume": True, "freshness": {"by": "09:00"}}
    platform = world(project(contract, reads=[pattern]))
    for number in range(10):
        table, job = f"{at(number):{form}}", f"load_{at(number):%Y-%m-%dT03:00}"
        platform.run(table, job=job, start=at(number + 1, "03:00"), rows=3 if number == 8 else 1000)
        platform.run("sessions", [table], window=day(number))
    assert len(platform.pages) == 1
    assert len(platform.snapshot.state.jobs) == 2
    assert list(work(platform.plan()).values()) == [[8], [8]]


def test_a_whole_rewrite_of_one_day_s_table_leaves_the_other_days_alone(world):
    contract = {"name": "t_*", "volume": {"expected": 1000}}
    platform = world(project(contract, jobs=[{"name": "load", "writes": "full"}]))
    for number, rows in enumerate((3, 1000)):
        platform.run(f"t_{at(number):%Y%m%d}", job="load", start=at(number + 1), rows=rows)
    assert work(platform.plan()) == {"t_{date}": [0]}


def test_days_that_were_stored_under_their_own_names_keep_their_windows(world):
    platform = world(project({"name": "t_*", "volume": {"expected": 1000}}))
    for number, rows in enumerate((3, 1000)):
        platform.until(at(number + 1))
        output = DatasetRef(name(f"t_{at(number):%Y%m%d}"), rows=rows)
        job, run = Name("etl", "load"), platform.new_run()
        platform.enter(Event(platform.now, EventType.COMPLETE, job, run, outputs=(output,)))
    platform.run(f"t_{at(2):%Y%m%d}", job="load", start=at(3), rows=1000)
    assert work(platform.plan()) == {"t_{date}": [0]}
    assert not Gate(platform.snapshot).ask(name("t_{date}"), Window(*day(0)), None).is_open


def test_the_warehouse_is_asked_about_the_day_s_own_table(world):
    contract = {"name": "t_*", "duplicates": "id"}
    platform = world(project(contract, warehouses=[NAMESPACE]), live=True)
    platform.run("t_20260305")
    assert [request.dataset.name for request in platform.requests] == ["t_20260305"]


def test_an_overwrite_under_the_table_s_name_replaces_only_its_window(world):
    platform = world(project({"name": "t", "volume": {"expected": 1000}}, reads=["sums"]))
    overwrite = {"lifecycleStateChange": {"lifecycleStateChange": "OVERWRITE"}}
    for number, rows in enumerate((1000, 3, 1000)):
        platform.run("t", start=at(number + 1), window=day(number), rows=rows, **overwrite)
        platform.run("sums", ["t"], window=day(number), **overwrite)
    plan = platform.plan()
    assert work(plan) == {"t": [1], "sums": [1]}
    assert [notice["kind"] for notice in plan["notices"]] == ["notice"]


@pytest.mark.parametrize("declared", [None, "full"])
def test_an_all_clear_that_rests_on_an_assumed_rewrite_says_so(world, declared):
    jobs = [{"name": "build.t", "writes": declared}] if declared else []
    platform = world(project({"name": "t", "volume": {"expected": 1000}}, reads=["t"], jobs=jobs))
    overwrite = {"lifecycleStateChange": {"lifecycleStateChange": "OVERWRITE"}}
    for number, rows in enumerate((1000, 3, 1000)):
        platform.run("t", start=at(number + 1), rows=rows, **overwrite)
    plan, ending = platform.plan(), platform.incident()["timeline"][-1]["text"]
    for text in (ending, " ".join(plan["assumptions"]), " ".join(plan["warnings"])):
        assert ("each run of build.t rewrites its whole table" in text) == (declared is None)


@pytest.mark.parametrize("first", [datetime(2026, 3, 3), datetime(2026, 10, 27)])  # noqa: DTZ001
@pytest.mark.parametrize("bad", [2, 3, 4, 5])
@pytest.mark.parametrize("zone", [ZoneInfo("America/New_York"), UTC])
def test_a_lookback_counts_calendar_days_over_a_clock_change(world, first, bad, zone):
    edges = [(first + timedelta(days=n)).replace(tzinfo=zone).astimezone(UTC) for n in range(10)]
    jobs = [{"name": "build.t", "lookback": "2d"}]
    platform = world(project(jobs=jobs, timezone="America/New_York"), start=edges[0])
    for window in pairwise(edges):
        platform.run("a", start=window[1], window=window)
        platform.run("t", ["a"], window=window)
    scope = Scope(dataset=name("a"), window=Window(*edges[bad : bad + 2]), as_of=platform.now)
    step = plan_of(platform, scope)["steps"][-1]
    assert step["windows"] == [Window(edges[bad], edges[bad + 3]).to_json()]
