"""Duplicates, the order of arrival and restarts change nothing."""

import json
import random

import pytest

from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.lineage.runs import attempts
from tests.captured import captured_events
from tests.support.world import at, dataset, day, event, project

TABLES = "abcdef"


def known(platform):
    """The graph, runs and writes, without the numbers that the store gave them."""
    snapshot = platform.snapshot
    graph, state = snapshot.graph, snapshot.state
    runs = map(state.runs.get, range(1, state.head.counters.get("run", 0) + 1))
    return {
        "datasets": {
            one: (facts.schema, facts.lineage, facts.shape, facts.mode, facts.is_dropped)
            for one in graph.datasets
            for facts in [graph.facts(one)]
        },
        "edges": sorted(graph.datasets.edges),
        "jobs": {key: (job.name, job.owner, graph.outputs(job)) for key, job in state.jobs.items()},
        "runs": {(run.job, run.run_id): attempts(run) for run in runs},
        "writes": {
            (one, w.job, w.run_id, w.at): (w.started, w.reads, w.window, w.nominal, w.mode, rows(w))
            for one in graph.datasets
            for w in snapshot.write_history.since(one)
            if w.job
        },
    }


def rows(write):
    counts = {source: one.rows for source, one in write.measurements.items()}
    return {source: count for source, count in counts.items() if source in ("events", "dbt")}


def arrived(world, events):
    """Everything arrives after the fact, so that no order dates an event ahead of the clock."""
    platform = world(start=max(one.time for one in events))
    platform.enter(*events)
    return platform


def assert_any_order_agrees(world, events, chance, shuffles):
    expected = known(arrived(world, events))
    for _ in range(shuffles):
        shuffled = events + chance.sample(events, len(events) // 4)
        chance.shuffle(shuffled)
        platform = arrived(world, shuffled)
        assert known(platform) == expected
        platform.restart()
        assert known(platform) == expected


def random_week(chance):
    """Each event of a run tells only a part of the story."""
    for number in range(6):
        parent, window = f"workflow-{number}", day(number - 1)
        yield event("START", "workflow", parent, at(number), window=window)
        for job in chance.sample(range(1, 8), 4):
            table = 1 + job % 5
            kinds = ["START", "RUNNING", "RUNNING", chance.choice(["COMPLETE"] * 3 + ["FAIL"])]
            for step, kind in enumerate(kinds[: chance.choice([2, 4, 4, 4])]):
                schema = chance.choice([None, {"id": "int"}, {"id": "text"}])
                count = chance.choice([None, 0, 10])
                output = dataset(TABLES[table], rows=count, schema=schema)
                facets = {"jobType": {"processingType": "STREAMING"}} if job == 7 else {}
                if chance.random() < 0.1:
                    facets["ownership"] = {"owners": [{"name": f"team-{job}"}]}
                yield event(
                    kind,
                    f"job-{job}",
                    f"run-{number}-{job}",
                    at(number, f"01:{(step + 1) // 2 if job != 7 else step}"),
                    chance.sample(TABLES[:table], chance.randint(0, 1)) if job != 7 else ["a"],
                    [output] if chance.random() < 0.7 else [],
                    job_facets=facets,
                    parent={"run": {"runId": parent}},
                )


@pytest.mark.parametrize("seed", range(5))
def test_any_order_gives_the_same_graph_runs_and_writes(world, seed):
    chance = random.Random(seed)
    events = [parse_event(json.dumps(one).encode()) for one in random_week(chance)]
    assert_any_order_agrees(world, events, chance, shuffles=3)


STORIES = [
    ("dbt-healthy", "dbt-nullspike", "dbt-restored"),
    ("dbt-healthy-first", "dbt-sqlerror", "dbt-nullspike-build"),
    ("dbt-microbatch", "dbt-microbatch-structured", "dbt-nullspike-structured"),
    ("airflow-scheduled", "airflow-backfill-nullspike", "airflow-backfill-restored-and-refail"),
    ("airflow-scheduled", "airflow-backfill-newdate", "airflow-dbt-nested"),
]


@pytest.mark.parametrize("files", STORIES, ids=lambda files: files[-1])
def test_real_events_in_any_order_give_the_same_graph_runs_and_writes(world, files):
    assert_any_order_agrees(world, captured_events(*files), random.Random(1), shuffles=2)


@pytest.mark.parametrize("files", STORIES[:4], ids=lambda files: files[-1])
def test_a_restart_after_every_entry_changes_no_notification(world, files):
    events = captured_events(*files)
    rules = project(reads=["payments.analytics.daily_revenue", "payments.reporting.LedgerExport"])
    steady, restarted = (world(rules, live=True, start=events[0].time) for _ in range(2))
    for one in events:
        restarted.restart()
        for platform in (steady, restarted):
            platform.now = max(platform.now, one.time)
            platform.enter(one)
    for platform in (steady, restarted):
        platform.wait(hours=1)

    assert steady.notifications
    assert restarted.notifications == steady.notifications
    assert restarted.deliveries == steady.deliveries


@pytest.mark.parametrize("seed", range(2))
def test_a_restart_changes_no_notification_of_a_random_week(world, seed):
    rules = project({"name": "f", "freshness": {"by": "03:00"}}, reads=["e", "f"])
    steady, restarted = world(rules, live=True), world(rules, live=True)
    for one in sorted(random_week(random.Random(seed)), key=lambda one: one["eventTime"]):
        restarted.restart()
        steady.send(one)
        restarted.send(one)

    assert steady.notifications
    assert restarted.notifications == steady.notifications
