import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import LATEST, Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import WriteMode
from lineage_sentinel.onboarding.dbt.importer import import_dbt
from tests.support.world import NAMESPACE, World, dataset, event, name

ORDERS, RAW = "shop.marts.orders", "shop.raw.orders"
WAREHOUSE = {"warehouses": {NAMESPACE: "${NOT_SET}"}}


class Shop:
    """A dbt project, and a sentinel project beside it."""

    def __init__(self, root):
        self.dbt = shutil.copytree(Path(__file__).parent / "dbt_shop", root / "analytics")
        self.file = self.dbt / "manifest.json"
        self.manifest = json.loads(self.file.read_text())
        self.folder = root / "sentinel"
        self.orders = self.manifest["nodes"]["model.shop.orders"]
        self.source = self.manifest["sources"]["source.shop.app.orders"]
        self.statements = self.manifest["exposures"]["exposure.shop.statements"]

    def write(self, file, document):
        (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / file).write_text(yaml.safe_dump(document))

    def run(self, **options):
        self.file.write_text(json.dumps(self.manifest))
        self.result = import_dbt(self.dbt, self.folder, **options)
        self.project = load_project(self.folder, {}, uses=())
        self.rules = self.project.rules
        return self

    def contract(self, table):
        return self.rules.contract([name(table)])

    def job(self, node):
        return self.project.job([Name("dbt", node)])

    def why(self, what, resource):
        found = (one for one in self.result["skipped"] if resource["unique_id"] in one["nodes"])
        [reason] = [one["reason"] for one in found if one["what"] == what]
        return reason

    @property
    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def build(world, materialized=None):
    """As dbt-ol reports one build of `orders`."""
    said = {"dbt_model": {"config": {"materialized": materialized}}} if materialized else {}
    facets = {
        "jobType": {"integration": "DBT", "jobType": "MODEL"},
        "dbt_node": {"unique_id": "model.shop.orders"},
    }
    job, wrote = "shop.marts.shop.orders.build.run", [dataset(ORDERS, rows=9, **said)]
    world.wait(minutes=1)
    world.send(event("COMPLETE", job, world.new_run(), world.now, [RAW], wrote, job_facets=facets))


def test_owners_come_from_meta_then_groups(shop):
    shop.run()
    tables = ("shop.marts.customers", ORDERS, "shop.marts.daily_revenue", RAW)
    assert [shop.contract(one).owner for one in tables] == ["crm", "finance", "finance", "ingest"]
    assert "crm, finance, ingest" in shop.result["notes"][0]


def test_a_source_keeps_its_loader(shop):
    shop.source["loader"] = "fivetran"
    assert shop.run().contract(RAW).loader == "fivetran"


def test_an_imported_owner_is_warned_of_only_if_it_is_nearly_a_team(shop):
    shop.write("routing/routing.yml", {"teams": {"Finance": {}}})
    [warning] = shop.run().project.warnings
    assert "did you mean 'Finance'" in warning.message


def test_an_imported_owner_is_paged_once_it_is_a_team_and_never_loses_a_page(shop, tmp_path):
    routing = {"receivers": {"pager": {"type": "console"}}, "teams": {"data": {"page": "pager"}}}
    for team in ("data", "ingest"):
        routing["teams"][team] = {"page": "pager"}
        shop.write("routing/routing.yml", routing)
        world = World(tmp_path, shop.run().rules.document)
        build(world)
        world.run("shop.marts.daily_revenue", [ORDERS])
        world.test(RAW, email=False)
        world.wait(minutes=5)
        assert [(page.root.name, page.team) for page in world.pages] == [(RAW, team)]


def test_exposures_read_the_tables_behind_them(shop):
    shop.write("sentinel.yml", {"default_tier": "T3"})
    funnel, statements = shop.run().rules.consumers
    assert (funnel.tier, funnel.reads) == ("T3", ("shop.marts.sessions", RAW))
    assert (statements.tier, statements.reads) == ("T0", ("shop.marts.daily_revenue",))
    assert statements.contact == ("billing@example.com",)


def test_an_unclear_tier_is_reported_and_not_guessed(shop):
    shop.statements["config"]["meta"]["tier"] = 1
    assert "so it is T2" in shop.run().why("tier", shop.statements)
    assert any("nothing pages yet" in note for note in shop.result["notes"])


