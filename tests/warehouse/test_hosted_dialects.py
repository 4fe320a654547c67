"""Compiles the SQL with each hosted warehouse's own dialect. Nothing is sent anywhere."""

import importlib
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.segments import Parent, Symptom, SymptomKind
from lineage_sentinel.warehouse import aggregates
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.monitored import MonitoredColumns
from lineage_sentinel.warehouse.past import weeks_before
from lineage_sentinel.warehouse.rules import OwnSql, run_query
from lineage_sentinel.warehouse.segments import in_table
from lineage_sentinel.warehouse.segments.tally import TallyQuery
from lineage_sentinel.warehouse.selection import (
    Selection,
    find_table,
    fingerprint_days,
    partition_of,
)
from tests.support.warehouses import MARCH_2

pytestmark = pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")

# Each dialect's own map from the warehouse's names of types, and those of the columns below.
TYPES = {
    "snowflake": (
        "snowflake.sqlalchemy.parser.custom_type_parser:ischema_names",
        "NUMBER FLOAT VARCHAR TIMESTAMP_TZ TIMESTAMP_NTZ DATE",
    ),
    "bigquery": (
        "sqlalchemy_bigquery._types:_type_map",
        "INT64 FLOAT64 STRING TIMESTAMP DATETIME DATE",
    ),
    "databricks": (
        "databricks.sqlalchemy._parse:GET_COLUMNS_TYPE_MAP",
        "bigint double string timestamp timestamp_ntz date",
    ),
}
COLUMNS = ("id", "amount", "code", "zoned", "plain", "day")
EXPECTED = {
    "snowflake": [
        'FROM "SHOP"."SALES"."PAYMENTS"',
        'count(DISTINCT "SHOP"."SALES"."PAYMENTS"."ID", ',
        "regexp_like(",
        "AS NUMERIC(38, 0))",
    ],
    "bigquery": [
        "FROM `shop.sales`.`payments`",
        "to_json_string(struct(",
        "regexp_contains(",
        "AS BIGNUMERIC)",
        "AS FLOAT64)",
    ],
    "databricks": ["FROM `sales`.`payments`", "regexp_like(", "AS DECIMAL(38, 0))", "AS STRING)"],
}
MONITORED = {
    "snowflake": ("hash(", "date_part(epoch_second, "),
    "bigquery": ("farm_fingerprint(to_json_string(struct(", "unix_seconds(CAST("),
    "databricks": ("xxhash64(to_json(struct(", "unix_timestamp("),
}
DAYS = {
    "snowflake": ("convert_timezone('Asia/Kolkata', ", "convert_timezone('UTC', 'Asia/Kolkata', "),
    "bigquery": ("date(`", "date(timestamp("),
    "databricks": ("from_utc_timestamp(", "from_utc_timestamp("),
}


class Compiling:
    """Stands where a connection would, and keeps the SQL."""

    def __init__(self, dialect):
        self.dialect = dialect

    def execute(self, statement):
        statement.compile(dialect=self.dialect)
        options = {"literal_binds": True}
        self.sql = str(statement.compile(dialect=self.dialect, compile_kwargs=options))
        return Rows(self.sql)


class Rows(list):
    def __init__(self, sql):
        self.sql = sql

    def all(self):
        return [("1",)] if "substr(" in self.sql else [(1,)]


@pytest.fixture(params=TYPES)
def hosted(request, monkeypatch):
    try:
        dialect = sa.dialects.registry.load(request.param)()
    except sa.exc.NoSuchModuleError:
        pytest.skip("the hosted warehouses' dialects are tested by `make test-dialects`")
    dialect.catalog = "shop"
    place, names = TYPES[request.param]
    module, _, attribute = place.partition(":")
    known = getattr(importlib.import_module(module), attribute)
    columns = [{"name": c, "type": known[n]()} for c, n in zip(COLUMNS, names.split(), strict=True)]
    monkeypatch.setattr(sa, "inspect", lambda _: SimpleNamespace(get_columns=lambda *_: columns))
    return Compiling(dialect)


