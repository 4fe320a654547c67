import json
import random
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pytest
import yaml

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.onboarding.from_history import adopt_history, null_rate_for
from lineage_sentinel.reports.landings import freshness_for
from tests.support.world import at, dataset, day, event, name, project


def landed(table, time, reads=(), window=None, **numbers):
    run = f"{table}{time}"
    return event("COMPLETE", table, run, time, reads, [dataset(table, **numbers)], window=window)


def live(platform, events):
    parsed = sorted((parse_event(json.dumps(one).encode()) for one in events), key=lambda e: e.time)
    platform.driver.apply(platform.log.append([(one.time, one) for one in parsed]))
    platform.now = parsed[-1].time


def nightly(table, days=range(15), rows=lambda _: 1000, **more):
    return [landed(table, at(n, "02:10"), rows=rows(n), **more) for n in days]


def proposals(platform):
    return {one["name"]: one for one in adopt_history(platform.view)["datasets"]}


def shop():
    """Three weeks. The orders lose their emails on day 9, and come eight hours late on day 16."""
    noise, events = random.Random(1), []
    for n in range(21):
        time = at(n, "10:00" if n == 16 else "02:00") + timedelta(minutes=noise.randrange(30))
        rows = round(30_000 * noise.uniform(0.97, 1.03))
        nulls = {"email": rows * 40 // 100 if n == 9 else rows * 2 // 100, "id": 0}
        nulls["coupon"] = round(rows * noise.uniform(0.2, 0.7))
        events.append(landed("orders", time, ["vendor"], day(n - 1), rows=rows, nulls=nulls))
        then = time + timedelta(hours=1)
        events.append(event("START", "revenue", f"revenue{then}", time, ["orders"], ["revenue"]))
        events.append(landed("revenue", then, ["orders"], day(n - 1), rows=50))
        events.append(landed("scratch", then, ["orders"], rows=7))
    return sorted(events, key=lambda one: one["eventTime"])


def test_the_proposals_page_for_the_two_faults_and_for_nothing_else(cli, write, tmp_path):
    cli("init")
    write("routing/app.yml", {"consumers": [{"name": "app", "tier": "T0", "reads": "revenue"}]})
    events = write("events.jsonl", shop())
    cli("replay", events, "--db", "sqlite:///sentinel.db")

    result = cli("init", "--from-history", "--json").json

    orders, revenue = yaml.safe_load((tmp_path / "expectations/from-history.yml").read_text())[
        "datasets"
    ]
    assert orders.pop("volume")["expected"] == pytest.approx(30_000, rel=0.02)
    assert orders == name("orders").to_json() | {
        "freshness": {"by": "05:00"},
        "null_rate": {"columns": {"email": "2%", "id": "0%"}},
    }
    assert (revenue["freshness"], revenue["volume"]) == ({"by": "06:00"}, {"expected": 50})
    assert result["datasets"][2]["left_out"]["volume"] == "no job reports writing it"
    pages = [(one["at"], one["root"]) for one in result["trial"]["pages"]]
    assert [(time[:10], root["name"]) for time, root in pages] == [
        ("2026-03-11", "orders"),
        ("2026-03-18", "orders"),
    ]
    replayed = cli("replay", events, "--json").json["notifications"]
    assert [(one["at"], one["root"]) for one in replayed if one["kind"] == "page"] == pages

    again = cli("init", "--from-history").out
    assert "not proposed: freshness, volume, null_rate (the project already says)" in again
    assert "nothing was written" in again


def test_it_adds_only_what_the_project_leaves_unsaid_and_replaces_no_file(world, tmp_path):
    own = {"name": "mar*", "volume": False, "freshness": {"by": "11:00"}}
    platform = world(project(own, reads=["mart"]))
    live(platform, nightly("mart", nulls={"id": 0}))
    (tmp_path / "expectations").mkdir()
    (tmp_path / "expectations/from-history.yml").write_text("# mine\n")

    result = adopt_history(platform.view)

    assert list(result["datasets"][0]["checks"]) == ["null_rate"]
    assert result["written"] == [str(tmp_path / "expectations/from-history-2.yml")]
    assert (tmp_path / "expectations/from-history.yml").read_text() == "# mine\n"


def test_it_says_when_there_is_too_little_history(world, tmp_path):
    platform = world(project(reads=["mart"]))
    live(platform, nightly("mart", range(5)))

    reasons = proposals(platform)["mart"]["left_out"]

    assert set(reasons.values()) == {"too little history: 5 of the 14 days needed"}
    assert not (tmp_path / "expectations").exists()


@pytest.mark.parametrize(
    ("reads", "days", "complaint"),
    [([], 1, "name one under routing/"), (["mart"], 0, "no history"), (["typo"], 1, "no consumer")],
)
def test_it_says_what_it_lacks_to_begin(world, reads, days, complaint):
    platform = world(project(reads=reads))
    platform.send(*nightly("mart", range(days)))

    with pytest.raises(UsageError, match=complaint):
        adopt_history(platform.view)


def test_tables_of_every_habit_get_what_suits_them_and_no_page(world):
    platform, noise = world(project(reads=["*"])), random.Random(2)
    events = [
        *nightly("quiet_weekends", range(28), lambda n: 200 if n % 7 > 4 else 1000),
        *nightly("weekdays", [n for n in range(28) if n % 7 < 5]),
        *nightly("noisy", range(28), lambda _: noise.randint(880, 1120)),
        *nightly("wild", range(28), lambda _: noise.randint(10, 2000)),
        *nightly("newcomer", range(10, 28)),
        *nightly("retired", range(10)),
        *(landed("redone", at(n, "02:00"), window=day(n - 1)) for n in range(28)),
        *(landed("redone", at(n, "15:00"), window=day(n - 5)) for n in range(28)),
    ]
    live(platform, events)

    result = adopt_history(platform.view)

    found = {one["name"]: one["checks"] | one["left_out"] for one in result["datasets"]}
    assert found["quiet_weekends"]["volume"] is True
    assert found["weekdays"]["freshness"] == {"by": "05:00", "days": "mon-fri"}
    assert int(found["noisy"]["volume"]["warn"].rstrip("%")) > 15
    assert found["wild"]["volume"] == "its row counts vary too much"
    assert found["retired"]["freshness"].startswith("nothing has landed since 2026-03-11")
    assert found["newcomer"]["freshness"] == found["redone"]["freshness"] == {"by": "05:00"}
    assert result["trial"]["pages"] == []


def test_an_hourly_table_pages_for_its_one_outage(world):
    platform = world(project(reads=["clicks"], timezone="America/New_York"))
    times = [time for time in every(range(14), HOURS) if not at(9, "03:00") < time < at(9, "09:00")]
    local = [time.astimezone(ZoneInfo("America/New_York")) for time in times]
    live(platform, [landed("clicks", time, rows=100 + 20 * time.hour) for time in local])

    result = adopt_history(platform.view)

    assert result["datasets"][0]["checks"] == {"freshness": {"max_age": "2h"}, "volume": True}
    assert [page["at"][:10] for page in result["trial"]["pages"]] == ["2026-03-11"]


def test_names_from_events_stay_text(world, tmp_path):
    tables = ["a*", "no", "x: [1]\n- y", "${HOME}"]
    platform = world(project(reads=["*"]))
    live(platform, [e for one in tables for e in nightly(one, nulls={"on": 0, "${HOME}": 0})])

    adopt_history(platform.view)

    rules = load_project(tmp_path, {}).rules
    covered = [one for one in (*tables, "ab") if rules.contract([name(one)]).null_rate]
    assert covered == tables[:3]
    assert rules.contract([name("no")]).null_rate.columns == {"on": 0}


def every(days, clocks):
    return [at(n, clock) for n in days for clock in clocks]


WEEKS = range(21)
WORKDAYS = [n for n in WEEKS if n % 7 < 5]
HOURS = [f"{hour}:05" for hour in range(24)]


@pytest.mark.parametrize(
    ("landings", "zone", "promise"),
    [
        (every(WEEKS, ["02:10"]), "Asia/Kolkata", {"by": "10:00"}),
        (every(WORKDAYS, ["20:00"]), "Asia/Tokyo", {"by": "08:00", "days": "tue-sat"}),
        (every(WEEKS, ["12:10"]), "America/New_York", {"by": "11:00"}),  # the clocks go forward
        (every(range(7, 21), ["04:30"]), "America/New_York", {"max_age": "26h"}),  # 23:30 in winter
        (every(WEEKS, ["00:30"]), "UTC", {"by": "03:00"}),
        (every(WORKDAYS, ["23:00"]), "UTC", {"max_age": "26h", "days": "mon-fri"}),
        (
            [at(n, "00:05") - n % 2 * timedelta(minutes=10) for n in WEEKS],
            "UTC",
            {"max_age": "26h15m"},
        ),
        (every(set(WEEKS) - {9}, ["02:10"]), "UTC", {"by": "05:00"}),
        (every([0, 7, 14], ["06:00"]), "UTC", {"by": "09:00", "days": "mon"}),
        (every(WEEKS[::3], ["06:00"]), "UTC", {"max_age": "74h"}),
        (every(WEEKS, HOURS), "UTC", {"max_age": "2h"}),
        (every(set(WEEKS) - {9}, HOURS), "UTC", {"max_age": "2h"}),
        (every(WORKDAYS, HOURS[9:18]), "UTC", {"max_age": "18h", "days": "mon-fri"}),
        (every([0, 1, 5, 6, 8, 15, 16, 18, 24, 27], ["11:00"]), "UTC", None),
        (every([0, 3, 7, 10], ["11:00"]), "UTC", None),  # twice is chance
        (every(set(WEEKS) - {3, 8, 12, 18}, ["02:10"]), "UTC", None),
    ],
)
def test_the_promise_fits_the_rhythm(landings, zone, promise):
    assert freshness_for(landings, ZoneInfo(zone), ()) == promise


def test_holidays_are_no_missed_days():
    mondays_off = {date(2026, 3, 9), date(2026, 3, 16)}
    landings = every(set(WORKDAYS) - {7, 14}, ["02:10"])

    assert freshness_for(landings, ZoneInfo("UTC"), mondays_off)["days"] == "mon-fri"


def test_null_rates_are_proposed_for_a_wide_table(world):
    platform, nulls = world(), {f"column_{number}": 10 for number in range(20)}
    for number in range(5):
        platform.run("wide", start=at(number), rows=1000, nulls=nulls)

    assert null_rate_for(platform.writes("wide")) == {"columns": dict.fromkeys(nulls, "1%")}
