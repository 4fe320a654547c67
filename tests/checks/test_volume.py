import pytest

from tests.support.world import at, event

SEEDED = "volume: {expected: 1000}"
WEEK = [1000] * 5 + [400] * 2


@pytest.mark.parametrize(
    ("rows", "status"),
    [
        (851, "ok"),
        (850, "warn"),
        (651, "warn"),
        (650, "critical"),
        (0, "critical"),
        (1149, "ok"),
        (1150, "warn"),
        (1350, "critical"),
    ],
)
def test_the_default_thresholds_hold_both_ways(rig, rows, status):
    assert rig(SEEDED).history(rows) == [status]


def test_drops_can_have_their_own_threshold(rig):
    table = rig("volume: {expected: 1000, warn: 5%, critical: 200%, drop_critical: 10%}")
    assert table.history(900, 3000, 2900) == ["critical", "critical", "warn"]


def test_it_prints_value_baseline_and_thresholds(rig):
    table = rig(SEEDED)
    table.history(600)
    assert table.words("volume") == (
        "600 rows, 40% below the usual 1,000 (warns at 15%, critical at 35%). Band 650 to 1,350: "
        "the usual is the 1,000 that is expected; both edges are at the default"
    )


def test_it_learns_for_a_week_and_one_good_write_is_enough(rig):
    assert rig("volume: true").history(*WEEK, 400) == ["learning"] * 7 + ["critical"]


def test_a_weekly_rhythm_is_kept(rig):
    table = rig("volume: true")
    assert set(table.history(*WEEK * 3)[7:]) == {"ok"}
    assert table.history(400, first=21) + table.history(1000, first=26) == ["critical"] * 2


def test_with_no_rhythm_the_last_seven_days_count(rig):
    table = rig("volume: true")
    table.history(*[1000] * 21, *[1100] * 4, 1100)
    assert table.finding("volume").baseline == 1100  # earlier Fridays all had 1,000


def test_hours_are_compared_with_the_same_hour(rig):
    table = rig("volume: true")

    def hour(number, clock, rows):
        window = at(number, f"{clock}:00"), at(number, f"{clock + 1}:00")
        return table.volume(number, rows, window=window)

    assert [hour(0, 3, 50), hour(0, 13, 900)] == ["learning"] * 2
    assert [hour(7, 3, 50), hour(7, 13, 50)] == ["ok", "critical"]


def test_holidays_are_compared_with_holidays(rig):
    table = rig(SEEDED, holidays=[str(at(n).date()) for n in (1, 3, 4)])
    assert table.history(1000, 100, 1000, 100, 10) == ["ok", "learning", "ok", "ok", "critical"]
    assert table.volume(8, 1000) == "ok"


def test_a_contract_s_holidays_replace_the_project_s(rig):
    table = rig(f"{SEEDED}\nholidays: ['{at(1).date()}']", holidays=[str(at(0).date())])
    assert table.history(100, 100) == ["critical", "learning"]


def test_expected_gives_way_to_three_like_writes(rig):
    table = rig(SEEDED)
    baselines = []
    for week, rows in enumerate((1100, 1120, 1140, 1140)):
        table.report(7 * week, rows)
        baselines.append(table.finding("volume").baseline)
    assert baselines == [1000, 1050, 1100, 1120]


def test_a_backfill_of_several_days_is_not_held_against_one(rig):
    table = rig(SEEDED)
    table.history(1000)
    assert table.volume(1, 3000, days=3) == "learning"


@pytest.mark.parametrize("rows", [100, 800])
def test_writes_that_are_off_never_enter_the_baseline(rig, rows):
    table = rig("volume: true")
    for week, count in enumerate((1000, rows, rows, rows, 1000)):
        table.report(7 * week, count)
    assert (table.status("volume"), table.finding("volume").baseline) == ("ok", 1000)


def test_a_write_that_breaches_another_check_is_not_learned(rig):
    table = rig("{volume: true, null_rate: {columns: {email: 0%}}}")
    table.report(0, 300, nulls={"email": 300})
    assert table.volume(7, 1000) == "learning"


