"""What `import odcs` names, writes, leaves alone, lists and refuses."""

import json

import pytest
import sqlglot
import yaml

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.onboarding.odcs import files
from lineage_sentinel.onboarding.odcs.sql import DIALECTS
from tests.onboarding.odcs.conftest import (
    NAMESPACE,
    ORDERS,
    SERVER,
    column,
    contract,
    entries,
    options,
    reasons,
    table,
)
from tests.onboarding.odcs.test_checks import CASES, metric, sql, valid

AMOUNT = options("amount", "integer", minimum=0) | {"physicalType": "integer"}
PLAIN = table("orders", AMOUNT)


def project_files(folder):
    return {path: path.read_bytes() for path in (folder / "expectations").rglob("*.*")}


def named(folder):
    return [(entry.get("namespace"), entry["name"]) for entry in entries(folder)]


@pytest.mark.parametrize(
    ("server", "namespace", "name"),
    [
        (
            "type: postgresql, host: h, port: 6432, database: d, schema: s",
            "postgres://h:6432",
            "d.s.",
        ),
        ("type: mysql, host: h, database: d", "mysql://h:3306", "d."),
        ("type: snowflake, account: o-a, database: D, schema: S", "snowflake://o-a", "D.S."),
        ("type: bigquery, project: p-1, dataset: d", "bigquery", "p-1.d."),
        ("type: databricks, host: 'https://h/', catalog: c, schema: s", "databricks://h", "c.s."),
        ("type: trino, host: h, port: 443, catalog: c, schema: s", "trino://h:443", "c.s."),
        ("type: duckdb, database: /srv/shop.duckdb", "duckdb:///srv/shop.duckdb", "shop.main."),
        ("type: kafka, host: 'b:9092'", "kafka://b:9092", ""),
        ("type: s3, location: 's3://lake/raw/{object}/*/*.parquet'", "s3://lake", "raw/"),
        ("type: local, path: '/data/${object}/', format: csv", "file", "/data/"),
    ],
)
def test_a_server_gives_the_names_that_events_use(imported, tmp_path, server, namespace, name):
    imported(contract(PLAIN, servers=[yaml.safe_load(f"{{{server}}}")]))
    assert named(tmp_path) == [(namespace, f"{name}orders")]


def test_a_physical_name_may_have_its_own_schema(imported, tmp_path):
    imported(contract(PLAIN | {"physicalName": "old.orders"}), "--namespace", "postgres://x:1")
    assert named(tmp_path) == [("postgres://x:1", "shop.old.orders")]


def test_with_no_server_a_table_is_any_of_that_name(imported, tmp_path):
    tolerant = column("id", metric("nullValues", mustBeLessThan=5))
    result = imported(contract(table("orders", AMOUNT, tolerant), servers=[]))
    assert named(tmp_path) == [(None, "*.orders")]
    assert "every table of that name: *.orders" in " ".join(result["notes"])
    assert "add a server" in reasons(result)[0]


def test_of_several_servers_those_of_production_are_taken(imported, tmp_path):
    servers = [
        SERVER | {"server": "eu", "environment": "prod"},
        SERVER | {"server": "us", "host": "us"},
        SERVER | {"server": "copy", "environment": "preprod", "database": "copy"},
        SERVER | {"server": "my_dev", "database": "mine"},
    ]
    [skipped] = imported(contract(PLAIN, servers=servers))["skipped"]
    assert named(tmp_path) == [(NAMESPACE, ORDERS), ("postgres://us:5432", ORDERS)]
    assert [place.split()[-1] for place in skipped["nodes"]] == ["copy", "my_dev"]
    assert len(load_project(tmp_path).suites) == 2

    result = imported(contract(PLAIN, servers=servers), "--server", "my_dev")
    assert named(tmp_path) == [(NAMESPACE, "mine.sales.orders")]
    assert f"have lost its checks: {ORDERS}." in " ".join(result["notes"])
    assert len(project_files(tmp_path)) == 2


