import pytest

from lineage_sentinel.model.time import Window
from lineage_sentinel.quarantine.gate import Gate
from tests.checks.rig import PAYMENTS, rules_for
from tests.support.world import at, dataset, day, event, name

SEEDED = "volume: {expected: 1000}"


def test_a_breach_holds_its_write_with_what_was_seen_and_expected(rig):
    table = rig(SEEDED)
    table.history(1000, 100)
    answer = table.gate(1)
    ((finding,),) = (hold.findings for hold in answer.holds)
    assert (finding.check, finding.value, finding.baseline) == ("volume", 100, 1000)
    assert (answer.is_open, answer.last_good.window) == (False, Window(*day(0)))


@pytest.mark.parametrize(("setting", "held"), [("critical", []), ("warn", [0])])
def test_a_warning_holds_only_where_asked(rig, setting, held):
    table = rig(f"{SEEDED}\nhold_on: {setting}")
    assert table.history(800) == ["warn"]
    assert table.held == held
    table.history(1000)
    assert table.held == []


def test_one_bad_day_closes_neither_the_next_nor_a_table_with_no_contract(rig):
    table = rig(SEEDED)
    table.history(100, 1000)
    table.world.run("notes")
    following, other = table.gate(1), Gate(table.world.snapshot).ask(name("notes"), None, None)
    assert (following.is_open, other.is_open, table.gate().is_open) == (True, True, False)
    assert "quarantine is for other windows" in following.reason
    assert "no contract" in other.reason


def test_a_good_next_day_restores_and_only_a_rewrite_lifts(rig):
    table = rig(SEEDED)
    table.history(100, 1000)
    assert (table.world.incidents[0]["status"], table.held) == ("restored", [0])
    table.world.restart()
    table.history(200)
    assert table.held == [0]
    table.history(1000)
    assert (table.held, table.gate(0).is_open) == ([], True)


def test_a_wide_hold_is_lifted_day_by_day(rig):
    table = rig("duplicates: id", stored=True)
    table.store(0, id="1")
    table.report(0, days=2)
    table.load(0)
    assert table.held == [1]
    table.load(1)
    assert table.held == []


def test_an_empty_rewrite_or_an_error_lifts_nothing(rig):
    table = rig("duplicates: id", stored=True)
    table.load(0, id="1")
    table.load(0, 0)
    assert (table.status("duplicates"), table.held) == ("skipped", [0])
    table.sql("drop table payments")
    table.report(0)
    assert (table.status("duplicates"), table.held) == ("error", [0])


def test_appending_lifts_nothing(rig):
    table = rig(SEEDED, jobs=[{"name": "build.payments", "writes": "append"}])
    table.history(100)
    table.history(1000)
    assert table.held == [0]


def test_a_whole_table_is_lifted_by_its_next_good_write(rig):
    table = rig(SEEDED, jobs=[{"name": "build.payments", "writes": "full"}])
    table.history(100)
    assert (table.held, table.gate(5).is_open) == ([None], False)
    table.history(1000, first=1)
    assert table.held == []


@pytest.mark.parametrize(("rows", "held"), [(50_000, []), (0, [0])])
def test_a_full_refresh_with_rows_lifts_a_hold_on_volume(rig, rows, held):
    table = rig(SEEDED, jobs=[{"name": "build.payments", "writes": "merge"}])
    table.history(100)
    kind = {"jobType": {"integration": "DBT", "jobType": "MODEL", "processingType": "BATCH"}}
    run, output = table.world.new_run(), dataset("payments", rows=rows)
    said = {"job_facets": kind, "dbt_run": {"full_refresh": True}}
    table.world.send(event("COMPLETE", "build.payments", run, at(2), [], [output], **said))
    assert (table.status("volume"), table.held) == ("skipped", held)


def test_a_hold_follows_the_days_that_the_warehouse_shows_as_changed(rig):
    table = rig(f"{SEEDED}\nduplicates: id", stored=True)
    for number, rows in enumerate((1000, 100, 1000)):
        table.store(number, rows)
        table.report(number, rows, window=None)
    assert table.held == [1]


def test_a_release_is_recorded_and_covers_only_its_window(rig):
    table = rig(SEEDED)
    table.history(100, 100)
    assert table.release(0).done
    assert (table.held, table.gate(0).is_open) == ([1], True)
    assert "by on-call: checked against the bank" in str(table.world.incident())
    assert table.release().done
    assert (table.held, table.world.told()[-1]) == ([], ("resolve", "payments"))


def test_a_release_sets_no_new_level(rig):
    table = rig(SEEDED)
    table.history(100)
    table.release()
    assert table.volume(7, 100) == "critical"


def test_a_write_that_could_not_be_checked_can_be_released(rig):
    table = rig("duplicates: id", stored=True)
    table.sql("drop table payments")
    table.report(0)
    assert not table.gate(0).is_open
    table.release()
    assert table.gate(0).is_open


def test_a_release_needs_a_reason_and_a_hold(rig):
    table = rig(SEEDED)
    table.history(100)
    assert "give a reason" in table.release(reason="").message
    assert table.release(5).message == f"no such write of {PAYMENTS} is in quarantine"
    assert table.held == [0]


def test_a_hold_from_long_ago_can_be_released(rig):
    table = rig(SEEDED)
    table.history(100, *[1000] * 8)
    table.world.restart()
    assert table.release(0).done
    assert table.held == []


@pytest.mark.parametrize(("contract", "held"), [(SEEDED, [0]), ("volume: false", [])])
def test_holds_follow_the_contract(rig, contract, held):
    table = rig(f"{SEEDED}\nhold_on: warn")
    table.history(100, 800)
    table.world.load(rules_for(contract))
    assert table.held == held


def test_a_day_that_is_overdue_is_not_open_to_readers(rig):
    table = rig("freshness: {by: '09:00'}")
    table.report(-1)
    table.world.until(at(1, "09:30"))
    assert table.world.paged == ["payments"]
    assert not table.gate(0).is_open