def test_only_keys_and_relationships_that_dbt_does_not_test_become_checks(shop):
    orders = shop.run().contract(ORDERS)
    assert orders.duplicates.key == ("id",)
    assert [(one.column, one.to, one.key) for one in orders.references] == [
        ("customer_id", "shop.marts.customers", "id"),
        ("country", "shop.raw.countries", "code"),
    ]
    assert shop.contract("shop.marts.sessions").duplicates.key == ("id", "at")
    assert shop.contract("shop.marts.customers").duplicates is None
    assert shop.contract("shop.marts.daily_revenue").duplicates is None  # its day repeats


def test_a_foreign_key_that_a_build_has_resolved_names_the_same_table(shop):
    shop.orders["columns"]["customer_id"]["constraints"][0]["to"] = '"shop"."marts"."customers"'
    assert shop.run().contract(ORDERS).references[0].to == "shop.marts.customers"


def test_with_no_warehouse_a_healthy_week_tells_nobody(shop, tmp_path):
    world = World(tmp_path, shop.run().rules.document, live=True)
    for _ in range(7):
        build(world)
        world.wait(days=1)
    assert world.told() == []
    assert "add dbt's warehouse" in shop.why("freshness", shop.source)


def test_with_a_warehouse_a_source_is_late_only_when_its_rows_stop(shop, tmp_path):
    shop.write("sentinel.yml", WAREHOUSE)
    world = World(tmp_path, shop.run().rules.document, live=True)
    build(world)
    world.run("shop.marts.daily_revenue", [ORDERS])
    stops = world.now + timedelta(hours=4)
    while world.now < stops + timedelta(hours=3):
        assert world.now >= stops + timedelta(hours=2) or world.told() == []
        world.wait(minutes=15)
        for request in [one for one in world.requests if one.latest]:
            assert (request.table, request.latest.column) == ("shop.raw.orders_v2", "loaded_at")
            world.answer(request, Measurement(LATEST, world.now, latest=min(world.now, stops)))
    assert world.paged == [RAW]
    assert shop.rules.contract([Name("postgres://laptop:5432", RAW)]).freshness is None


def test_new_rows_in_a_source_do_not_pass_for_the_mending_of_its_failed_test(shop, tmp_path):
    shop.write("sentinel.yml", WAREHOUSE)
    world = World(tmp_path, shop.run().rules.document, live=True)
    build(world)
    world.run("shop.marts.daily_revenue", [ORDERS])

    def test_then_load(passes):
        world.test(RAW, email=passes)
        for _ in range(3):
            world.wait(minutes=30)
            for request in [one for one in world.requests if one.latest]:
                world.answer(request, Measurement(LATEST, world.now, latest=world.now))

    test_then_load(passes=False)
    test_then_load(passes=False)
    assert world.told("page", "resolve") == [("page", RAW)]
    test_then_load(passes=True)
    assert world.told("page", "resolve") == [("page", RAW), ("resolve", RAW)]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"freshness": {"warn_after": {"count": 1, "period": "day"}}}, "only a warn_after"),
        ({"freshness": {"error_after": {"count": 1, "period": "day"}, "filter": "x"}}, "filter"),
        ({"loaded_at_field": "at; drop table orders"}, "not a plain column"),
        ({"loaded_at_field": None}, "missing"),
    ],
)
def test_freshness_that_cannot_be_measured_as_dbt_does_is_left_out(shop, change, reason):
    shop.write("sentinel.yml", WAREHOUSE)
    shop.source.update(change)
    assert reason in shop.run().why("freshness", shop.source)
    assert shop.contract(RAW).freshness is None


def test_among_several_warehouses_the_user_chooses(shop):
    urls = dict.fromkeys((NAMESPACE, "postgres://other:5432", "mysql://db:3306"), "x://y")
    shop.write("sentinel.yml", {"warehouses": urls})
    assert "mysql" not in shop.run().why("freshness", shop.source)
    assert shop.run(namespace=NAMESPACE).contract(RAW).freshness.max_age == timedelta(hours=2)
    with pytest.raises(UsageError, match="did you mean"):
        shop.run(namespace="postgres://db:5433")


@pytest.mark.parametrize(
    ("database", "schema", "in_events"),
    [
        ("shop", "marts", Name("snowflake://org-account", "SHOP.MARTS.ORDERS")),
        ("shop-42", "marts", Name("bigquery", "shop-42.marts.orders")),
        (None, "marts", Name("spark://host:443", "marts.orders")),
        ("", "marts", Name("clickhouse://host:8123", "marts.orders")),
        ("shop", "ci_0123456789abcdef0", Name("duckdb://shop.db", "shop.ci_{id}.orders")),
    ],
)
def test_names_are_those_of_each_adapters_events(shop, database, schema, in_events):
    shop.orders.update(database=database, schema=schema)
    assert shop.run().rules.contract([in_events]).owner == "finance"