def test_an_empty_first_write_does_not_spoil_its_slot(rig):
    table = rig("volume: true")
    verdicts = [table.volume(7 * week, rows) for week, rows in enumerate((0, 1000, 1000, 1000, 0))]
    assert verdicts == ["learning", "learning", "learning", "ok", "critical"]


def test_a_slot_that_is_mostly_empty_stays_quiet(rig):
    table = rig("volume: true")
    verdicts = {table.volume(7 * week, rows) for week, rows in enumerate((0, 0, 5, 0, 0, 3, 0))}
    assert verdicts == {"learning"}


def test_a_second_empty_day_breaches_like_the_first(rig):
    assert rig("volume: true").history(*[1000] * 9, 0, 0)[-2:] == ["critical"] * 2


def test_the_same_outage_pages_each_time(rig):
    table = rig("volume: true")
    table.history(*(0 if number in (20, 25) else 1000 for number in range(27)))
    assert table.world.paged == ["payments"] * 2


def test_accepting_a_level_ends_the_alerts_and_keeps_the_rhythm(rig):
    table = rig("volume: true")
    table.history(*WEEK * 2, 2000, 2000)
    assert table.held == [14, 15]
    assert table.accept().done
    assert table.held == []
    assert set(table.history(*[2 * rows for rows in (WEEK * 2)[2:]], first=16)) == {"ok"}
    assert table.world.told("page", "resolve") == [("page", "payments"), ("resolve", "payments")]
    assert table.volume(28, 1000) == "critical"


def test_accepting_corrects_a_wrong_expected(rig):
    table = rig(SEEDED)
    table.history(5000)
    table.accept()
    assert table.history(5000, 1000, first=1) == ["ok", "critical"]


def test_accepting_a_first_quiet_weekend_leaves_the_weekdays(rig):
    table = rig(SEEDED)
    assert table.history(*WEEK[:6])[-1] == "critical"
    table.accept()
    assert table.history(400, *WEEK, first=6) == ["learning"] + ["ok"] * 7


def test_accepting_a_holiday_leaves_the_other_days(rig):
    table = rig(SEEDED, holidays=[str(at(n).date()) for n in (1, 2)])
    table.history(1000, 100, 300)
    assert table.accept().done
    assert table.volume(7, 1000) == "ok"


def test_accepting_an_empty_day_leaves_the_other_days(rig):
    table = rig(SEEDED)
    table.history(*[1000] * 7, 0)
    assert table.accept().done
    assert [table.volume(8, 0), table.volume(14, 0)] == ["critical", "learning"]


def test_accepting_needs_a_reason_and_something_to_accept(rig):
    table = rig(SEEDED)
    table.history(1000)
    assert "no new level" in table.accept().message
    table.history(100, first=1)
    assert "give a reason" in table.accept(reason=" ").message
    assert not table.accept("null_rate").done
    assert table.held == [1]


def test_baselines_outlive_a_restart(rig):
    table = rig("volume: true")
    table.history(1000, 1000)
    table.world.restart()
    assert table.history(100, 100, first=7) == ["critical"] * 2


def test_dbt_s_count_turning_into_a_total_and_then_absent_pages_nobody(rig):
    table = rig("volume: true")
    verdicts = []
    for number, rows in enumerate([1000] * 9 + [10_000, 11_000, None, None]):
        output = {"namespace": "postgres://db:5432", "name": "payments"}
        if rows is not None:
            output["outputFacets"] = {"outputStatistics": {"rowCount": rows}}
        kind = {"jobType": {"integration": "DBT", "jobType": "MODEL", "processingType": "BATCH"}}
        run, time = table.world.new_run(), at(number, "02:00")
        table.world.send(event("COMPLETE", "model", run, time, [], [output], job_facets=kind))
        verdicts.append(table.status("volume"))
    assert verdicts[-5:] == ["ok"] + ["skipped"] * 4
    assert table.world.told("page", "ticket") == []