@pytest.mark.parametrize(
    ("team", "owner"),
    [
        ({"name": "Sales Data"}, "sales-data"),
        ({"name": "elsewhere"}, "elsewhere"),
        (
            [
                {"username": "former", "role": "Owner", "dateOut": "2020-01-01"},
                {"username": "analyst", "role": "Analyst"},
                {"username": "present", "role": "Data Owner"},
            ],
            "present",
        ),
        ([{"username": "analyst"}], None),
    ],
)
def test_the_team_is_the_owner(imported, write, tmp_path, team, owner):
    teams = {"sales-data": {"page": "console", "ticket": "console"}}
    write("routing/teams.yml", {"teams": teams, "receivers": {"console": {"type": "console"}}})
    result = imported(contract(PLAIN, team=team))
    assert entries(tmp_path)[0].get("owner") == owner
    assert len(reasons(result)) == (owner is None)


def custom(engine, implementation):
    return {"type": "custom", "engine": engine, "implementation": implementation}


@pytest.mark.parametrize(
    ("promise", "reason"),
    [
        ({"requird": True}, "`requird`: no check comes from such a key"),
        ({"required": "maybe"}, "`required` must be true or false"),
        ({"quality": "none"}, "`quality` must be a list"),
        ({"quality": [{"type": "text", "description": "It is right."}]}, "it is prose"),
        ({"quality": [metric("nullValues", mustBeLesThan=1)]}, "it has no operator"),
        ({"quality": [metric("nullValues", mustBe="1%")]}, "must be a plain number"),
        ({"quality": [metric("nullValues", mustBe=0, unit="bytes")]}, "rows or percent"),
        ({"quality": [metric("nullValues", mustBeBetween=[0, 1])]}, "excludes both ends"),
        ({"quality": [metric("median", mustBe=1)]}, "not one of the standard's"),
        ({"quality": [metric("invalidValues", mustBe=0)]}, "neither `validValues` nor"),
        ({"quality": [metric("duplicateValues", properties=["x"], mustBe=0)]}, "names a column"),
        ({"quality": [sql("delete from {object}", mustBe=0)]}, "not a SELECT"),
        ({"quality": [sql("select 1; drop table orders", mustBe=0)]}, "several statements"),
        ({"quality": [sql("select '${HOME}' = 'x'", mustBe=0)]}, "which is a variable"),
        ({"quality": [custom("soda", "type: duplicate_percent")]}, "not Great Expectations"),
        ({"quality": [custom("gx", {"type": "expect_nothing"})]}, "Great Expectations lacks"),
        ({"quality": [custom("gx", "[")]}, "not one expectation"),
        ({"logicalTypeOptions": {"pattern": "("}}, "not a regular expression"),
        ({"logicalTypeOptions": {"exclusiveMinimum": True}}, "there is no minimum"),
        ({"logicalTypeOptions": {"format": "email"}}, "is not checked"),
        ({"logicalTypeOptions": {"multipleOf": 0.25}}, "a fraction is exact only"),
        ({"physicalType": "varchar(2)"}, "not its length"),
        ({"properties": [{"name": "street", "required": True}]}, "nested fields"),
        ({"partitioned": True}, "only a date or a timestamp"),
        ({"relationships": [{"to": "nowhere.id"}]}, "names no column"),
        ({"relationships": [{"to": "https://example.com/a.yaml#/a.b"}]}, "not among the files"),
        ({"physicalName": "${HOME}"}, "with no variable"),
    ],
)
def test_what_cannot_be_used_is_listed_with_its_place(imported, tmp_path, promise, reason):
    result = imported(contract(table("orders", AMOUNT, {"name": "id", **promise})))
    [said], [place] = reasons(result), result["skipped"][0]["nodes"]
    assert reason in said
    file, _, line = place.split()[0].rpartition(":")
    lines = (tmp_path / file).read_text().splitlines()
    assert lines.index("    quality: []") < int(line) <= lines.index("servers:")
    assert result["imported"]["expectations"] == 1


