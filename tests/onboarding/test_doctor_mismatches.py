"""What `doctor` finds by holding the project against the store."""

import pytest
import yaml

from lineage_sentinel.model.log import Rejection
from lineage_sentinel.model.names import Name
from lineage_sentinel.onboarding.doctor.examination import mismatches
from lineage_sentinel.onboarding.doctor.findings import exit_status
from lineage_sentinel.store.lease import Lease
from tests.captured import captured_file
from tests.cli.conftest import cli as cli
from tests.cli.conftest import write as write
from tests.support.world import NAMESPACE, at, day, event, project

RAW, ORDERS = "shop.raw.payments", "shop.mart.orders"
PAGER = {"type": "pagerduty"}


def healthy(*datasets, **more):
    sound = {
        "runbooks": {"default": "https://wiki.example.com/{class}"},
        "receivers": {"pager": PAGER, "other-pager": PAGER, "tickets": {"type": "console"}},
        "jobs": [{"name": "build.*", "writes": "full"}],
    }
    return project(*datasets, **{"reads": [ORDERS]} | sound | more)


@pytest.fixture
def shop(world):
    def build(rules, **options):
        made = world(rules, **options)
        made.run(RAW, rows=10)
        made.run(ORDERS, [RAW], rows=10)
        return made

    return build


def troubles(world):
    found = (one.to_json() for one in mismatches(world.view))
    return {one["check"]: one for one in found if one["status"] in ("warn", "error")}


def pasted(finding):
    return yaml.safe_load(finding["paste"]["yaml"])


def test_a_healthy_project_has_no_trouble(shop):
    assert troubles(shop(healthy({"name": RAW, "volume": True}))) == {}


def test_a_new_store_gets_one_warning_which_becomes_an_error_after_a_day(world):
    new = world(healthy({"name": RAW, "namespace": NAMESPACE, "volume": True}))
    assert [(check, one["status"]) for check, one in troubles(new).items()] == [("events", "warn")]
    new.wait(days=2)
    assert exit_status(list(mismatches(new.view))) == 1


@pytest.mark.parametrize(
    ("entry", "meant"),
    [
        ({"name": "shop.raw.paymnets"}, RAW),
        ({"name": "raw.Payments"}, RAW),
        ({"name": "shop.marts.*"}, "shop.mart.*"),
        ({"name": RAW, "namespace": "postgres://other"}, f"{RAW} in {NAMESPACE}"),
    ],
)
def test_a_contract_that_matches_nothing_gets_the_nearest_name(shop, entry, meant):
    found = troubles(shop(healthy(entry | {"volume": True})))
    assert list(found) == ["contracts"]
    assert found["contracts"]["status"] == "error"
    assert found["contracts"]["details"][0].endswith(f"; did you mean {meant}?")


def test_a_table_that_may_not_have_run_yet_is_only_a_warning(shop):
    world = shop(healthy({"name": "shop.mart.refunds_v2"}))
    world.run("shop.mart.refunds_v1")
    found = troubles(world)["contracts"]
    assert (found["status"], found["details"]) == ("warn", ["shop.mart.refunds_v2"])


def test_reads_references_and_job_entries_are_matched_too(shop):
    references = [{"column": "payment_id", "to": "shop.raw.payment"}]
    jobs = [{"name": "build.*", "writes": "full"}, {"name": "build.shop.mart.ordres"}]
    rules = healthy({"name": ORDERS, "references": references}, reads=["mart.orders"], jobs=jobs)
    found = troubles(shop(rules))
    assert [found[check]["details"] for check in ("consumers", "references", "jobs")] == [
        [f"dashboard (T0) reads mart.orders; did you mean {ORDERS}?"],
        [f"{ORDERS} refers to shop.raw.payment; did you mean {RAW}?"],
        [f"build.shop.mart.ordres; did you mean build.{ORDERS}?"],
    ]


