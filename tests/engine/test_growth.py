"""The work follows the change. It is counted in calls and bytes, never in time."""

import cProfile
import pstats
from itertools import count, product

import msgspec
import pytest

from benchmarks import awkward
from benchmarks.shapes import entries_of, feed
from lineage_sentinel.model.commands import AddSilence
from lineage_sentinel.model.incidents import Milestone
from lineage_sentinel.quarantine.gate import Gate
from lineage_sentinel.rootcause.thresholds import CROWD, LONG_WALK
from tests.support.world import at, dataset, day, event, name, project

VOLUME = {"name": "*", "volume": {"expected": 1000}}
WIDE = [f"t{number}" for number in range(CROWD + 5)]


@pytest.fixture
def fed(world):
    """The engine after a shape."""

    def run(shape, size, call=lambda work, *arguments: work(*arguments)):
        platform = world(start=awkward.FIRST_NIGHT)
        platform.lease.release()
        return call(feed, platform.database, entries_of(awkward.SHAPES[shape](size)))

    return run


@pytest.mark.parametrize(
    "shape",
    [
        *("bad hub mended", "bad hub heard last", "bad line", "many roots", "many outputs"),
        *("many writers", "bad for days", "bad columns", "new paths", "swapped tables"),
    ],
)
def test_three_times_the_size_is_about_three_times_the_calls(fed, shape):
    few, many = cProfile.Profile(subcalls=False), cProfile.Profile(subcalls=False)
    fed(shape, 35, few.runcall)
    fed(shape, 105, many.runcall)
    assert pstats.Stats(many).total_calls < 4 * pstats.Stats(few).total_calls


def test_an_incident_keeps_little_of_each_further_table_however_deep(fed):
    sizes = []
    for tables in (220, 330):
        (incident,) = fed("bad line", tables).state.incidents.live.values()
        assert len(incident.affected) == tables
        sizes.append(len(msgspec.json.encode(incident)))
    assert (sizes[1] - sizes[0]) / 110 < 700


def test_an_incident_forgets_the_runs_of_long_ago(fed):
    (incident,) = fed("bad for days", 260).state.incidents.live.values()
    assert len(incident.groups) < 210 and len(incident.bad_writes) == 250


def test_a_timeline_keeps_its_ends_and_all_that_people_were_told(fed):
    (incident,) = fed("bad hub", 3).state.incidents.live.values()
    first = list(incident.timeline)
    for number in range(2000):
        what = Milestone.ACKNOWLEDGED if number == 700 else Milestone.REOPENED
        incident.note(at(0), what, str(number))

    kinds = [entry.what for entry in incident.timeline]
    assert len(kinds) <= 300 and incident.timeline[: len(first)] == first
    assert (kinds.count("omitted"), kinds.count("acknowledged")) == (1, 1)
    assert incident.timeline[-1].text == "1999"


def build(platform, pipeline, night, rows):
    runs = count()
    for table, inputs in pipeline.items():
        time, run = at(night, f"02:00:{next(runs)}"), platform.new_run()
        output = dataset(table, rows=rows)
        platform.send(event("COMPLETE", table, run, time, inputs, [output], window=day(night - 1)))


def test_one_urgent_breach_in_a_crowd_pages_at_once(world):
    minor = VOLUME | {"severity": {"volume": "P2"}}
    platform = world(project(minor, {"name": "bills", "severity": {"volume": "P1"}}))
    star = {"hub": [], **{table: ["hub"] for table in (*WIDE, "bills")}}
    build(platform, star, 0, 1000)
    build(platform, star, 1, 10)

    assert platform.told("ticket", "page") == [("ticket", "hub"), ("page", "hub")]
    assert platform.pages[0].at == platform.now


def test_a_team_hears_of_its_table_in_a_crowd(world):
    platform = world(project(VOLUME, {"name": WIDE[-1], "inform": ["other"]}, reads=["hub"]))
    star = {"hub": [], **{table: ["hub"] for table in WIDE}}
    build(platform, star, 0, 1000)
    build(platform, star, 1, 10)

    (incident,) = platform.snapshot.state.incidents.live.values()
    assert incident.informed_teams == {"other"}