def test_text_stays_text(imported, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "leaked")
    texts = ["${SECRET}", "1e3", "007", "null", "1,000", "😀\x85", "'; --"]
    imported(
        contract(table("orders", column("code", valid(*texts, mustBe=0), logicalType="string")))
    )
    [suite] = load_project(tmp_path).suites.values()
    assert suite["expectations"][0]["kwargs"]["value_set"] == texts


@pytest.mark.parametrize("scheme", ["snowflake", "bigquery", "databricks", "trino", "redshift"])
def test_rules_for_a_hosted_warehouse_parse_as_its_sql(imported, tmp_path, scheme):
    odd = column('a"b`c', valid("it's\\", mustBeLessThan=2))
    orders = table("orders", odd, *(promise for promise, *_ in CASES))
    imported(contract(orders), "--namespace", f"{scheme}://here")
    rules = [rule.get("query") or rule["expression"] for rule in entries(tmp_path)[0]["rules"]]
    first, *others = (sqlglot.parse_one(rule, DIALECTS[scheme].sqlglot) for rule in rules[::-1])
    found = [node.name for tree in (first, *others) for node in tree.walk()]
    assert {'a"b`c', "it's\\"} <= set(found)


def test_a_relationship_reaches_a_contract_that_is_imported_with_it(cli, write, tmp_path):
    link = {"to": "shops.yaml#/schema/t1/properties/c1"}
    write("all/orders.yaml", contract(table("orders", column("shop", relationships=[link]))))
    shops = table("shops", column("code", id="c1"), id="t1")
    write("all/shops.yaml", contract(shops, id="shops", servers=[SERVER | {"schema": "crm"}]))
    write("all/notes.yaml", {"about": "something else"})
    result = cli("import", "odcs", "all", "all/shops.yaml", "--json").json
    [reference] = entries(tmp_path)[0]["references"]
    assert (reference["to"], reference["key"]) == ("shop.crm.shops", "code")
    assert (len(result["contracts"]), result["skipped"]) == (2, [])
    assert result["notes"][-1] == "These files are no data contracts: all/notes.yaml."


def test_importing_again_changes_nothing_and_follows_the_contract(imported, tmp_path):
    def changes(document):
        return [file["change"] for file in imported(document)["files"]]

    assert changes(contract(PLAIN)) == ["written", "written"]
    assert changes(contract(PLAIN)) == ["unchanged", "unchanged"]
    for file in project_files(tmp_path):
        file.write_text(file.read_text() + "<<<<<<< a bad merge\n: [")
    assert changes(contract(table("orders", column("id")))) == ["updated", "removed"]
    assert changes(contract(PLAIN, status="retired")) == ["removed"]


@pytest.mark.parametrize("name", ["odcs_sales.imported.yml", "odcs_sales/orders.imported.yml"])
def test_a_file_that_a_person_wrote_is_never_replaced(cli, write, tmp_path, name):
    (tmp_path / "expectations").mkdir()
    write(f"expectations/{name}", {"datasets": [{"name": "mine", "volume": True}]})
    before = project_files(tmp_path)
    write("all/first.yaml", contract(table("shops", AMOUNT), id="first"))
    write("all/second.yaml", contract(PLAIN))
    ran = cli("import", "odcs", "all")
    assert (ran.status, project_files(tmp_path)) == (2, before)
    assert "was not written by `import odcs`" in ran.err


def test_a_check_that_your_own_entry_replaces_is_listed(imported, write):
    own = {"name": "shop.*", "rules": [{"name": "mine", "expression": "count(*)", "min": 1}]}
    write("expectations/mine.yml", {"datasets": [own]})
    result = imported(contract(PLAIN | {"quality": [metric("rowCount", mustBeGreaterThan=5)]}))
    assert reasons(result) == ["`rules`: an entry of your own sets or removes it, and wins"]


