"""Real dbt, on PostgreSQL, reporting to a real server."""

import json

import pytest

from tests.support.waiting import wait_until

pytestmark = pytest.mark.live

# What each model that holds bad rows is built from, among the others that do.
TAINTED = {
    "analytics.int_payment_fees": [],
    "analytics.int_payment_refunds": [],
    "analytics.fct_payments": ["analytics.int_payment_fees", "analytics.int_payment_refunds"],
    "analytics.daily_revenue": ["analytics.fct_payments"],
    "analytics.customer_lifetime_value": ["analytics.fct_payments"],
}


@pytest.fixture(params=[[], ["--consume-structured-logs"]], ids=["artifacts", "structured-logs"])
def dbt(request, pipeline, server):
    def run(command, fails=False):
        pipeline.dbt(server, *request.param, command, fails=fails)

    return run


def ask(server, *arguments):
    ended = server.run(*arguments, "--json")
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


def paged_incident(server, pipeline, pagerduty):
    wait_until(lambda: pagerduty.triggers)
    [incident] = ask(server, "incidents", "list")["incidents"]
    [page] = pagerduty.pages
    assert incident["root"]["name"] == page["payload"]["source"] == pipeline.dataset("raw.payments")
    assert (incident["status"], incident["severity"]) == ("open", "P1")
    assert "merchant-dashboard (T0)" in page["payload"]["summary"]
    assert not pagerduty.resolves
    return incident


def assert_one_page_and_its_resolve(pagerduty):
    wait_until(lambda: pagerduty.resolves)
    [trigger], [resolve] = pagerduty.alerts, pagerduty.resolves
    assert resolve["dedup_key"] == trigger["dedup_key"]
    assert not pagerduty.open_alerts


def rebuilt(plan):
    """The tables that a plan writes, after checking that each follows its inputs."""
    tables = [out["name"].split(".", 1)[1] for step in plan["steps"] for out in step["outputs"]]
    for position, table in enumerate(tables):
        assert not set(TAINTED.get(table, [])) & set(tables[position:]), tables
    return sorted(tables)


def test_bad_rows_that_spread_page_once_at_their_source(dbt, pipeline, server, pagerduty):
    dbt("build")
    assert not pagerduty.requests

    pipeline.apply("null_spike")
    dbt("run")
    dbt("test", fails=True)
    incident = paged_incident(server, pipeline, pagerduty)
    breaches = ask(server, "incidents", "show", incident["id"])["breaches"]
    assert [one["dataset"]["name"] for one in breaches if one["check"] == "suite"] == [
        pipeline.dataset("analytics.fct_payments")
    ]
    plan = ask(server, "backfill", "plan", incident["id"])
    assert plan["restoration"] is None
    assert rebuilt(plan) == sorted(TAINTED)

    pipeline.apply("repair")
    dbt("run")
    dbt("test")
    assert_one_page_and_its_resolve(pagerduty)
    plan = ask(server, "backfill", "plan", incident["id"])
    assert plan["restoration"] > plan["onset"]
    # The run rebuilt the two plain tables. An incremental model keeps its old rows.
    assert rebuilt(plan) == sorted(table for table, inputs in TAINTED.items() if inputs)


def test_a_build_that_stops_at_the_source_pages_once(dbt, pipeline, server, pagerduty):
    dbt("build")
    assert not pagerduty.requests

    pipeline.apply("null_spike")
    dbt("build", fails=True)
    incident = paged_incident(server, pipeline, pagerduty)

    pipeline.apply("repair")
    dbt("build")
    assert_one_page_and_its_resolve(pagerduty)
    # dbt skipped every model below the source, so none ever held a bad row.
    assert rebuilt(ask(server, "backfill", "plan", incident["id"])) == []
