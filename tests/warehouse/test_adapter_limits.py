"""What each adapter sets on its sessions, and what is particular to one warehouse."""

import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
import sqlalchemy as sa
import sqlglot

from lineage_sentinel.model.measurements import LatestTask, ProfileTask, RuleTask
from lineage_sentinel.model.time import DAY
from lineage_sentinel.warehouse.adapters.bigquery import MOST_BYTES
from tests.support.warehouses import MARCH_2, Shop, window
from tests.warehouse.sites import only
from tests.warehouse.test_adapters import TODAY, answer, latest, march, measure, payments


def asked(site, name, sql):
    return measure(site, name, profile=ProfileTask(rules=[RuleTask("it", query=sql)])).rules["it"]


@only("postgres")
def test_postgres_names_the_application(site):
    sql = "select (current_setting('application_name') = 'lineage-sentinel')::int"
    assert asked(site, payments(site), sql) == 1


@only("trino")
def test_trino_names_the_source_and_counts_in_utc(site):
    name = payments(site)
    tagged = "select count(*) from system.runtime.queries where source = 'lineage-sentinel'"
    assert asked(site, name, tagged) > 0
    assert asked(site, name, "select if(current_timezone() = 'UTC', 1, 0)") == 1


@only("snowflake")
def test_snowflake_has_a_tag_and_a_timeout_beside_the_projects_own_parameters(site):
    own = {"session_parameters": {"query_tag": "ours"}}
    site.configure(timeout="90s", connect_args=site.connect_args | own)
    measure(site, payments(site))
    *_, login = (sent["data"] for sent in site.received() if "data" in sent)
    given = {name.upper(): str(value) for name, value in login["SESSION_PARAMETERS"].items()}
    assert (given["QUERY_TAG"], given["STATEMENT_TIMEOUT_IN_SECONDS"]) == ("ours", "90")
    assert given["CLIENT_TELEMETRY_ENABLED"].lower() == "false"


@only("databricks")
def test_databricks_has_a_tag_a_timeout_and_utc(site):
    measure(site, payments(site))
    [session] = site.sessions
    assert session["session_configuration"] == {"STATEMENT_TIMEOUT": "60", "TIMEZONE": "UTC"}
    assert session["query_tags"] == {"application": "lineage-sentinel"}
    assert session["enable_telemetry"] is False


@only("databricks")
def test_databricks_takes_more_values_than_it_has_parameters(site):
    values = ("it's", "back\\slash", *map(str, range(300)))
    task = ProfileTask(enumerations={"email": values})
    got = measure(site, payments(site), profile=task, partition_by="paid_on", window=MARCH_2)
    assert got.columns["email"].unlisted == 1


@only("databricks")
def test_databricks_measures_a_table_with_a_column_of_no_type(site, monkeypatch):
    name, listed = site.create("t", "id int, nothing int", [(1, None)]), site.columns_of
    monkeypatch.setattr(
        site, "columns_of", lambda *at: [listed(*at)[0], ("t", "nothing", '"NULL"')]
    )
    assert measure(site, name).schema == {"id": "INT", "nothing": "any"}


@only("bigquery")
def test_each_bigquery_job_has_a_cap_a_label_and_a_timeout(site):
    name = payments(site)
    measure(site, name)
    site.configure(f"{site.url}?maximum_bytes_billed=5000000000&labels=team:data")
    usual, site.sent = site.sent, []
    measure(site, name)
    assert {int(job["maximumBytesBilled"]) for job in usual} == {MOST_BYTES}
    assert {int(job["maximumBytesBilled"]) for job in site.sent} == {5_000_000_000}
    for job in site.sent:
        assert job["labels"] == {"application": "lineage-sentinel", "team": "data"}
        assert 0 < int(job["jobTimeoutMs"]) <= 60_001


@only("bigquery")
def test_the_stand_in_for_bigquery_refuses_a_query_with_no_partition_filter(site):
    name = payments(site)
    rule = RuleTask("all", query=f"select count(*) from {name} where id > 0 or paid_on is null")
    got = answer(site, name, profile=ProfileTask(rules=[rule]))
    assert "Cannot query over table payments without a filter" in got.problems["rule all"]


@only("bigquery")
@pytest.mark.parametrize("column", ["_PARTITIONTIME", "_partitiondate"])
def test_bigquery_picks_a_day_by_its_pseudo_columns_in_any_zone(site, column):
    name = site.create("t", "id int, _PARTITIONDATE date", [(1, march(2)), (2, march(3))])
    in_new_york = window("2026-03-02T00:00-05:00", "2026-03-03T00:00-05:00")
    fields = {"partition_by": column, "window": in_new_york, "timezone": "America/New_York"}
    got = measure(site, name, profile=ProfileTask(summaries=["id"], monitored=True), **fields)
    assert (got.rows, got.columns["id"].max, list(got.schema)) == (1, 1, ["id"])
    assert (measure(site, name).rows, latest(site, name, column).date()) == (2, march(3))


@only("bigquery")
def test_bigquery_reads_only_recent_partitions_for_the_latest_day(site):
    name = site.create("t", "day date", [(TODAY - DAY,), (march(1),)])
    assert answer(site, name, latest=LatestTask("day")).latest.date() == TODAY - DAY
    [job] = site.sent
    assert "0001-01-01" not in job["query"]
    assert sqlglot.parse_one(job["query"], read="bigquery").args["where"]


def test_duckdb_is_never_created(tmp_path):
    shop = Shop(tmp_path, f"duckdb:///{tmp_path}/absent.duckdb")
    assert "there is no DuckDB database" in answer(shop, "t", profile=ProfileTask()).error
    assert list(tmp_path.iterdir()) == []


@contextmanager
def pipeline_writing(site):
    """Another process, which has the file open for writing until its input is closed."""
    path = sa.make_url(site.url).database
    code = "import duckdb, sys; own = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as process:
        assert process.stdout.readline(), "the pipeline was locked out"
        yield process


@only("duckdb")
def test_duckdb_is_let_go_and_a_pipeline_that_has_it_is_waited_for(site):
    name = payments(site)
    measure(site, name)
    with pipeline_writing(site) as pipeline:
        site.configure(timeout="1s")
        assert "another process kept it locked" in answer(site, name, profile=ProfileTask()).error
        site.configure()
        threading.Timer(0.3, pipeline.stdin.close).start()
        assert measure(site, name).rows == 6


@only("duckdb")
def test_a_duckdb_schema_may_be_named_like_its_file(site):
    site.run(0, "create schema shop", "create table shop.shop.t as select 1 as id")
    assert [measure(site, name).rows for name in ("shop.t", "shop.shop.t")] == [1, 1]