def test_two_imports_that_disagree_about_a_table_are_pointed_out(imported, write):
    write("expectations/shop.imported.yml", {"datasets": [{"name": ORDERS, "duplicates": "other"}]})
    keyed = table("orders", column("id", unique=True))
    assert (
        f"another import gave for `duplicates` of {ORDERS}"
        in imported(contract(keyed))["notes"][-3]
    )
    again = imported(contract(table("orders", column("code")), id="rival"))
    assert "`schema`: another import states it" in reasons(again)[0]


def test_under_your_own_partition_a_count_is_still_of_the_whole_table(imported, write, tmp_path):
    write("expectations/mine.yml", {"datasets": [{"name": "shop.*", "partition_by": "day"}]})
    imported(contract(PLAIN | {"quality": [metric("rowCount", mustBeGreaterThan=5)]}))
    whole = 'select count(*) from "shop"."sales"."orders"'
    assert entries(tmp_path)[0]["rules"] == [{"name": "row count", "query": whole, "min": 6}]


def test_a_day_kept_as_a_number_gives_its_format(imported, tmp_path):
    day = options("day", "date", format="yyyyMMdd") | {"physicalType": "int", "partitioned": True}
    imported(contract(table("orders", day)))
    [entry] = entries(tmp_path)
    assert (entry["partition_by"], entry["partition_format"]) == ("day", "%Y%m%d")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "it is empty"),
        ("kind: DataContract\nschema: [", "not valid YAML"),
        ("- a list", "lacks `kind: DataContract`"),
        ("dataContractSpecification: 1.1.0", "convert it to ODCS 3"),
        (contract(PLAIN, apiVersion="v2.2.2"), "only ODCS 3"),
        (contract(PLAIN, id=None), "no `id`"),
        (contract(), "no usable table"),
        (contract(schema="orders"), "`schema` must be a list"),
        (contract(PLAIN, servers=[SERVER | {"host": "${HOST}"}]), "with no variable"),
        (contract(PLAIN, servers=[SERVER | {"host": "me:secret@db"}]), "must not hold a login"),
        (contract(PLAIN, servers=[{"type": "api"}]), "name it with --namespace"),
        (contract(PLAIN, servers=[{"type": "local", "path": "./a.csv"}]), "a full path"),
        (contract(PLAIN, servers=[SERVER | {"server": n} for n in ("dev", "qa")]), "give --server"),
        (contract(PLAIN, description="x" * 2000), "larger than"),
    ],
)
def test_a_file_is_refused_with_a_reason_and_the_others_are_imported(
    cli, write, tmp_path, monkeypatch, content, reason
):
    monkeypatch.setattr(files, "MOST_BYTES", 2000)
    (tmp_path / "bad.yaml").write_text(content if isinstance(content, str) else json.dumps(content))
    good = write("good.yaml", contract(PLAIN, id="good"))
    ran = cli("import", "odcs", "bad.yaml", good, "--json")
    [refused] = ran.json["refused"]
    assert (ran.status, refused["file"], len(entries(tmp_path, "good"))) == (2, "bad.yaml", 1)
    assert reason in refused["reason"]
    assert "secret" not in ran.out


@pytest.mark.parametrize(("path", "words"), [("nowhere", "there is no"), (".", "no data contract")])
def test_with_nothing_to_read_it_says_so(cli, path, words):
    ran = cli("import", "odcs", path)
    assert (ran.status, ran.out) == (2, "")
    assert words in ran.err


def test_it_prints_what_it_made_skipped_and_refused(cli, write):
    write("all/a.yaml", contract(table("orders", AMOUNT, column("id", requird=True))))
    write("all/b.yaml", contract())
    out = cli("import", "odcs", "all").out
    assert "Imported from 1 contract: 1 table, 2 columns, 1 expectation." in out
    assert "`requird` (1)" in out
    assert "all/b.yaml: it has no usable table" in out
