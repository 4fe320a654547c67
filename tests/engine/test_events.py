"""From what real producers send to runs and writes."""

import time
from itertools import permutations

import pytest
import sqlalchemy as sa

from lineage_sentinel.lineage.reads import fresh_at
from lineage_sentinel.model.names import Name
from lineage_sentinel.store import tables
from tests.support.world import NAMESPACE, at, dataset, day, event, name, project

STREAMING = {"jobType": {"processingType": "STREAMING"}}


def promised(freshness):
    return project({"name": "t", "namespace": NAMESPACE, "freshness": freshness}, reads=["t"])


def parents(platform, table):
    return [one.name for one in platform.snapshot.graph.parents(name(table))]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_events_of_a_run_add_up_in_any_order_and_it_is_checked_once(world, order):
    rules = project({"name": "t", "suite": "t.json"}, warehouses=[NAMESPACE])
    platform = world(rules, live=True, start=at(1, "02:00"))
    events = [
        event("START", "job", "1", at(1, "01:00"), ["a"], ["t"], window=day(0)),
        event("RUNNING", "job", "1", at(1, "01:01"), [], [dataset("t", rows=7)]),
        event("COMPLETE", "job", "1", at(1, "01:02")),
    ]
    platform.send(*(events[index] for index in order * 2))

    (write,) = platform.writes("t")
    assert (write.started, write.at, write.window) == (at(1, "01:00"), at(1, "01:02"), day(0))
    assert (write.reads, write.measurements["events"].rows) == ((name("a"),), 7)
    assert len(platform.requests) == 1


def test_a_start_that_arrives_days_late_joins_its_run(world):
    platform = world()
    platform.send(event("COMPLETE", "job", "1", at(0, "01:00"), [], ["t"]))
    platform.until(at(3))
    platform.restart()
    platform.send(event("START", "job", "1", at(0), ["a"], ["t"]))

    assert [(write.started, write.reads) for write in platform.writes("t")] == [
        (at(0), (name("a"),))
    ]


def test_a_start_and_then_silence_breaches_on_time(world):
    platform = world(promised({"by": "09:00"}))
    platform.run("t", start=at(0, "08:30"), end=None)
    platform.until(at(0, "12:00"))
    assert [(page.at, page.root.name) for page in platform.pages] == [(at(0, "09:00"), "t")]


def test_a_lone_fail_gives_lineage_and_no_write(world):
    platform = world()
    platform.send(event("FAIL", "job", "1", at(0), ["a"], ["t"]))
    assert (parents(platform, "t"), platform.writes("t")) == (["a"], [])


@pytest.mark.parametrize("step", [1, -1])
def test_a_run_that_says_both_complete_and_fail_wrote_and_freshened_nothing(world, step):
    platform = world(promised({"by": "09:00"}))
    platform.until(at(0, "02:00"))
    ends = [event(kind, "job", "1", at(0, "01:00"), [], ["t"]) for kind in ("COMPLETE", "FAIL")]
    platform.send(*ends[::step])
    assert platform.writes("t") == []
    assert fresh_at(name("t"), platform.snapshot.graph) is None

    platform.until(at(0, "09:05"))
    assert platform.paged == ["t"]


def test_one_run_id_under_two_jobs_mixes_no_edges(world):
    platform = world()
    platform.send(
        event("START", "one", "1", at(0), ["a"], ["x"]),
        event("COMPLETE", "two", "1", at(0, "00:01"), ["b"], ["y"]),
    )
    assert (parents(platform, "x"), parents(platform, "y")) == (["a"], ["b"])
    assert platform.writes("x") == []


def test_a_run_id_that_is_used_again_makes_a_second_write(world):
    platform = world()
    for hour in ("01", "02"):
        platform.send(
            event("START", "job", "1", at(0, f"{hour}:00"), [], ["t"]),
            event("COMPLETE", "job", "1", at(0, f"{hour}:30")),
        )
    assert [write.at for write in platform.writes("t")] == [at(0, "01:30"), at(0, "02:30")]


def test_leaving_the_schema_out_keeps_the_columns(world):
    platform = world(project(reads=["t"]))
    platform.run("t", schema={"id": "int"})
    platform.run("t")
    platform.run("child", [name("t").to_json() | {"facets": {"schema": {"fields": []}}}])
    assert platform.snapshot.graph.facts(name("t")).schema == {"id": "int"}
    assert platform.told() == []


def test_a_reader_that_lists_some_columns_does_not_take_the_others_away(world):
    platform = world()
    platform.run("t", schema={"id": "int", "email": "text"})
    platform.run("child", [dataset("t", schema={"id": "int"})])
    assert list(platform.snapshot.graph.facts(name("t")).schema) == ["id", "email"]