def test_jobs_get_their_mode_and_a_runner(shop):
    shop.run()
    modes = [shop.job(f"model.shop.{one}").writes for one in ("customers", "orders", "sessions")]
    assert modes == [WriteMode.FULL, WriteMode.MERGE, WriteMode.PARTITION]
    assert shop.job("model.shop.orders").run.dbt.project == "../analytics"
    assert shop.job("model.shop.stg_orders").run is None


def test_a_manifest_away_from_its_project_gives_no_runner(shop):
    (shop.dbt / "dbt_project.yml").write_text("name: another")
    assert "not inside" in shop.run().why("runner", shop.orders)
    assert shop.job("model.shop.orders").run is None


def test_a_write_mode_yields_to_events_if_imported_but_not_if_declared(shop, tmp_path):
    def mode_after(materialized):
        world = World(tmp_path, shop.run().rules.document)
        build(world, materialized)
        extent = extent_of(world.writes(ORDERS)[-1], world.snapshot.catalog)
        return extent.mode, extent.is_assumed

    assert mode_after(None) == (WriteMode.MERGE, False)
    assert mode_after("table") == (WriteMode.FULL, False)
    shop.write("backfill/jobs.yml", {"jobs": [{"name": "model.*", "writes": "append"}]})
    assert mode_after("table") == (WriteMode.APPEND, False)


def test_the_users_entries_win_even_as_globs(shop):
    entries = [{"name": ORDERS, "owner": "mine"}, {"name": "shop.*", "duplicates": False}]
    shop.write("expectations/own.yml", {"datasets": entries})
    shop.write("backfill/own.yml", {"jobs": [{"name": "*", "run": {"dbt": {"target": "prod"}}}]})
    shop.write("routing/own.yml", {"consumers": [{"name": "funnel", "tier": "T1", "reads": RAW}]})
    orders = shop.run().contract(ORDERS)
    assert (orders.owner, orders.duplicates, len(orders.references)) == ("mine", None, 2)
    assert shop.job("model.shop.orders").run.dbt.target == "prod"
    assert [one.tier for one in shop.rules.consumers if one.name == "funnel"] == ["T1"]
    assert "Your own consumers replace these: funnel." in shop.result["notes"]


def test_importing_again_updates_its_own_files_and_no_other(shop):
    shop.write("routing/own.yml", {"teams": {"data": {}}})
    own = shop.files
    shop.run()
    shop.orders["config"]["group"] = "growth"
    shop.manifest["exposures"] = {}
    assert [one["change"] for one in shop.run().result["files"]] == [
        "updated",
        "removed",
        "unchanged",
    ]
    assert (shop.contract(ORDERS).owner, shop.rules.consumers) == ("growth", ())
    assert own.items() <= shop.files.items()


def test_two_dbt_projects_that_disagree_make_a_valid_project(shop):
    shop.run()
    shop.manifest["metadata"]["project_name"] = "web"
    shop.orders["config"]["group"] = "growth"
    shop.statements["depends_on"]["nodes"] = ["model.shop.customers"]
    assert shop.run().contract(ORDERS).owner == "finance"
    assert shop.rules.consumers_reading([name("shop.marts.daily_revenue")])
    assert shop.rules.consumers_reading([name("shop.marts.customers")])


def test_a_spoiled_import_is_replaced(shop):
    good = shop.run().files
    with (shop.folder / "routing/shop.imported.yml").open("a") as file:
        file.write("<<<<<<< HEAD\n")
    assert shop.run().files == good


@pytest.mark.parametrize(
    ("file", "cause"),
    [("backfill/shop.imported.yml", "was not written by"), ("routing/own.yml", "own.yml:1")],
)
def test_nothing_changes_if_a_file_of_the_users_is_in_the_way(shop, file, cause):
    shop.run().write(file, {"jobs": []})
    before = shop.files
    shop.manifest["exposures"] = {}
    with pytest.raises(UsageError, match=cause):
        shop.run()
    assert shop.files == before