def test_late_news_of_a_root_reaches_the_end_of_a_long_line(world):
    tables = [f"t{number}" for number in range(LONG_WALK + 10)]
    line = dict(zip(tables, ([name] for name in ["source", *tables]), strict=False))
    platform = world(project(VOLUME, reads=[tables[-1]]))
    build(platform, {"source": []} | line, 0, 1000)
    build(platform, line, 1, 10)
    platform.wait(minutes=5)
    late = dataset("source", rows=10)
    platform.send(event("COMPLETE", "source", "late", at(1, "01:00"), [], [late], window=day(0)))

    (incident,) = platform.incidents
    assert (incident["root"], len(incident["affected"])) == (name("source").to_json(), 41)
    assert platform.paged == ["t0"]
    evidence = platform.incident(incident["id"])["breaches"][-1]["evidence"]
    assert len(evidence) == 12 and evidence[6]["note"].startswith("(by way of 29 more) ")


def test_a_long_storm_page_lists_its_first_and_its_newest(world):
    platform = world(project(VOLUME, reads=["*"]))
    build(platform, {f"t{number}": [] for number in range(30)}, 0, 10)
    platform.wait(minutes=1)

    update = platform.notifications[-1]
    lines = [line.split()[0] for line in update.sections[0].lines]
    assert update.summary.startswith("Page storm: 25 more incidents")
    assert (len(lines), lines[0], lines[10], lines[-1]) == (21, "INC-6", "(5", "INC-30")


def test_the_gate_names_a_long_quarantine_as_one_stretch_and_opens_beside_it(world):
    platform = world(project(VOLUME))
    for night in range(CROWD + 6):
        build(platform, {"sales": []}, night, 10 if night > 1 else 1000)

    answer = Gate(platform.snapshot).ask(name("sales"), None, None)
    assert len(answer.holds) == CROWD + 4 and answer.reason.count("2026-") == 2
    assert platform.is_open("sales", 0) and not platform.is_open("sales", 5)

    platform.run("sales", job="sales", window=day(5), rows=1000)
    assert platform.is_open("sales", 5) and not platform.is_open("sales", 6)


def test_a_breach_that_a_silence_no_longer_covers_is_announced(world):
    platform = world(project({"name": "mart", "volume": {"expected": 1000}}, reads=["bills"]))
    platform.run("bills", ["mart"])
    platform.run("mart", ["staged"], rows=1000)
    platform.run("staged", ["old"])
    platform.command(AddSilence("on-call", "old", "it is being retired", at(9), downstream=True))
    platform.run("mart", ["staged"], rows=10)
    platform.wait(minutes=10)
    assert platform.paged == []

    platform.run("staged", ["new"])
    assert platform.paged == ["mart"]


def test_a_failure_in_a_cycle_is_traced_round_it_only_until_nothing_is_added(world):
    platform = world(project(reads=["a"]))
    platform.run("a", ["b"])
    platform.run("b", ["a"])
    platform.run("a", ["b"], end="FAIL")
    platform.wait(hours=1)

    assert [step["job"]["name"] for step in platform.plan()["steps"]] == ["build.a", "build.b"]


def test_faults_that_change_their_kind_at_each_layer_are_followed_once(world):
    def calls(layers):
        platform = world(project(VOLUME | {"schema": {"required": ["id"]}}, reads=["*"]))
        profile = cProfile.Profile(subcalls=False)
        for layer, place in product(range(layers), range(3)):
            table, is_short = f"t{layer}_{place}", layer % 2 == 0
            schema = {"id" if is_short else "other": "int"}
            output = dataset(table, rows=10 if is_short else 1000, schema=schema)
            inputs = [f"t{layer - 1}_{above}" for above in range(3) if layer]
            time, run = at(0, f"02:{layer:02}:0{place}"), platform.new_run()
            profile.runcall(platform.send, event("COMPLETE", table, run, time, inputs, [output]))
        platform.wait(minutes=10)
        assert platform.paged == ["t0_0", "t0_1", "t0_2"]
        return pstats.Stats(profile).total_calls

    assert calls(9) < 4 * calls(5)


def test_layers_of_failed_jobs_keep_each_root_once(world):
    platform = world(project({"name": "*", "freshness": {"by": "07:00"}}, reads=["*"]))
    for night, layer, place in product(range(6), range(6), range(3)):
        inputs = [f"t{layer - 1}_{above}" for above in range(3) if layer]
        start, end = at(night, f"02:{layer}{place}"), "FAIL" if night == 5 else "COMPLETE"
        platform.run(f"t{layer}_{place}", inputs, start=start, minutes=0.5, end=end)
    platform.until(at(5, "09:00"))

    assert platform.paged == ["t0_0", "t0_1", "t0_2"]
    assert max(len(breach.causes) for breach in platform.snapshot.state.breaches.values()) == 3
