"""A threshold that is left out follows the table. One that is stated is kept to the letter."""

import random

import pytest

from lineage_sentinel.checks.band import Margin, Sample, Scale, outliers
from lineage_sentinel.checks.learning import expect
from lineage_sentinel.model.measurements import Acceptance
from tests.checks.rig import PAYMENTS
from tests.support.world import at


def weekly(number):
    return 0.5 if at(number).weekday() > 4 else 1


def noisy(days, spread, seed=1, growth=0.0):
    chance = random.Random(seed)
    levels = (10_000 * weekly(n) * (1 + growth) ** n for n in range(days))
    return [round(level * chance.lognormvariate(0, spread)) for level in levels]


@pytest.mark.parametrize(
    ("growth", "spread"), [(0.01, 0), (0.01, 0.1), (0.03, 0.03), (-0.02, 0.05)]
)
def test_a_table_that_grows_or_shrinks_is_never_locked_out(rig, growth, spread):
    table, counts = rig("volume: true"), noisy(71, spread, growth=growth)
    table.history(*counts[:-1], counts[-1] // 3)
    assert table.held == [70]


def test_growth_that_begins_after_flat_weeks_is_followed(rig):
    table = rig("volume: true")
    table.history(*(round(10_000 * weekly(n) * 1.025 ** max(n - 50, 0)) for n in range(100)))
    assert table.held == []
    assert table.volume(100, round(10_000 * 1.025**50 * 0.55)) == "critical"


def test_a_week_that_tails_off_is_no_trend(rig):
    assert "critical" not in rig("volume: true").history(*[1000, 880, 770, 680, 600, 520, 460] * 3)


def test_a_left_out_threshold_widens_to_the_table_s_spread_and_a_stated_one_does_not(rig):
    counts = noisy(60, 0.22)
    learned, stated = rig("volume: true"), rig("volume: {critical: 35%}")
    assert learned.history(*counts).count("critical") <= 1
    assert stated.history(*counts).count("critical") > 5
    assert stated.finding("volume").critical == 0.35
    assert learned.volume(60, 1000) == "critical"


def test_the_band_can_be_worked_out_from_its_words(rig):
    table = rig("volume: true")
    for week, rows in enumerate((1000, 1100, 900, 1200, 1000, 200)):
        table.report(7 * week, rows)
    assert table.words("volume").partition(". ")[2] == (
        "Band 650 to 1,644: the usual is the median of the last 4 Mondays; "
        "the lower edge is at the default; "
        "the upper edge is 1.64x away: 6 steps of 1.09x, the typical miss of its 4 good writes"
    )


def test_small_counts_may_vary_by_chance_but_not_to_nothing(rig):
    assert rig("volume: {expected: 20}").history(12, 30, 0) == ["ok", "ok", "critical"]


def test_a_small_count_that_has_never_varied_is_not_left_to_chance(rig):
    table = rig("volume: true")
    assert table.history(*[24] * 28, 23, 11)[-2:] == ["ok", "critical"]


def test_a_quiet_weekday_is_not_fixed_because_the_busy_ones_are_steady(rig):
    weeks = [[sunday, *[2000] * 6] for sunday in (20, 22, 19, 21, 17, 23, 20)]
    assert rig("volume: true").history(*(rows for week in weeks for rows in week), 12)[-1] == "ok"


def test_a_fixed_handful_of_rows_may_not_be_none(rig):
    assert rig("volume: true").history(*[5] * 28, 0)[-1] == "critical"


def test_a_handful_of_rows_may_be_none_by_chance(rig):
    assert rig("volume: {expected: 2}").history(0) == ["ok"]


def test_an_old_day_is_not_judged_by_a_trend_that_it_may_predate(rig):
    table = rig("volume: true")
    table.history(*(round(1000 * 1.02**n) for n in range(40)))
    assert [table.volume(-300, 1000), table.volume(-200, 20)] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("direction", "verdicts"), [("drops", ["critical", "ok"]), ("rises", ["ok", "critical"])]
)
def test_direction_ignores_the_other_way(rig, direction, verdicts):
    assert rig(f"volume: {{expected: 1000, direction: {direction}}}").history(100, 5000) == verdicts


