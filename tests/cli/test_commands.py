import json
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from tests.captured import captured_file
from tests.support.warehouses import expect
from tests.support.world import NAMESPACE, at, event


def named(table):
    return {"namespace": NAMESPACE, "name": table}


def test_real_dbt_events_give_one_page_a_resolve_and_a_plan(cli, write):
    consumer = {"name": "finance", "tier": "T0", "reads": ["*.daily_revenue"]}
    write("routing/routing.yml", {"consumers": [consumer]})
    nights = ("healthy", "nullspike", "restored")
    files = [captured_file(f"dbt-{night}") for night in nights]
    replayed = cli("replay", *files, "--db", "sqlite:///sentinel.db", "--json").json
    assert replayed["events"] == {"accepted": 108, "duplicate": 0, "rejected": 0}
    told = [(one["kind"], one["root"]["name"]) for one in replayed["notifications"]]
    assert told == [("page", "payments.raw.payments"), ("resolve", "payments.raw.payments")]
    plan = cli("backfill", "plan", "INC-1", "--json")
    assert plan.json["onset"] < plan.json["restoration"]
    assert plan.json["steps"][0]["outputs"][0]["name"] == "payments.analytics.fct_payments"
    assert plan == cli("backfill", "plan", "inc-1", "--json")


def test_the_documents_hold_the_promised_fields(cli, broken):
    [page] = broken("raw", "mart").json["notifications"]
    promised = {"kind": "page", "incident": "INC-1", "severity": "P1", "team": "data"}
    assert page.items() >= (promised | {"root": named("raw")}).items()
    assert datetime.fromisoformat(page["at"]).tzinfo

    [incident] = cli("incidents", "list", "--json").json["incidents"]
    assert (incident["id"], incident["status"], incident["root"]) == ("INC-1", "open", named("raw"))
    assert named("mart") in incident["affected"]

    lineage = cli("lineage", "mart", "--json").json
    assert (lineage["upstream"], lineage["downstream"]) == ([named("raw")], [])

    plan = cli("backfill", "plan", "INC-1", "--json").json
    assert plan["restoration"] is None
    assert plan["steps"][-1].keys() >= {"id", "job", "outputs", "windows", "after", "reason"}

    mart, _ = cli("report", "coverage", "--json").json["datasets"]
    assert mart.items() >= (named("mart") | {"tier": "T0", "owner": "data"}).items()


def test_an_incident_is_acknowledged_and_resolved_on_the_replayed_clock(cli, broken):
    broken("raw", "mart")
    assert cli("incidents", "ack", "1", "--by", "on-call").out == "INC-1 acknowledged\n"
    assert cli("incidents", "show", "1", "--json").json["acknowledged_by"] == "on-call"
    assert cli("incidents", "resolve", "INC-1", "--reason", "caf\udce9").status == 0
    incident = cli("incidents", "show", "INC-1", "--json").json
    assert incident["status"] == "resolved"
    assert datetime.fromisoformat(incident["resolved_at"]) < at(1)
    [left] = cli("incidents", "list", "--status", "open", "--json").json["incidents"]
    assert left["root"]["name"] == "mart"  # it still fails its own test


def test_a_bad_line_is_kept_with_its_place_and_stops_nothing(cli, write):
    good = event("COMPLETE", "load", "r1", at(0), writes=["raw"])
    file = write("events.jsonl", [good, {"eventTime": "soon"}, good])
    replayed = cli("replay", file, "--db", "sqlite:///sentinel.db", "--json")
    assert replayed.json["events"] == {"accepted": 1, "duplicate": 1, "rejected": 1}
    [kept] = cli("rejected", "--json").json["rejections"]
    assert kept["origin"].endswith("line 2")
    assert "soon" in kept["text"]


def test_asking_creates_no_store(cli, tmp_path):
    listed = cli("incidents", "list", "--json")
    assert listed.json == {"incidents": []}
    assert "no store" in listed.err
    assert not list(tmp_path.iterdir())


def test_check_exits_by_its_verdict(cli, write, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.executescript(
            "create table payments (paid_on date, email text);"
            "insert into payments values ('2026-03-01', 'a'), ('2026-03-02', null)"
        )
    write("sentinel.yml", {"warehouses": {NAMESPACE: "sqlite:///shop.db"}})
    entry = {"name": "payments", "partition_by": "paid_on", "suite": "suite.json"}
    write("expectations/shop.yml", {"datasets": [entry]})
    suite = {"name": "s", "expectations": [expect("column_values_to_not_be_null", "email")]}
    (tmp_path / "expectations/suite.json").write_text(json.dumps(suite))

    assert cli("check", "payments", "--day", "2026-03-01").status == 0
    breach = cli("check", "payments", "--day", "2026-03-02", "--json")
    [finding] = breach.json["findings"]
    assert (breach.status, finding["column"], finding["status"]) == (1, "email", "critical")
    assert cli("check", "payments", "--day", "9999-12-31").status == 2
    (tmp_path / "shop.db").unlink()
    assert cli("check", "payments").status == 3


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("nonsense", 2, "No such command"),
        ("incidents list --bogus", 2, "--bogus"),
        ("incidents list --status shut", 2, "shut"),
        ("incidents show", 2, "INCIDENT"),
        ("incidents show INC-9", 2, "no incident INC-9"),
        ("incidents ack \udcff", 2, "no incident"),
        ("incidents ack 1 --db sqlite:///typo.db", 3, "no store"),
        ("lineage mrt", 2, "did you mean mart"),
        ("lineage mart --depth 0", 2, "--depth"),
        ("check mart --day 03/04/2026", 2, "day or its month first"),
        ("check mart --day 2026-03-02", 2, "partition_by"),
        ("backfill plan 1 --onset 0001-01-01", 2, "out of range"),
        ("lineage mart --column email --depth 1", 2, "leave --depth out"),
        ("replay absent.jsonl", 2, "absent.jsonl"),
        ("replay events.jsonl --until soon", 2, "not a date"),
        ("rejected --db=", 2, "empty"),
        ("rejected --db sentinel.db", 2, "sqlite:///"),
        ("rejected --db sqlite:///events.jsonl", 3, "not a database"),
        ("rejected --db sqlite:///absent/sentinel.db", 3, "cannot be used"),
        ("rejected --project events.jsonl", 2, "is a file"),
    ],
    ids=ascii,
)
def test_a_mistake_is_named_in_one_document(cli, broken, command, status, cause):
    broken("raw", "mart")
    plain, as_json = cli(*command.split()), cli(*command.split(), "--json")
    assert (plain.status, plain.out, as_json.status) == (status, "", status)
    assert cause in plain.err
    assert cause in as_json.json["error"]


def test_a_bug_is_not_taken_for_an_answer_and_shows_no_password(cli, monkeypatch):
    def fail(*_, **__):
        raise KeyError("postgresql://me:hunter22@db/shop")

    monkeypatch.setattr("lineage_sentinel.reports.coverage.coverage", fail)
    ran = cli("report", "coverage", "--json")
    assert ran.status == 3
    assert "KeyError at reports/coverage.py" in ran.json["error"]
    assert "hunter22" not in ran.out + ran.err


def test_validate_gives_each_mistake_its_file_and_line(cli, write):
    assert cli("validate", "--json").json["valid"]
    write("sentinel.yml", {"timezone": "Mars/Base", "databse": "x"})
    ran = cli("validate", "--json")
    places = [(one["file"], one["line"]) for one in ran.json["problems"]]
    assert (ran.status, places) == (2, [("sentinel.yml", 1), ("sentinel.yml", 2)])
