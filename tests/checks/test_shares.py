"""A window that is written in shares: by partition key, by several jobs, or by several appends."""

import random
from datetime import timedelta

import pytest

from lineage_sentinel.model.commands import AcceptBaseline, Release
from lineage_sentinel.model.time import Window
from lineage_sentinel.quarantine.gate import Gate
from lineage_sentinel.queries.baselines import show_baseline
from lineage_sentinel.store.view import View
from tests.support.plans import work
from tests.support.world import at, dataset, day, event, name, project

USUAL = {"us": 50_000, "de": 9_000, "nz": 800}
SHAPES = ["below", "above", "subset", "writers", "appending writers", "mapped"]


class Sales:
    """`/sales` gets each day's rows in the night after it, a country at a time."""

    def __init__(self, make_world, shape, contract=None):
        self.shape = shape
        jobs = [{"name": "load*", "writes": "append"}] if "append" in shape else []
        entry = {"name": "/sales"} | (contract or {"volume": True})
        self.world = make_world(project(entry, reads=["/sales"], jobs=jobs))

    def load(self, number, country, rows, kind="COMPLETE"):
        date, job, path, facets, run_facets = f"{at(number):%F}", "load", "/sales", {}, {}
        if self.shape == "below":
            path = f"/sales/dt={date}/country={country}"
        elif self.shape == "above":
            path = f"/sales/country={country}/eventDate={date}/part-0007.parquet"
        elif self.shape == "subset":
            partition = {"dimensions": {"day": date, "country": country}}
            facets["subset"] = {"outputCondition": {"partitions": [partition]}}
        elif self.shape == "mapped":
            run_facets["airflow"] = {"taskInstance": {"map_index": list(USUAL).index(country)}}
            run_facets["job_facets"] = {"jobType": {"integration": "AIRFLOW", "jobType": "TASK"}}
        elif "writers" in self.shape:
            job = f"load_{country}"
        time = max(at(number + 1, "03:00"), self.world.now + timedelta(minutes=1))
        output, run = dataset(path, rows=rows, **facets), self.world.new_run()
        self.world.send(event(kind, job, run, time, [], [output], window=day(number), **run_facets))

    def night(self, number, **instead):
        """The countries come in another order each night. None leaves one out."""
        counts = list((USUAL | instead).items())
        for country, rows in random.Random(number).sample(counts, len(counts)):
            if rows is not None:
                self.load(number, country, rows)

    def healthy(self, days=9):
        for number in range(days):
            self.night(number)
        return self

    def is_open(self, number):
        return Gate(self.world.snapshot).ask(name("/sales"), Window(*day(number)), None).is_open

    @property
    def told(self):
        self.world.wait(minutes=3)
        return [kind for kind, _ in self.world.told("page", "ticket", "resolve")]


@pytest.mark.parametrize("shape", [*SHAPES, "appends"])
def test_shares_of_different_sizes_are_no_fault(world, shape):
    sales = Sales(world, shape).healthy(17)
    sales.world.wait(hours=12)
    assert sales.told == []


@pytest.mark.parametrize("shape", SHAPES)
def test_a_short_share_is_repaired_by_no_other(world, shape):
    sales = Sales(world, shape).healthy()
    for country, rows in (("de", 900), ("us", 50_000), ("nz", 800)):
        sales.load(9, country, rows)
    assert (sales.told, sales.is_open(9), sales.is_open(8)) == (["page"], False, True)
    assert "900 rows, 90% below the usual 9,000" in sales.world.incident()["timeline"][1]["text"]

    sales.load(10, "us", 50_000)
    assert sales.told == ["page"]
    sales.load(10, "de", 9_000)
    assert (sales.told, sales.is_open(9)) == (["page", "resolve"], False)
    assert "older data is still held" in sales.world.notifications[-1].summary
    (step,) = sales.world.plan()["steps"]
    assert step["job"]["name"] == ("load_de" if "writers" in shape else "load")
    assert work(sales.world.plan()) == {"/sales": [9]}


def test_a_fault_in_two_shares_is_over_when_both_are_good(world):
    sales = Sales(world, "below").healthy()
    sales.night(9, us=5, de=5)
    for country in ("us", "de"):
        assert (sales.told, sales.is_open(9)) == (["page"], False)
        sales.load(9, country, USUAL[country])
    assert (sales.told[:2], sales.is_open(9)) == (["page", "resolve"], True)
    assert sales.world.incidents[0]["status"] == "resolved"


