"""The commands that on-call overrules the engine with, on a replayed store."""

import shlex

import pytest

from tests.support.world import at, dataset, day, event


@pytest.fixture
def loaded(cli, write):
    """Replays one load of `payments` a day, with these row counts."""

    def replay(*counts):
        entry = {
            "name": "payments",
            "volume": {"expected": 1000},
            "null_rate": {"columns": ["utr"]},
        }
        write("expectations/shop.yml", {"datasets": [entry]})
        write("routing/routing.yml", {"consumers": [{"name": "bi", "tier": "T1", "reads": "*"}]})
        tables = [dataset("payments", rows=rows, nulls={"utr": rows // 100}) for rows in counts]
        events = [
            event("COMPLETE", "load", f"r{n}", at(n + 1, "02:00"), [], [table], window=day(n))
            for n, table in enumerate(tables)
        ]
        until = ("--until", at(len(counts), "05:00").isoformat())
        ran = cli("replay", write("events.jsonl", events), "--db", "sqlite:///sentinel.db", *until)
        assert ran.status == 0

    return replay


def test_a_quarantine_is_listed_and_released_by_window(cli, loaded):
    loaded(1000, 400, 300)
    first, second = cli("quarantine", "list", "--json").json["quarantines"]
    [finding] = first["findings"]
    assert (finding["check"], finding["value"], finding["baseline"]) == ("volume", 400, 1000)
    assert (first["incident"], second["age_seconds"]) == ("INC-1", 3 * 3600)
    listed = cli("quarantine", "list").out
    assert all(part in listed for part in ("2026-03-03", "1 d 3 h", "400 rows", "critical at 35%"))

    window = ("--window", "2026-03-03/2026-03-04")
    closed = cli("gate", "payments", *window)
    assert (closed.status, closed.out.splitlines()[1]) == (1, "Incident: INC-1")
    assert cli("quarantine", "release", "payments", *window, "--reason", "a strike").status == 0
    assert [cli("gate", "payments", *asked).status for asked in (window, ())] == [0, 1]
    incident = cli("incidents", "show", "1").out
    assert "a strike" in incident
    assert "P2" in incident  # no real reader was turned away


def test_the_baseline_shown_has_the_newest_good_write_and_no_bad_one(cli, loaded):
    loaded(1000, 400, 1100)
    [baseline] = cli("baseline", "show", "payments", "--json").json["baselines"]
    levels = {one["slot"]: one["median"] for one in baseline["volume"]}
    assert levels == {"day, Monday": 1000, "day, Wednesday": 1100}
    assert baseline["null_rate"] == [{"column": "utr", "median": 0.01, "writes": 2}]
    assert "1,100 rows" in cli("baseline", "show", "payments").out


def test_accepting_a_level_opens_the_gate_and_is_recorded(cli, loaded):
    loaded(1000, 2000)
    accept = ("baseline", "accept", "payments", "--reason", "a new market", "--by", "on-call")
    assert cli(*accept, "--check", "null_rate").status == 2
    assert cli(*accept, "--check", "volume").status == 0
    assert cli("gate", "payments").status == 0
    assert "a new market" in cli("baseline", "show", "payments").out


def test_a_silence_is_added_seen_on_its_incident_and_ended(cli, broken):
    broken("raw", "mart")
    add = ("silence", "add", "--reason", "migration", "--json")
    assert cli(*add, "raw", "--for", "2h").json["id"] == "SIL-1"
    incident = cli("incidents", "show", "1", "--json").json
    assert [one["silenced_by"] for one in incident["breaches"]] == ["SIL-1", None]
    assert not incident["silenced"]

    cli(*add, "r*", "--from", "2026-03-09", "--for", "1d", "--downstream")
    later = cli("silence", "list", "--json").json["silences"][1]
    assert (later["active"], later["end"], len(later["covers"])) == (False, at(8).isoformat(), 2)
    cli(*add, "mart", "--until", "2026-03-02 12:00")
    assert "silenced" in cli("incidents", "list").out
    assert "mart, by SIL-3" in cli("incidents", "show", "1").out
    assert cli("silence", "end", "3").out == "SIL-3 has ended\n"
    assert "SIL-3" not in cli("silence", "list").out


def test_incidents_are_opened_split_and_merged_by_hand(cli, broken):
    broken("raw", "mart")
    assert cli("incidents", "split", "1", "mart", "--json").json["id"] == "INC-2"
    assert cli("incidents", "merge", "2", "1").out == "INC-2 is now part of INC-1\n"
    [merged] = cli("incidents", "list", "--json").json["incidents"]
    assert merged["customer_impacting"]
    assert "merged into INC-1" in cli("incidents", "show", "2").out.splitlines()[0]


def test_an_incident_that_is_resolved_by_hand_keeps_its_warning(cli, broken):
    broken("raw")
    cli("incidents", "resolve", "1", "--by", "ops")
    assert "resolved by hand, still broken" in cli("incidents", "list").out
    assert "ops resolved it, but its root is still broken." in cli("incidents", "show", "1").out
    assert "INC-1 is resolved by hand, still broken." in cli("backfill", "status", "1").out


def test_a_fault_that_an_audit_found_is_a_ticket_unless_told_otherwise(cli, loaded):
    loaded(1000)
    found = ("--found-by", "audit", "--reason", "fees are missing", "--since", "2026-03-03")
    assert cli("incidents", "open", "payments", *found).out == "Opened INC-1\n"
    incident = cli("incidents", "show", "1", "--json").json
    assert (incident["severity"], incident["found_by"]) == ("P2", "audit")
    assert [(one["kind"], one["shadow"]) for one in incident["notifications"]] == [
        ("ticket", False)
    ]


def test_a_predicted_breach_is_marked_with_its_time(cli, write):
    write("expectations/a.yml", {"datasets": [{"name": "mart", "freshness": {"by": "09:00"}}]})
    write("routing/routing.yml", {"consumers": [{"name": "bi", "tier": "T0", "reads": "mart"}]})
    events = [
        event(kind, "build", f"r{n}", at(n, clock), [], ["mart"])
        for n in range(8)
        for kind, clock in (("START", "02:00"), ("COMPLETE", "02:05"))
    ]
    store = ("--db", "sqlite:///sentinel.db", "--until", "2026-03-10 08:30")
    cli("replay", write("events.jsonl", events), *store)
    assert "open, predicted" in cli("incidents", "list").out
    assert "fix by 2026-03-10 08:5" in cli("incidents", "show", "1").out


def test_the_digest_can_be_read_early(cli, broken):
    broken("raw", "mart")
    [digest] = cli("report", "digest", "--team", "data", "--json").json["digests"]
    assert "Quarantines" in [one["label"] for one in digest["sections"]]
    assert "dashboard (T0)" in cli("report", "digest").out


def test_a_gate_with_no_store_is_not_open(cli):
    assert cli("gate", "payments").status == 3


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("gate ''", "empty"),
        ("gate mart --run ''", "empty"),
        ("gate mart --window 2026-03-02", "START/END"),
        ("gate mart --window 2026-03-02/2026-03-02", "exclusive"),
        ("gate mart --window 0001-01-01/2026-03-02", "out of range"),
        ("gate mart --wait 10", "no unit"),
        ("quarantine release mart", "--reason"),
        ("quarantine release mart --reason ' '", "empty"),
        ("quarantine release mrt --reason x", "did you mean mart"),
        ("baseline accept mart --reason x --check volum", "volume, null_rate"),
        ("silence add mart --reason x", "one end"),
        ("silence add mart --reason x --for 1h --until 2027-01-01", "one end"),
        ("silence add mart --reason x --until 2020-01-01", "in the future"),
        ("silence add mart --reason x --from 9998-01-01 --for 999w", "out of range"),
        ("silence end SIL-9", "no silence"),
        ("incidents open mart --reason x --severity P0", "P0"),
        ("incidents open mart --reason x --since 2030-01-01", "future"),
        ("incidents split 1 raw", "root of INC-1 already"),
        ("incidents merge 1 9", "no incident 9"),
        ("report digest --team dta", "there are data"),
    ],
)
def test_a_mistake_is_named(cli, broken, command, cause):
    broken("raw", "mart")
    ran = cli(*shlex.split(command), "--json")
    assert ran.status == 2
    assert cause in ran.json["error"]