@pytest.mark.parametrize(
    ("namespace", "status"), [("postgresql://DB", "error"), ("postgres://replica:5432", "warn")]
)
def test_the_alias_offered_for_a_split_table_joins_it(shop, namespace, status):
    world = shop(healthy())
    world.run("export", [Name(namespace, ORDERS)])
    found = troubles(world)["namespaces"]
    assert (found["status"], pasted(found)) == (status, {"aliases": {namespace: NAMESPACE}})
    world.load(healthy(**pasted(found)))
    assert troubles(world) == {}


def test_a_copy_and_a_second_environment_are_not_split_tables(shop):
    world = shop(healthy())
    world.run(RAW, [Name("mysql://app", RAW)])
    world.run(Name("postgres://staging", ORDERS))
    assert troubles(world) == {}


def test_a_weekday_producer_is_quiet_after_two_missed_runs_but_not_over_a_weekend(world):
    world = world(healthy())
    for number in (0, 1, 2, 3, 4, 7, 8, 9, 10, 11):
        world.run(ORDERS, start=at(number, "02:00"))
    world.until(at(14, "12:00"))
    assert troubles(world) == {}
    world.until(at(15, "12:00"))
    assert troubles(world)["producers"]["status"] == "error"
    assert troubles(world)["producers"]["details"][0].startswith(
        "etl (example.com/tests): last heard 2026-03-13"
    )
    world.load(healthy(ignore={"namespaces": ["etl"]}))
    assert troubles(world) == {}


def test_a_t0_path_needs_owners_and_a_runbook(shop):
    rules = healthy(runbooks={}) | {"datasets": [{"name": ORDERS, "owner": "data", "runbook": "x"}]}
    world = shop(rules)
    world.run("shop.scratch.unread")
    found = troubles(world)
    assert (found["owners"]["status"], found["owners"]["details"]) == ("error", [RAW])
    assert found["runbooks"]["details"] == [RAW]
    datasets = rules["datasets"] + pasted(found["owners"])["datasets"]
    world.load(rules | pasted(found["runbooks"]) | {"datasets": datasets})
    assert troubles(world) == {}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"consumers": []}, "no consumer is T0 or T1"),
        ({"receivers": project()["receivers"]}, "only to the console"),
    ],
)
def test_a_project_that_would_wake_nobody_is_told(shop, change, words):
    assert words in troubles(shop(healthy() | change))["routing"]["summary"]


def test_the_entries_offered_for_assumed_jobs_settle_them(shop):
    world = shop(healthy(jobs=[{"name": f"build.{RAW}", "writes": "partition"}]))
    world.run("daily", window=day(0))
    jobs = pasted(troubles(world)["assumed"])["jobs"]
    assert [(one["name"], one.get("writes"), one.get("window")) for one in jobs] == [
        (f"build.{ORDERS}", "full", None),
        (f"build.{RAW}", None, "previous day"),
        ("build.daily", "partition", None),
    ]
    world.load(healthy(jobs=[*world.project.rules.document["jobs"], *jobs]))
    assert troubles(world) == {}


def test_a_check_that_events_cannot_feed_needs_a_warehouse(shop):
    contract = {"name": ORDERS, "volume": True, "duplicates": {"key": ["id"]}}
    world = shop(healthy(contract, warehouses=["postgres://db"]))
    found = troubles(world)
    assert list(found) == ["checks"]
    assert found["checks"]["details"] == [f"{ORDERS} in {NAMESPACE}: duplicates"]
    assert "No event uses postgres://db under" in found["checks"]["fix"]
    world.load(healthy(contract, warehouses=list(pasted(found["checks"])["warehouses"])))
    assert troubles(world) == {}


def test_a_check_on_a_source_that_nothing_writes_is_dead(shop):
    world = shop(healthy({"name": "vendor", "volume": True}))
    world.run(RAW, ["vendor"])
    (detail,) = troubles(world)["dead"]["details"]
    assert detail.startswith("vendor (volume): no write of it has been seen since watching began")