@pytest.mark.parametrize("text", ["*", "order[s]", "${HOME}", "a\nb"])
def test_text_in_a_manifest_is_never_a_glob_a_variable_or_a_selector(shop, text):
    shop.orders.update(alias=text, unique_id=f"model.shop.{text}")
    shop.source["config"]["meta"]["owner"] = f"${{HOME}}{text}"
    shop.statements["label"] = f"${{HOME}}{text}"
    shop.run()
    assert shop.why("dataset", shop.orders)
    assert shop.why("job", shop.orders)
    assert shop.why("owner", shop.source)
    monitors, *entries = shop.rules.datasets
    assert monitors.given.keys() == {"monitor_paths"}
    assert not any(one.is_glob for one in (*entries, *shop.rules.jobs))
    assert not any(b"${" in content for content in shop.files.values())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("manifest/v12", "manifest/v7", "dbt 1.6 or later"),
        ("manifest/v12", "run-results/v6", "run-results file, not its manifest"),
        ('"project_name": "shop"', '"project_name": "../x"', "project_name"),
        ('"alias": "orders"', '"alias": 5', "alias"),
        ('"metadata"', '"data"', "not a dbt manifest"),
        ("\n}\n}", "", "line [0-9]+"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(shop, old, new, cause):
    shop.file.write_text(shop.file.read_text().replace(old, new))
    with pytest.raises(UsageError, match=cause):
        import_dbt(shop.file, shop.folder)
    assert not shop.folder.exists()


def test_the_command_says_what_it_did_and_what_it_left(shop, cli):
    shop.file.write_text(shop.file.read_text(), encoding="utf-16")
    ran = cli("import", "dbt", shop.file)
    assert "6 owners, 2 consumers, 2 keys, 2 relationships, 4 write modes, 4 runners" in ran.out
    assert "model.shop.revenue" in ran.out.partition("Skipped")[2]
    assert cli("import", "dbt", shop.dbt, "--json").json["imported"]["keys"] == 2
    missing = cli("import", "dbt", ".")
    assert (missing.status, "run `dbt parse`" in missing.err) == (2, True)


def test_a_renamed_source_behind_an_ephemeral_model_is_still_the_root(shop, tmp_path):
    nodes = shop.manifest["nodes"]
    shop.source["identifier"] = "ORDERS_V2"
    nodes["model.shop.stg_orders"]["config"]["materialized"] = "ephemeral"
    nodes["model.shop.stg_orders"]["depends_on"] = {"nodes": [shop.source["unique_id"]]}
    shop.orders["depends_on"] = {"nodes": ["model.shop.stg_orders"]}
    world = World(tmp_path, shop.run().rules.document)

    world.test(RAW, email=False)
    world.run(ORDERS, ["shop.marts.stg_orders"])
    world.test(ORDERS, email=False)
    world.wait(minutes=5)

    assert [one["root"]["name"] for one in world.incidents] == [RAW]
    assert ORDERS in {out["name"] for step in world.plan()["steps"] for out in step["outputs"]}


@pytest.mark.parametrize("on_source", [False, True])
def test_a_test_of_two_tables_is_given_to_the_one_that_it_is_declared_on(shop, on_source):
    own = shop.source if on_source else shop.orders
    subject = "source('app', 'orders')" if on_source else "ref('orders')"
    shop.manifest["nodes"]["test.shop.known.1"] = {
        "unique_id": "test.shop.known.1",
        "name": "known",
        "attached_node": None if on_source else own["unique_id"],
        "test_metadata": {"name": "relationships", "kwargs": {"model": f"{{{{ {subject} }}}}"}},
        "depends_on": {"nodes": ["model.shop.customers", own["unique_id"]]},
    }
    own_tests = shop.run().contract(RAW if on_source else ORDERS).own_tests
    assert own_tests["known"] == "shop.marts.customers"
    assert shop.contract("shop.marts.customers").own_tests is None


def test_a_source_that_nothing_reads_gets_no_entry_for_doctor_to_miss(shop):
    spare = shop.source | {"unique_id": "source.shop.app.spare", "name": "spare"}
    shop.manifest["sources"][spare["unique_id"]] = spare | {"identifier": "spare"}
    assert shop.run().contract("shop.raw.spare").owner is None
    assert "no event will name it" in shop.why("dataset", spare)


def test_insert_overwrite_is_not_imported_as_a_job_that_takes_windows(shop):
    shop.orders["config"] |= {"materialized": "incremental"}
    shop.orders["config"] |= {"incremental_strategy": "insert_overwrite"}
    assert shop.run().job("model.shop.orders").writes is WriteMode.MERGE