def test_a_fault_in_the_first_week_does_not_shut_its_weekday_for_good(rig):
    table = rig("volume: true")
    table.history(1000, 1000, 300, *[1000] * 25)
    assert table.held == []


def month_ends(table, peak, days=125):
    """Returns the days that were held. The first three month-ends are days 29, 59 and 90."""
    table.history(*(peak if at(n + 1).day == 1 else 1000 for n in range(days)))
    return table.held


def test_a_peak_at_each_month_end_is_usual_by_the_fourth_and_on_no_other_day(rig):
    table = rig("volume: true")
    assert month_ends(table, 3000) == [29, 59, 90]
    assert table.volume(125, 3000) == "critical"
    assert table.volume(151, 1000) == "critical"
    assert "raised by 3x as on this day of the last 3 months" in table.words("volume")


def test_a_drop_at_each_month_end_is_a_fault_every_time(rig):
    assert month_ends(rig("volume: true"), 300) == [29, 59, 90, 120]


def test_a_monthly_peak_that_is_repaired_each_time_is_never_learned(rig):
    table = rig("volume: true")
    for number in range(120):
        if at(number + 1).day == 1:
            table.report(number, 3000)
        table.report(number, 1000)
    assert table.volume(120, 3000) == "critical"


def test_a_repeated_warning_escalates_only_where_warnings_are_rare(rig):
    table = rig("volume: {expected: 1000, warn: 5%}")
    verdicts = table.history(*[900, 1000, 1000, 1000, 1000] * 3, 900, 900)
    assert verdicts[-2:] == ["warn", "warn"]


def test_a_stated_threshold_holds_a_lasting_shift_every_day(rig):
    table = rig("volume: {expected: 1000, critical: 35%}")
    table.history(*[500] * 8)
    assert table.held == list(range(8))


def test_an_expected_peak_widens_the_band_and_leaves_the_level(rig):
    table = rig("volume: true")
    table.history(*[1000] * 21, 3000)
    catalog = table.world.snapshot.catalog
    assert expect(PAYMENTS, table.last, catalog, Acceptance(at(22), "on-call", "a sale", []))
    assert table.history(1000, 3000, 9000, 400, first=22) == ["ok", "ok", "critical", "critical"]


def test_a_null_rate_widens_to_its_column_s_spread(rig):
    table, chance = rig("null_rate: true"), random.Random(3)
    for number in range(40):
        share = min(0.4 + 0.01 * number * chance.uniform(-1, 1), 0.7)
        table.report(number, 1000, nulls={"gust": round(1000 * share), "id": 0})
    assert len(table.held) <= 2
    table.report(40, 1000, nulls={"gust": 400, "id": 100})
    assert [finding.column for finding in table.last.breaches] == ["id"]


def test_stated_checks_are_filled_from_the_warehouse_too(rig):
    table = rig("{volume: true, null_rate: true, distribution: amount}", stored=True)
    for number in range(-21, 0):
        table.store(number, 800)
    table.load(0, 400, currency="null", amount="1000 + i")
    assert {found.check for found in table.last.breaches} == {"volume", "null_rate", "distribution"}


def test_a_long_tail_is_kept_and_a_fault_of_some_days_is_left_out():
    def left_out(*extremes):
        values = [1, 1.1, 0.9, 1.05, 0.95] * 8 + list(extremes)
        samples = [Sample(day - 60, value, "") for day, value in enumerate(values)]
        return len(outliers(samples, Scale.PLAIN, 0.1, Margin(4, 4, 2)))

    assert (left_out(1.3, 1.55, 2, 2.9), left_out(*[2.9] * 8)) == (0, 8)
