"""A window that is written again as it fills is compared with others at the same age."""

import random
from datetime import timedelta

import pytest

from tests.support.world import at, dataset, day, project


def platform_for(world, **volume):
    jobs = [{"name": "build.t", "writes": "partition"}]
    return world(project({"name": "t", "volume": volume or True}, reads=["t"], jobs=jobs))


def write(platform, number, hours, rows):
    start = at(number) + timedelta(hours=hours)
    platform.run("t", start=start, minutes=0, window=day(number), rows=round(rows))
    (finding,) = platform.writes("t")[-1].findings
    return finding.status


def fill(platform, days, hours=(4, 8, 12, 16, 20, 25), jitter=0.0):
    """A thousand rows come in each hour."""
    rng = random.Random(1)
    times = ((number, hour + rng.uniform(0, jitter)) for number in days for hour in hours)
    return {write(platform, number, hour, 1000 * min(hour, 24)) for number, hour in times}


@pytest.mark.parametrize(("volume", "jitter"), [({}, 0), ({}, 2.5), ({"expected": 24_000}, 0)])
def test_a_day_that_is_still_filling_is_not_a_short_day(world, volume, jitter):
    platform = platform_for(world, **volume)
    assert fill(platform, range(15), jitter=jitter) == {"learning", "ok"}


@pytest.mark.parametrize("hour", [8, 14, 25])
def test_a_day_that_fills_too_slowly_is_short_at_any_age(world, hour):
    platform = platform_for(world)
    fill(platform, range(8))
    assert write(platform, 8, hour, 300 * hour) == "critical"


def test_a_day_that_is_written_again_when_full_is_not_too_long(world):
    platform = platform_for(world)
    fill(platform, range(9), hours=(4, 8, 12))
    assert write(platform, 8, 40, 24_000) == "ok"


def test_late_rows_are_expected_at_the_age_that_they_usually_come(world):
    platform, statuses = platform_for(world), set()
    for number in range(2, 20):
        for back, rows in ((2, 10_000), (1, 9_500), (0, 6_000)):
            statuses.add(write(platform, number - back, 27 + 24 * back, rows))
    assert statuses == {"learning", "ok"}
    assert write(platform, 18, 75, 6_000) == "critical"
    assert write(platform, 20, 33, 6_000) == "ok"


def test_one_early_look_at_today_is_not_judged_short(world):
    platform = platform_for(world)
    fill(platform, range(8), hours=[27])
    assert write(platform, 8, 11, 9_000) == "learning"
    assert write(platform, 8, 27, 9_000) == "critical"


def test_a_snapshot_of_today_is_whole_when_it_is_written(world):
    platform = platform_for(world)
    for number in range(8):
        write(platform, number, 3, 1000)
    assert [write(platform, 8, 3, 400), write(platform, 8, 9, 1000)] == ["critical", "ok"]


@pytest.mark.parametrize(("full_builds", "table_rows"), [({0}, 5000), ({0}, 200), ({0, 3}, 5000)])
def test_an_incremental_table_s_full_builds_are_not_its_usual_batch(world, full_builds, table_rows):
    platform = world(project({"name": "t", "volume": True}, reads=["t"]))
    for number in range(19):
        rows = table_rows if number in full_builds else 10 if number == 18 else 100
        assert platform.paged == []
        platform.run(dataset("t", rows=rows), ["t"], start=at(number, "03:00"))
    platform.wait(minutes=3)
    assert platform.paged == ["t"]


@pytest.mark.parametrize(("first", "names_window"), [(5000, False), (200, False), (5000, True)])
def test_a_first_build_is_no_baseline_for_a_table_with_windows(world, first, names_window):
    jobs = [{"name": "build.t", "writes": "append", "window": "previous day"}]
    platform = world(project({"name": "t", "volume": True}, reads=["t"], jobs=jobs))
    for number, rows in enumerate([first, *[100] * 20, 10]):
        assert platform.paged == []
        window = {"window": day(number)} if names_window else {}
        platform.run("t", start=at(number + 1, "03:00"), rows=rows, **window)
    platform.wait(minutes=3)
    assert platform.paged == ["t"]


def test_a_day_with_a_quiet_night_is_not_judged_by_the_pace_of_its_afternoon(world):
    platform, rng, statuses = platform_for(world), random.Random(3), set()
    for number in range(12):
        for hour in range(2, 24, 3):
            rows = 50 * min(hour, 8) + 900 * max(hour - 8, 0)
            statuses.add(write(platform, number, hour + rng.uniform(0, 0.2), rows))
    assert statuses == {"learning", "ok"}
    assert write(platform, 12, 2, 20) == "critical"


def test_a_month_to_date_is_not_short_on_its_first_day(world):
    platform = platform_for(world)
    for number in range(20, 64):
        first = at(number).replace(day=1)
        month = (first, (first + timedelta(days=32)).replace(day=1))
        platform.run("t", start=at(number + 1, "00:30"), window=month, rows=500 * at(number).day)
    platform.wait(minutes=3)
    assert platform.paged == []