def test_only_the_last_days_rejections_are_counted(shop):
    world = shop(healthy())
    world.log.reject([Rejection("http", "it has no eventTime", "{}")] * 2, world.now)
    assert troubles(world)["rejected"]["details"] == ["2: it has no eventTime"]
    world.wait(days=2)
    assert troubles(world) == {}


def test_a_served_store_needs_an_engine_that_follows_these_files(shop):
    world = shop(healthy(), live=True)
    assert "no server is running" in troubles(world)["server"]["summary"]
    assert Lease(world.database, lambda: world.now).take()
    assert troubles(world) == {}
    world.project = shop(healthy(timezone="Asia/Kolkata")).project
    assert "other rules" in troubles(world)["server"]["summary"]


def test_a_page_that_waits_in_the_outbox_is_an_error(shop):
    world = shop(healthy(), live=True)
    world.test(ORDERS, email=False)
    world.wait(minutes=3)
    assert "deliveries" not in troubles(world)
    world.wait(minutes=10)
    assert troubles(world)["deliveries"]["status"] == "error"


def test_many_tables_make_a_short_report_and_a_whole_document(cli, write):
    runs = [event("COMPLETE", f"job{n}", f"r{n}", at(0), [], [f"t{n}"]) for n in range(40)]
    cli("replay", write("events.jsonl", runs), "--db", "sqlite:///sentinel.db")
    shown = cli("doctor")
    assert shown.status == 0
    assert "and 35 more, which --json lists" in shown.out
    assert len(shown.out.splitlines()) < 50
    assumed = cli("doctor", "--json").json["findings"][-1]
    assert len(assumed["details"]) == len(pasted(assumed)["jobs"]) == 40


@pytest.mark.parametrize(
    ("captured", "errors"), [("dbt-healthy", []), ("airflow-scheduled", ["namespaces"])]
)
def test_real_events_raise_only_true_errors(cli, captured, errors):
    """Those Airflow tasks reach one database as localhost and as 127.0.0.1."""
    cli("replay", captured_file(captured), "--db", "sqlite:///sentinel.db")
    findings = cli("doctor", "--json").json["findings"]
    assert [one["check"] for one in findings if one["status"] == "error"] == errors


def test_an_imported_seed_is_not_expected_to_run(shop):
    jobs = [
        {"name": node, "writes": "full", "imported": True}
        for node in ("seed.shop.countries", "model.shop.gone")
    ]
    found = troubles(shop(healthy(jobs=jobs)))

    assert found["jobs"]["details"] == ["model.shop.gone"]


def test_default_monitors_are_no_trouble_where_events_count_the_rows(shop):
    assert troubles(shop(healthy({"name": "**", "monitor_paths": "light"}))) == {}


def test_light_with_nothing_to_count_rows_warns_and_auto_with_no_warehouse_is_an_error(world):
    platform = world(healthy({"name": "**", "monitor_paths": "light"}))
    platform.run(ORDERS, [RAW], rows=10)
    [finding] = troubles(platform).values()
    assert (finding["check"], finding["status"], finding["details"]) == ("monitors", "warn", [RAW])

    platform.load(healthy({"name": ORDERS, "monitor": "auto"}))

    [finding] = troubles(platform).values()
    assert finding["status"] == "error"
    assert finding["details"] == [f"{ORDERS} in {NAMESPACE}: monitor: auto"]


def test_a_partition_column_is_proposed_for_a_table_that_auto_scans_whole(world):
    auto = {"name": "shop.*", "monitor": "auto"}
    more = {"warehouses": [NAMESPACE], "jobs": [{"name": f"*{RAW}", "writes": "append"}]}
    more["jobs"].append({"name": f"*{ORDERS}", "writes": "full"})
    platform = world(healthy(auto, **more))
    for table, reads in ((RAW, []), (ORDERS, [RAW])):
        platform.run(table, reads, schema={"paid_on": "date", "updated_at": "timestamp"})

    entries = pasted(troubles(platform)["partitions"])["datasets"]

    assert entries == [{"name": RAW, "partition_by": "paid_on"}]
    platform.load(healthy(auto, *entries, **more))
    assert "partitions" not in troubles(platform)
