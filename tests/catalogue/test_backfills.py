"""A real `backfill apply` with no server up, and what the catalogue later hears of it."""

import json
from collections import defaultdict

import pytest

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.model.commands import ClaimTask
from lineage_sentinel.model.log import RulesLoaded, Served
from lineage_sentinel.store.log import Log
from tests.support.shop import PARENTS, Killed, Shop
from tests.support.world import day


@pytest.fixture
def shop(tmp_path, catalogue):
    shop = Shop(tmp_path)
    shop.settings["catalogue"] = catalogue.url
    shop.past()
    Log(shop.database).append([(shop.now, Served())])
    yield shop
    shop.database.close()


def runs(catalogue):
    """Each backfill run's job, with the types of its events."""
    found = defaultdict(list)
    for event in catalogue.events:
        if event["job"]["name"].startswith("backfill"):
            found[event["job"]["name"], event["run"]["runId"]].append(event["eventType"])
    return [(job, " ".join(states)) for (job, _), states in found.items()]


def test_each_task_is_a_child_run_with_its_datasets_and_its_window(shop, catalogue):
    shop.settings["catalogue"] = "${A_URL_THAT_ONLY_THE_SERVER_HAS}"
    shop.save()
    shop.apply()

    parent = catalogue.take_all(shop.database).events[0]
    jobs = ["backfill", *(f"backfill.build.{table}" for table in PARENTS)]
    assert sorted(runs(catalogue)) == sorted((job, "START COMPLETE") for job in jobs)
    [daily] = catalogue.ends("backfill.build.daily")
    facets = daily["run"]["facets"]
    assert facets["parent"]["run"]["runId"] == parent["run"]["runId"]
    assert facets["parent"]["job"]["name"] == parent["job"]["name"] == "backfill"
    nominal = [facets["nominalTime"][f"nominal{edge}Time"] for edge in ("Start", "End")]
    assert nominal == [edge.isoformat() for edge in day(1)]
    assert [one["name"] for one in daily["inputs"] + daily["outputs"]] == ["orders", "daily"]
    verdicts = catalogue.ends("checks.postgres_db_5432.daily")[-1]
    assert catalogue.events.index(verdicts) > catalogue.events.index(daily)
    assert catalogue.shown("daily") == {("null_rate", "email"): True}


def test_a_failed_task_fails_its_apply_and_the_next_apply_is_a_new_run(shop, catalogue):
    shop.flag("orders", "fail")
    shop.apply()
    shop.flag("orders", "fail", on=False)
    shop.apply()

    assert runs(catalogue.take_all(shop.database))[:4] == [
        ("backfill", "START FAIL"),
        ("backfill.build.orders", "START FAIL"),
        ("backfill", "START COMPLETE"),
        ("backfill.build.orders", "START COMPLETE"),
    ]
    failed = catalogue.ends("backfill.build.orders")[0]
    assert failed["run"]["facets"]["errorMessage"]["message"] == "the job failed"
    assert str(shop.folder) not in json.dumps(catalogue.events)


def test_an_apply_that_stops_between_tasks_is_not_complete(shop, catalogue):
    def stop_after_the_first(command, send):
        if isinstance(command, ClaimTask) and shop.ran:
            raise Killed
        return send(command)

    with pytest.raises(Killed):
        shop.drive(around=stop_after_the_first)

    assert runs(catalogue.take_all(shop.database)) == [
        ("backfill", "START ABORT"),
        ("backfill.build.orders", "START COMPLETE"),
    ]


def test_a_run_that_a_killed_apply_began_is_ended_by_the_next(shop, catalogue):
    assert shop.kill_at(3, arrives=False)
    assert catalogue.requests == []  # no command waits for it
    shop.apply()
    assert {states for _, states in runs(catalogue.take_all(shop.database))} == {"START COMPLETE"}
    assert len(runs(catalogue)) == 1 + len(PARENTS)


def test_shadow_mode_tells_of_no_backfill(shop, catalogue):
    shop.settings["shadow"] = True
    shop.save()
    rules = load_project(shop.folder, uses=()).rules
    Log(shop.database).append([(shop.now, RulesLoaded(rules.document))])
    assert shop.apply()["state"] == "done"
    assert catalogue.take_all(shop.database).events == []


def test_the_events_meet_the_specification(shop, catalogue, validate):
    described = shop.run_of("side", 2, shop.now)[0]
    described["outputs"][0]["facets"]["schema"] = {"fields": [{"name": "email", "type": "text"}]}
    shop.arrive(described)
    shop.flag("report", "fail")
    shop.apply()
    seen = set().union(*map(validate, catalogue.take_all(shop.database).events))
    assert {"parent", "nominalTime", "schema", "errorMessage", "processing_engine"} <= seen
