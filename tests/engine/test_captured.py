"""Real dbt and Airflow events, against what was really broken when they were captured."""

import pytest

from tests.captured import TRUTH, captured_events
from tests.support.world import project

DBT = [
    "dbt-healthy-first",
    "dbt-healthy",
    "dbt-healthy-structured",
    "dbt-sqlerror",
    "dbt-microbatch",
    "dbt-microbatch-structured",
    "dbt-nullspike",
    "dbt-nullspike-structured",
    "dbt-nullspike-build",
    "dbt-restored",
    "dbt-http",
    "dbt-healthy-catalog",
]
AIRFLOW = [
    "airflow-scheduled",
    "airflow-backfill-nullspike",
    "airflow-backfill-restored-and-refail",
    "airflow-backfill-newdate",
    "airflow-dbt-nested",
    "airflow-manual-nodate",
    "airflow-backfill-conf",
]
FIRST_VISIBLE = {"landing.payments": "raw.payments"}  # nothing checks the landing table
ALIASED = {"aliases": {"postgres://localhost:15432": "postgres://127.0.0.1:15432"}}
T0 = project(reads=["payments.*"], **ALIASED)
REVENUE = "payments.analytics.daily_revenue"


@pytest.fixture
def play(world):
    def played(rules, files, platform=None):
        for file in files:
            events = captured_events(file)
            platform = platform or world(rules, start=events[0].time)
            items = [(one.time, one) for one in events]
            effects = platform.driver.apply([one for one in platform.log.append(items) if one])
            assert all(one.incident for one in effects.notifications)
            platform.notifications += effects.notifications
            platform.now = platform.log.head().at
        return platform

    return played


def short(name):
    return name.removeprefix("payments.")


def true_roots(*files):
    roots = {one["root"] for one in TRUTH["scenarios"] if set(files) & set(one["files"])}
    return sorted({FIRST_VISIBLE.get(root, root) for root in roots if root})


def roots(platform, *statuses):
    chosen = (one for one in platform.incidents if not statuses or one["status"] in statuses)
    return sorted(short(one["root"]["name"]) for one in chosen)


@pytest.mark.parametrize("rules", [{}, T0], ids=["no project", "T0"])
@pytest.mark.parametrize("file", DBT + AIRFLOW)
def test_each_scenario_alone_has_one_incident_at_its_root(play, file, rules):
    platform = play(rules, [file])
    platform.wait(minutes=15)
    assert roots(platform) == true_roots(file)
    assert len(platform.pages) <= len(true_roots(file))


@pytest.mark.parametrize("rules", [{}, T0], ids=["no project", "T0"])
@pytest.mark.parametrize("files", [DBT, AIRFLOW, DBT + AIRFLOW], ids=["dbt", "airflow", "both"])
def test_chained_scenarios_have_one_incident_for_each_root_so_far(play, files, rules):
    platform = None
    for count, file in enumerate(files, 1):
        platform = play(rules, [file], platform)
        assert roots(platform) == true_roots(*files[:count]), file
    assert len(platform.paged) == len(set(platform.paged))


@pytest.mark.parametrize("spike", [file for file in DBT if "nullspike" in file])
def test_the_null_spike_pages_once_at_the_source_and_its_repair_resolves(play, spike):
    rules = project(reads=["payments.analytics.daily_revenue"])
    platform = play(rules, ["dbt-healthy", spike, "dbt-restored"])
    assert platform.told("page", "ticket", "resolve") == [
        ("page", "payments.raw.payments"),
        ("resolve", "payments.raw.payments"),
    ]


def test_the_tables_whose_tests_fail_are_affected_and_the_healthy_are_not(play):
    (scenario,) = (one for one in TRUTH["scenarios"] if "dbt-nullspike" in one["files"])
    (incident,) = play(T0, ["dbt-healthy", "dbt-nullspike"]).incidents
    affected = {short(one["name"]) for one in incident["affected"]}
    assert affected >= set(scenario["downstream_tests_fail"])
    assert affected.isdisjoint(scenario["unaffected"])


def edges(platform):
    graph = platform.snapshot.graph.datasets
    assert len({one.name for one in graph}) == len(graph), "a table is split between namespaces"
    return {(short(a.name), short(b.name)) for a, b in graph.edges}


@pytest.mark.parametrize("files", [["dbt-healthy"], ["dbt-healthy-structured"], DBT])
def test_dbt_gives_exactly_the_true_edges(play, files):
    assert edges(play({}, files)) == set(map(tuple, TRUTH["dbt_edges"]))


def test_airflow_gives_every_true_edge_that_its_events_name(play):
    misnamed = ("reporting.ledger_summary", "reporting.board_pack")  # reported as in `public`
    assert set(map(tuple, TRUTH["airflow_edges"])) - edges(play(ALIASED, AIRFLOW)) == {misnamed}


@pytest.mark.parametrize("file", ["dbt-microbatch", "dbt-microbatch-structured"])
def test_the_batches_of_one_model_are_one_write(play, file):
    platform = play({}, [file])
    assert len(platform.snapshot.write_history.since(platform.view.dataset(REVENUE))) == 1