def test_a_stream_is_fresh_while_it_reports_and_stale_once_it_stops(world):
    platform = world(promised({"max_age": "3h"}))
    platform.send(event("START", "stream", "1", at(0), ["a"], ["t"], job_facets=STREAMING))
    assert parents(platform, "t") == ["a"]

    for hour in range(2, 24 * 9, 2):
        platform.send(event("RUNNING", "stream", "1", at(0, f"{hour}:00"), job_facets=STREAMING))
    assert platform.told() == []
    (run,) = platform.snapshot.state.runs.live.values()
    assert len(run.events) < 10
    assert len(platform.writes("t")) == 107

    platform.wait(hours=4)
    assert platform.paged == ["t"]


def test_huge_or_malformed_text_loses_no_lineage(world, database_url):
    platform = world(url=database_url)
    wide = dataset("x", schema={"f" * 250_000: "int"})
    platform.send(
        event("COMPLETE", "big", "1", at(0), ["a"], [wide], plan={"text": "p" * 25_000_000}),
        event("COMPLETE", "odd\0\ud800", "2\0", at(0), ["x"], ["nul\0", "lone\ud800", "y"]),
        event("COMPLETE", "long" * 5000, "3", at(0), ["y"], ["z", "n" * 20_000]),
    )
    assert [one["name"] for one in platform.lineage("z")["upstream"]] == ["y", "x", "a"]


@pytest.fixture
def server_in_tokyo(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        yield
    time.tzset()


def test_times_mean_the_same_in_any_server_zone(world, database_url, server_in_tokyo):
    platform = world(url=database_url)
    spellings = ["01:00:00", "02:00:00+01:00[Europe/Paris]", "01:00:00.000000001Z"]
    for clock in spellings:
        said = event("COMPLETE", "job", clock, at(0), [], ["t"])
        platform.send(said | {"eventTime": f"2026-03-02T{clock}"})
    platform.restart()

    assert [write.at for write in platform.writes("t")] == [at(0, "01:00")] * 3
    assert platform.log.head().at == at(0, "01:00")


def test_a_password_is_never_stored_or_sent(world, caplog):
    platform = world(project(reads=["t"]), live=True)
    table = Name("postgres://etl:hunter2@db:5432", "t")
    source = dataset(table, dataSource={"uri": "jdbc:postgresql://db/x?password=hunter2"})
    error = {"message": "cannot reach postgres://etl:hunter2@db"}
    platform.send(event("FAIL", "job", "1", at(0), [], [source], errorMessage=error))
    platform.wait(hours=1)

    with platform.database.reading() as connection:
        rows = [connection.execute(sa.select(one)).all() for one in tables.metadata.sorted_tables]
    assert platform.deliveries
    assert "hunter2" not in repr([tuple(row) for table in rows for row in table]) + caplog.text


def test_an_event_dated_next_year_is_flagged_and_freshens_nothing(world):
    platform = world(promised({"by": "09:00"}))
    platform.send(event("COMPLETE", "job", "1", at(365), ["a"], ["t"]))

    assert ["over a day ahead" in one.reason for _, one in platform.log.rejections(9)] == [True]
    assert (platform.snapshot.state.now, platform.writes("t")) == (at(0), [])
    platform.until(at(0, "09:05"))
    assert platform.paged == ["t"]


def test_a_bad_write_that_is_withdrawn_leaves_an_incident_that_a_good_one_resolves(world):
    platform = world(project(reads=["t"]))
    start, _ = platform.run("t")
    platform.test("t", email=False)
    platform.send(event("FAIL", "build.t", start["run"]["runId"], platform.now))
    platform.wait(minutes=5)
    assert platform.plan()["incident"] == platform.incident()["id"] == "INC-1"

    platform.run("t")
    platform.test("t", email=True)
    assert platform.told("page", "resolve") == [("page", "t"), ("resolve", "t")]


def failed_days(platform):
    return [write.window for write in platform.writes("t") if write.breaches]


def test_a_failed_test_that_overtakes_its_write_blames_its_own_day(world):
    platform = world(project(reads=["t"]))
    platform.run("t", window=day(0), start=at(1))
    platform.test("t", window=day(0), email=True)
    platform.test("t", window=day(1), time=at(2, "00:06"), email=False)
    platform.run("t", window=day(1), start=at(2))
    platform.wait(minutes=5)

    assert failed_days(platform) == [day(1)]
    assert platform.paged == ["t"]
    (step,) = platform.plan()["steps"]
    assert [one["start"] for one in step["windows"]] == [at(1).isoformat()]


def test_a_backfills_failed_test_is_not_claimed_by_another_days_write(world):
    platform = world(project(reads=["t"]), start=at(2))
    platform.run("t", window=day(0), start=at(2))
    platform.test("t", window=day(0), time=at(2, "00:10"), email=False)
    platform.run("t", window=day(1), start=at(2, "00:01"))
    assert failed_days(platform) == [day(0)]