def test_a_whole_profile_compiles_to_one_query(hosted):
    adapter, table = adapter_for(hosted.dialect), find_table(hosted, "shop.sales.payments")
    key, amount, code, zoned, *_ = table.columns
    partition = partition_of(hosted, zoned, ZoneInfo("UTC"))
    rows = Selection(table, partition.within(MARCH_2))
    rule = OwnSql(
        adapter, r"count_if(code = 'it\'s :end' and zoned < :end)", partition.bounds(MARCH_2)
    )
    parts = [
        aggregates.row_count(),
        aggregates.nulls(adapter, code),
        aggregates.distinct(adapter, code),
        aggregates.summary(adapter, key),
        aggregates.buckets(adapter, amount, (1.5, 2.5)),
        aggregates.unlisted(adapter, code, ("USD",)),
        *(aggregates.large(adapter, column) for column in (key, amount, code)),
        aggregates.duplicates(adapter, [key, code]),
        aggregates.orphans(key, find_table(hosted, "shop.sales.orders").columns[2], 0),
        aggregates.Aggregate([rule], float),
    ]
    hosted.execute(aggregates.scan(rows, parts))
    common = ["LEFT OUTER JOIN (SELECT DISTINCT", r"'it\'s :end' and zoned < ", "2026-03-03 00:00"]
    for fragment in EXPECTED[hosted.dialect.name] + common:
        assert fragment in hosted.sql
    assert hosted.sql.count("SELECT") == 2

    hosted.execute(aggregates.tenths(adapter, rows, amount))
    assert "rank() OVER (ORDER BY CAST(" in hosted.sql
    run_query(hosted, "select 1 where :start < :end;", partition.bounds(MARCH_2))
    assert "2026-03-02 00:00" in hosted.sql


@pytest.mark.parametrize("of_the_past", [False, True])
def test_a_monitor_s_numbers_compile_to_one_query(hosted, of_the_past):
    adapter, table = adapter_for(hosted.dialect), find_table(hosted, "shop.sales.payments")
    partition = partition_of(hosted, table.columns[5], ZoneInfo("UTC"))
    rows = Selection(table, partition.within(MARCH_2), window=MARCH_2, partition=partition)
    rows = weeks_before(rows) if of_the_past else rows
    warehouse = SimpleNamespace(adapter=adapter, hidden_values={})
    columns = MonitoredColumns(warehouse, hosted, rows)
    parts = [*(part for _, part in columns.aggregates()), columns.repeated_rows()]
    hosted.execute(aggregates.scan(rows, parts))
    for fragment in (*MONITORED[hosted.dialect.name], "var_pop(", "ln("):
        assert fragment in hosted.sql
    assert (hosted.sql.count("SELECT"), "GROUP BY" in hosted.sql) == (1, of_the_past)


def test_days_are_counted_in_the_projects_zone(hosted):
    table = find_table(hosted, "sales.payments")
    for column, fragment in zip(table.columns[3:5], DAYS[hosted.dialect.name], strict=True):
        fingerprint_days(hosted, table, partition_of(hosted, column, ZoneInfo("Asia/Kolkata")))
        assert fragment in hosted.sql


def test_a_name_that_could_end_its_quotes_is_refused(hosted):
    with pytest.raises(UsageError, match="cannot be the name"):
        find_table(hosted, "sales.pay`ments")


def test_the_search_for_a_segment_compiles_and_so_does_the_query_that_it_shows(hosted):
    table = find_table(hosted, "shop.sales.payments")
    partition = partition_of(hosted, table.columns[3], ZoneInfo("UTC"))
    rows = Selection(table, partition.within(MARCH_2), window=MARCH_2, partition=partition)
    periods, shown = in_table(hosted, rows, [MARCH_2])
    tally = TallyQuery(hosted, periods, [MARCH_2])
    for kind in SymptomKind:
        is_time = kind in (SymptomKind.EPOCH, SymptomKind.OUTSIDE)
        symptom = Symptom(kind, "", "zoned" if is_time else "amount", ranges=((1.5, None),))
        if kind is SymptomKind.ORPHANS:
            symptom.parent = Parent(Name("", "shop.sales.orders"), None, "id")
        tally.add(symptom)
        for segment in (None, shown.is_value("code", "100%", is_exact=False)):
            query = shown.of(symptom, "code", segment)
            assert "2026-03-02 00:00" in query
            assert query.endswith("LIMIT 100")
            assert "%%" not in query
    hosted.execute(tally.query([table.columns[0], table.columns[2]]))
    assert "dense_rank() OVER (PARTITION BY" in hosted.sql