@pytest.mark.parametrize("shape", [*SHAPES, "appends"])
def test_a_share_that_usually_comes_and_does_not_is_missing_rows(world, shape):
    sales = Sales(world, shape).healthy()
    sales.night(9, us=None)
    sales.world.wait(minutes=45)
    assert sales.told == []
    sales.world.wait(minutes=30)
    assert (sales.told, sales.is_open(9)) == (["page"], False)

    sales.load(9, "us", 50_000)
    assert (sales.told[:2], sales.is_open(9)) == (["page", "resolve"], True)
    assert sales.world.incidents[0]["status"] == "resolved"


@pytest.mark.parametrize("shape", ["below", "writers"])
def test_a_share_stays_missing_until_a_person_says_that_it_has_ended(world, shape):
    sales = Sales(world, shape).healthy()
    for number in range(9, 14):
        sales.night(number, nz=None)
        sales.world.wait(hours=2)
    assert sales.told == ["page"]
    assert work(sales.world.plan()) == {"/sales": [9, 10, 11, 12, 13]}

    sales.world.command(Release("on-call", name("/sales"), "we have left that market", None))
    for number in (14, 15):
        sales.night(number, nz=None)
        sales.world.wait(hours=2)
    assert (sales.told.count("page"), sales.is_open(15)) == (1, True)


def test_a_share_of_weekdays_is_not_missed_at_the_weekend(world):
    sales = Sales(world, "below")
    for number in range(21):
        sales.night(number, de=None if number % 7 > 4 else 9_000)
    sales.world.wait(hours=6)
    assert sales.told == []


def test_several_appends_are_judged_by_their_total(world):
    sales = Sales(world, "appends").healthy()
    sales.night(9, us=5_000)
    assert (sales.told, sales.is_open(9)) == (["page"], False)
    sales.load(10, "nz", 800)
    assert sales.told == ["page"]


def test_an_append_that_is_made_twice_is_too_many_rows(world):
    sales = Sales(world, "appends").healthy()
    sales.load(8, "us", 50_000)
    assert sales.told == ["page"]


@pytest.mark.parametrize("shape", ["below", "writers", "mapped"])
def test_a_failed_share_is_not_made_good_by_the_others(world, shape):
    sales = Sales(world, shape, {"runbook": "https://example.com"}).healthy(3)
    sales.load(3, "de", None, "FAIL")
    sales.load(3, "us", 50_000)
    sales.world.wait(minutes=15)
    sales.load(3, "nz", 800)
    assert [incident["status"] for incident in sales.world.incidents] == ["open"]
    (step,) = sales.world.plan()["steps"]
    assert step["job"]["name"] == ("load_de" if shape == "writers" else "load")

    sales.load(3, "de", 9_000)
    assert [incident["status"] for incident in sales.world.incidents] == ["resolved"]


@pytest.mark.parametrize("shape", ["below", "writers", "mapped"])
@pytest.mark.parametrize("order", [("de", "us"), ("us", "de")])
def test_a_failed_share_pages_though_another_meets_the_deadline(world, shape, order):
    sales = Sales(world, shape, {"freshness": {"by": "09:00"}})
    sales.world.run("/sales", job="first_load", window=day(-1))
    sales.healthy(3)
    for country in order:
        sales.load(3, country, None, "FAIL" if country == "de" else "COMPLETE")
    sales.world.wait(hours=1)
    assert sales.world.paged == ["/sales"]


def test_a_job_that_is_run_once_to_repair_a_day_repairs_it(world):
    platform = world(project({"name": "t", "volume": {"expected": 1000}}, reads=["t"]))
    for number, rows in enumerate((1000, 1000, 10)):
        platform.run("t", start=at(number + 1), window=day(number), rows=rows)
    platform.run("t", job="by_hand", window=day(2), rows=1000)
    assert platform.incidents[0]["status"] == "resolved"


def test_each_share_has_a_baseline_to_show_and_to_accept(world):
    sales = Sales(world, "below").healthy()
    for country, rows in (("de", 20_000), ("us", 50_000), ("nz", 800)):
        sales.load(9, country, rows)
    assert sales.world.command(AcceptBaseline("on-call", name("/sales"), "a new shop", [])).done

    view = View.load(sales.world.project, sales.world.database, scratch=True)
    shown = show_baseline(view, "/sales", None)["baselines"]
    levels = {one["share"]: one["volume"][0]["median"] for one in shown}
    assert levels == {"country=de": 20_000, "country=nz": 800, "country=us": 50_000}
    assert sales.is_open(9)


