"""What a page says."""

import shlex

import pytest

from lineage_sentinel.notify.text import plain_text
from tests.support.on_call import breaks, lines, paging
from tests.support.world import at, dataset, day, event

PAGE = """\
P1 PAGE · INC-1 · team data · 2026-03-02 00:12 UTC
raw has missing values in email; affects 1 more table and dashboard (T0)

  What broke     raw: test not_null on email failed
  Promise        mart: test not_null on email failed
  Since          2026-03-02 05:36 IST, in the data of 2026-03-01 UTC
  Why this root  It is a source: nothing known lies upstream of it.
                 raw -> mart
  Affected       dashboard (T0)
  First step     Pause the loader.
  Rollback       `./restore raw`
  Escalation     to the secondary (second) after 10 min
                 to the manager (boss) after 20 min
                 unless you run `lineage-sentinel incidents ack INC-1`
  Runbook        https://wiki.example.com/contract/raw"""


def test_a_page_says_what_broke_why_whom_it_hurts_and_what_to_do(world):
    raw = {"name": "raw", "first_step": "Pause the loader.", "rollback": "./restore raw"}
    w = world(
        paging(
            raw | {"tests": False},
            team={"secondary": "second", "manager": "boss"},
            timezone="Asia/Kolkata",
            runbooks="https://wiki.example.com/{class}/{dataset}",
        )
    )
    w.run("raw", window=day(-1))
    w.test("raw", email=False, window=day(-1))
    w.run("mart", ["raw"], window=day(-1))
    w.test("mart", email=False, window=day(-1))
    assert plain_text(w.pages[0]) == PAGE


def test_a_measured_fault_gives_its_numbers_once(world):
    w = world(paging({"name": "orders", "volume": {"expected": 1000}}))
    w.run("orders", rows=100)
    w.wait(minutes=3)
    assert plain_text(w.pages[0]).count("100 rows, 90% below the usual 1,000") == 1
    assert lines(w.pages[0])["Escalation"] == ["none: nobody is paged after you"]


def test_a_predicted_breach_gives_the_error_and_the_time_to_fix_it_by(world):
    w = world(paging({"name": "mart*", "freshness": {"by": "09:00"}}))
    for number in range(6):
        w.run("raw", start=at(number, "02:00"))
        w.run("mart1", ["raw"], start=at(number, "03:00"))
        w.run("mart2", ["mart1"])
    w.run("raw", start=at(6, "02:00"), end="FAIL", error="disk full")
    w.until(at(6, "03:00"))
    (page,) = w.pages
    assert ". Fix by 2026-03-08 08:" in page.summary
    assert lines(page)["What broke"] == ["raw: build.raw failed and will not be retried: disk full"]
    assert "mart2 will be late" in lines(page)["Affected"]


def test_an_incident_of_500_tables_fits_on_a_screen(world):
    tables = [f"t{number:03}" for number in range(500)]
    rules = paging({"name": "raw", "tests": False})
    rules["consumers"] = [{"name": f"c-{one}", "tier": "T0", "reads": one} for one in tables[:40]]
    w = world(rules)
    breaks(w, "raw")
    failed = {"assertions": [{"assertion": "not_null", "column": "email", "success": False}]}
    outputs = [dataset(one, dataQualityAssertions=failed) for one in tables]
    w.send(event("COMPLETE", "fan-out", w.new_run(), at(0, "01:00"), ["raw"], outputs))
    w.wait(minutes=3)
    (page,) = w.pages
    assert page.summary.endswith("500 more tables, c-t000 (T0) and 39 more T0 consumers")
    assert {"and 35 more consumers", "and 494 more tables"} < set(lines(page)["Affected"])
    assert len(plain_text(page).splitlines()) <= 25


def test_a_long_trail_keeps_its_ends(world):
    w = world(paging({"name": "t*", "tests": False}))
    breaks(w, "t0")
    for number in range(1, 9):
        breaks(w, f"t{number}", [f"t{number - 1}"])
    breaks(w, "mart", ["t8"])
    assert lines(w.pages[0])["Why this root"][-1] == "t0 -> t1 -> (6 more) -> t8 -> mart"


@pytest.mark.parametrize(
    ("own", "patterns", "expected"),
    [
        ("https://own/{class}", "https://all", "https://own/contract"),
        (None, {"contract": "https://c/{dataset}", "default": "https://d"}, "https://c/a%2Fb%20c"),
        (None, {"volume": "https://v", "default": "https://d"}, "https://d"),
        (None, {}, None),
    ],
)
def test_the_runbook_is_the_roots_own_or_else_the_pattern_for_its_class(
    world, own, patterns, expected
):
    w = world(paging({"name": "a/b c"} | ({"runbook": own} if own else {}), runbooks=patterns))
    breaks(w, "a/b c")
    assert w.pages[0].runbook == expected


def test_a_ticket_promises_no_escalation(world):
    w = world(paging(tier="T2", team={"secondary": "second"}))
    breaks(w, "orders")
    assert "Escalation" not in lines(w.notifications[0])


@pytest.mark.parametrize("table", ["<!channel>", '"; drop table x', "$(id)", "=1+1", "{class}"])
def test_a_hostile_name_stays_text(world, table):
    w = world(paging(runbooks="https://wiki/{dataset}"), live=True)
    breaks(w, table)
    (page,) = w.pages
    assert page.summary.startswith(f"{table} has missing values")
    assert not set(page.runbook) & set('<>"; $(){}=+')
    command = lines(page)["First step"][0].split("`")[1]
    assert shlex.split(command) == ["lineage-sentinel", "backfill", "plan", "INC-1"]
    assert table not in w.deliveries[0].key
