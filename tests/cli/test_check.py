"""`check`, on a real SQLite warehouse."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.warehouses import expect
from tests.support.world import NAMESPACE, at, dataset, day, event

CONTRACT = {
    "name": "shop.public.payments",
    "namespace": NAMESPACE,
    "table": "payments",
    "partition_by": "paid_on",
    "freshness": {"warn_by": "07:00", "by": "09:00", "days": "mon-fri"},
    "volume": {"warn": "15%", "critical": "35%", "expected": 1000},
    "null_rate": {"columns": {"invoice_id": "1%", "utr": "3%"}, "warn": "5pp", "critical": "15pp"},
    "duplicates": {"key": ["payment_id"], "warn": "0.1%", "critical": "1%"},
    "references": [{"column": "invoice_id", "to": "shop.main.invoices", "key": "invoice_id"}],
    "distribution": {"column": "amount", "warn": 0.10, "critical": 0.25},
    "suite": "payments.json",
}


@pytest.fixture
def shop(cli, write, tmp_path):
    """1,000 good payments on 2 March, and on the 3rd 500 with no `utr`."""
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db, db:
        db.execute("create table invoices (invoice_id int)")
        db.execute(
            "create table payments "
            "(payment_id int, invoice_id int, utr text, amount real, paid_on date, loaded_at text)"
        )
        loaded = (datetime.now(UTC) - timedelta(hours=2)).isoformat()
        rows = [(n, "u", n, "2026-03-02", loaded) for n in range(1000)]
        rows += [(n, None, n, "2026-03-03", loaded) for n in range(1000, 1500)]
        db.execute("insert into invoices values (1)")
        db.executemany("insert into payments values (?, 1, ?, ?, ?, ?)", rows)
    write("sentinel.yml", {"warehouses": {NAMESPACE: "sqlite:///shop.db"}})
    return lambda entry: write("expectations/shop.yml", {"datasets": [entry]})


def by_check(ran):
    return {(one["check"], one["column"]): one for one in ran.json["findings"]}


def test_a_full_contract_is_checked_with_no_store_and_no_events(cli, shop, tmp_path):
    shop(CONTRACT)
    suite = {"name": "s", "expectations": [expect("column_values_to_not_be_null", "amount")]}
    (tmp_path / "expectations/payments.json").write_text(json.dumps(suite))
    newest = cli("check", "shop.public.payments", "--json")
    assert (newest.status, newest.json["window"]["start"]) == (1, at(1).isoformat())
    found = by_check(newest)
    assert {key: one["status"] for key, one in found.items()} == {
        ("volume", None): "critical",
        ("null_rate", "invoice_id"): "ok",
        ("null_rate", "utr"): "critical",
        ("duplicates", "payment_id"): "ok",
        ("references", "invoice_id"): "ok",
        ("distribution", "amount"): "critical",  # against the day before, which it read too
        ("suite", "amount"): "ok",
        ("freshness", None): "skipped",
    }
    volume = found["volume", None]
    assert [volume[k] for k in ("value", "baseline", "warn", "critical")] == [500, 1000, 0.15, 0.35]
    assert [one["usual"] for one in found["distribution", "amount"]["buckets"]] == pytest.approx(
        [0.1] * 10
    )
    good = cli("check", "shop.public.payments", "--day", "2026-03-02")
    assert (good.status, good.out.count("10%")) == (0, 10)
    assert not (tmp_path / "sentinel.db").exists()


@pytest.mark.parametrize(("max_age", "status"), [("1h", 1), ("3h", 0)])
def test_freshness_is_read_from_its_column(cli, shop, max_age, status):
    shop({"name": "payments", "freshness": {"max_age": max_age, "column": "loaded_at"}})
    ran = cli("check", "payments", "--json")
    assert (ran.status, list(by_check(ran))) == (status, [("freshness", "loaded_at")])


def test_a_recount_is_held_against_the_stored_baseline(cli, shop, write, tmp_path):
    shop({"name": "payments", "partition_by": "paid_on", "volume": {"warn": "15%"}})
    wrote = [dataset("payments", rows=2000)]
    events = [
        event("COMPLETE", "load", f"r{n}", at(n + 1), [], wrote, window=day(n)) for n in (-6, 1)
    ]
    cli("replay", write("events.jsonl", events), "--db", "sqlite:///sentinel.db")
    for asked in ((), ("--day", "2026-03-03")):
        [volume] = cli("check", "payments", *asked, "--json").json["findings"]
        assert (volume["status"], volume["value"], volume["baseline"]) == ("critical", 500, 2000)
    (tmp_path / "shop.db").unlink()
    assert cli("check", "payments").status == 3  # the events' own count does not hide that


def test_the_latest_day_of_a_column_of_numbers_is_not_its_placeholder(cli, shop, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db, db:
        db.execute(
            "create table keyed as select strftime('%Y%m%d', paid_on) + 0 as dt from payments"
        )
        db.execute("insert into keyed values (99991231), (20990101), (0)")
    entry = {"name": "keyed", "partition_by": "dt", "partition_format": "%Y%m%d"}
    shop(entry | {"volume": {"expected": 500}, "freshness": {"max_age": "1d", "column": "dt"}})
    found = by_check(cli("check", "keyed", "--json"))
    assert (found["volume", None]["value"], found["freshness", "dt"]["status"]) == (500, "critical")


@pytest.mark.parametrize(
    "form", ["yyyyMMdd", "%d", "%Y%d", "%Y%m%d%d", "%y%m%d", "%Y%m%d%", "epoch"]
)
def test_an_unknown_partition_format_is_a_mistake(cli, shop, form):
    shop({"name": "payments", "partition_by": "dt", "partition_format": form})
    [problem] = cli("validate", "--json").json["problems"]
    assert "a pattern such as %Y%m%d" in problem["message"]


@pytest.mark.parametrize("url", ["trino://127.0.0.1/hive", "bigquery://shop", "sqlite:///shop.db"])
def test_validate_says_where_there_are_no_trusted_views(cli, write, shop, url):
    write("sentinel.yml", {"warehouses": {NAMESPACE: {"url": url, "writer": url}}})
    shop({"name": "payments", "trusted": {"view": "good"}})
    ran, kind = cli("validate"), url.partition(":")[0]
    assert (ran.status, f"not on {kind}" in ran.out) == (
        (0, False) if kind == "sqlite" else (2, True)
    )


def test_a_latest_day_that_cannot_be_found_is_no_pass(cli, shop):
    shop({"name": "payments", "partition_by": "utr", "volume": {"expected": 1500}})
    ran = cli("check", "payments", "--json")
    assert ran.status != 0
    assert "the latest day was not found" in by_check(ran)["partition_by", None]["detail"]