def test_the_only_share_of_a_table_is_held_to_the_rows_expected(world):
    sales = Sales(world, "below", {"volume": {"expected": 50_000}})
    for number, rows in enumerate((50_000, 50_000, 10)):
        sales.load(number, "us", rows)
    assert sales.told == ["page"]


def test_a_reader_of_another_key_takes_in_no_taint(world):
    sales = Sales(world, "below").healthy()
    sales.night(9, de=5)
    for country in ("de", "us"):
        read = f"/sales/dt={at(9):%F}/country={country}"
        sales.world.run(f"report_{country}", [read], window=day(9))
    assert work(sales.world.plan()) == {"/sales": [9], "report_de": [9]}


def test_a_run_that_names_two_days_repairs_none_between_them(world):
    platform = world(project({"name": "/t", "volume": {"expected": 1000}}, reads=["/t"]))
    for number, rows in enumerate((1000, 10, 1000)):
        platform.run(f"/t/dt={at(number):%F}", job="load", start=at(number + 1), rows=rows)
    outputs = [dataset(f"/t/dt={at(number):%F}", rows=1500) for number in (0, 2)]
    for _ in range(2):
        platform.send(event("COMPLETE", "load", platform.new_run(), platform.now, [], outputs))

    assert not Gate(platform.snapshot).ask(name("/t"), Window(*day(1)), None).is_open
    assert work(platform.plan()) == {"/t": [1]}


def test_an_append_of_no_known_window_lifts_no_hold_by_its_own_numbers(world):
    contract = {"name": "t", "null_rate": {"columns": {"email": "1%"}}}
    platform = world(project(contract, jobs=[{"name": "*", "writes": "append"}]))
    for nulls in (400, 10):
        platform.run("t", rows=1000, nulls={"email": nulls})
    assert not Gate(platform.snapshot).ask(name("t"), None, None).is_open


# Counted in the warehouse


def add_rows(table, number, currency, rows):
    table.sql(
        f"insert into payments (id, currency, day) with recursive n(i) as (select 1 union all "
        f"select i + 1 from n where i < {rows}) select i, '{currency}', '{at(number):%F}' from n"
    )


def test_the_warehouse_counts_only_the_keys_that_were_written(rig):
    table = rig("{volume: true}", stored=True)
    for number in range(9):
        for currency, rows in (("EUR", 30 if number == 8 else 300), ("USD", 900)):
            add_rows(table, number, currency, rows)
            partition = {"dimensions": {"day": f"{at(number):%F}", "currency": currency}}
            table.report(number, subset={"outputCondition": {"partitions": [partition]}})
    assert (table.status("volume"), table.finding("volume").value) == ("ok", 900)
    assert table.held == [8]


def test_the_warehouse_s_count_is_judged_once_every_writer_has_written(rig):
    table = rig("{volume: true}", stored=True)
    for number in range(10):
        shares = [("EUR", 300), ("USD", 90 if number == 9 else 900)]
        for currency, rows in shares[:: 1 if number % 3 else -1]:
            assert table.held == []
            add_rows(table, number, currency, rows)
            table.report(number, job=f"load_{currency}")
    assert table.held == [9]
    jobs = {step["job"]["name"] for step in table.world.plan()["steps"]}
    assert jobs == {"load_EUR", "load_USD"}


def test_a_lone_append_that_is_made_again_is_too_many_rows(world):
    sales = Sales(world, "appends")
    for number in range(9):
        sales.load(number, "us", 50_000)
    sales.load(8, "us", 500)
    assert sales.told == []
    sales.load(8, "us", 50_000)
    assert sales.told == ["page"]


def test_one_empty_partition_among_many_in_a_run_is_a_missing_share(world):
    sales = Sales(world, "below")

    def load(number, empty=None):
        paths = (f"/sales/dt={at(number):%F}/store={store}" for store in range(10))
        outputs = [dataset(path, rows=0 if n == empty else 900) for n, path in enumerate(paths)]
        time = max(at(number + 1, "03:00"), sales.world.now + timedelta(minutes=1))
        sales.world.send(event("COMPLETE", "load", sales.world.new_run(), time, [], outputs))
        sales.world.wait(hours=2)

    for number in range(9):
        load(number)
    load(9, empty=4)
    assert (sales.told, sales.is_open(9)) == (["page"], False)
    load(9)
    assert (sales.told, sales.is_open(9)) == (["page", "resolve"], True)
