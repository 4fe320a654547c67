"""BigQuery and Databricks: their real dialects, over drivers that record what is sent.

sqlglot parses each statement in the warehouse's own SQL, and translates it for DuckDB, which
answers. That shows well-formed SQL with the right meaning, and not that the service accepts it.
"""

import json
import re
from collections import namedtuple
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import duckdb
import requests
import sqlglot
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery
from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope

from tests.warehouse.sites.base import Site
from tests.warehouse.sites.local import STRUCT

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


class Recorded(Site):
    catalogs = ("dev", "prod")
    struct = STRUCT
    macros = ()

    def __init__(self, folder, url):
        self.sent = []
        self.database = duckdb.connect()
        self.sql("set global TimeZone = 'UTC'", *(f"create macro {m}" for m in self.macros))
        for catalog in self.catalogs:
            self.sql(f"attach ':memory:' as {catalog}", f"create schema {catalog}.{self.schema}")
        self.sql("set search_path = 'dev.sales,memory.main'")
        super().__init__(folder, url)

    def sql(self, *statements):
        for statement in statements:
            row = self.database.execute(statement).fetchone()
        return row and row[0]

    def columns_of(self, catalog, schema, table):
        """`table` is a LIKE pattern."""
        listed = """select table_name, column_name, data_type from duckdb_columns()
            where database_name = ? and schema_name = ? and table_name like ?
            order by table_name, column_index"""
        return self.database.execute(listed, [catalog, schema, table]).fetchall()

    def answer(self, tree):
        result = self.database.execute(tree.sql("duckdb"))
        return result.description, result.fetchall()


class BigQuery(Recorded):
    """It refuses a query that does not filter a partitioned table by its partitions, as
    `require_partition_filter` has BigQuery do, and one that has no cap on its bytes."""

    macros = ("farm_fingerprint(text) as (hash(text) >> 1)::bigint",)

    def __init__(self, folder, monkeypatch):
        self.partitioned = {}  # by the table's catalog and name, its column

        session = SimpleNamespace(request=self._respond, is_mtls=False)

        def client(project_id, **_):
            return bigquery.Client(project_id, AnonymousCredentials(), _http=session)

        monkeypatch.setattr("sqlalchemy_bigquery._helpers.create_bigquery_client", client)
        super().__init__(folder, "bigquery://dev/sales")

    def create(self, table, columns, rows=(), catalog=0):
        """Each table is partitioned by its first column of times."""
        pairs = (column.split() for column in columns.split(","))
        if times := [name for name, kind in pairs if kind in ("date", "timestamp", "zoned")]:
            self.partitioned[self.catalogs[catalog], table] = times[0]
        return super().create(table, columns, rows, catalog)

    def _respond(self, method, url, data=None, **_):
        """What the client calls on its HTTP session."""
        response = requests.Response()
        response.request = requests.Request(method, url)
        try:
            if place := re.search(r"projects/(.+)/datasets/(.+)/tables/([^?]+)", url):
                response.status_code, body = self._table(*place.groups())
            else:
                response.status_code, body = 200, self._query(json.loads(data))
        except (duckdb.Error, ValueError) as error:
            response.status_code, body = 400, {"error": {"message": str(error)}}
        response._content = json.dumps(body).encode()
        return response

    def _table(self, project, dataset, table):
        found = self.columns_of(project, dataset, table)
        columns = [(name, kind) for own, name, kind in found if own == table]
        if not columns:
            return 404, {"error": {"message": f"Not found: Table {table}"}}
        shown = [_field(*column) for column in columns if not column[0].startswith("_PARTITION")]
        reference = {"projectId": project, "datasetId": dataset, "tableId": table}
        body = {"tableReference": reference, "schema": {"fields": shown}}
        if column := self.partitioned.get((project, table)):
            field = None if column.startswith("_PARTITION") else column
            body["timePartitioning"] = {"type": "DAY", "field": field}
        return 200, body

    def _query(self, job):
        self.sent.append(job)
        if not job.get("maximumBytesBilled"):
            raise ValueError("the query has no cap on its bytes")
        [tree] = sqlglot.parse(job["query"], read="bigquery")
        self._require_partition_filters(tree)
        given = {parameter["name"]: parameter for parameter in job.get("queryParameters", ())}
        for marker in list(tree.find_all(exp.Parameter)):
            parameter = given[marker.name]
            marker.replace(_literal(parameter["parameterType"], parameter["parameterValue"]))
        for table in tree.find_all(exp.Table):
            if table.name.endswith("PARTITIONS"):
                table.replace(self._partitions(table.catalog))
        description, rows = self.answer(tree)
        return {
            "jobComplete": True,
            "schema": {"fields": [_field(name, str(kind)) for name, kind, *_ in description]},
            "rows": [{"f": [{"v": _cell(value)} for value in row]} for row in rows],
            "totalRows": len(rows),
        }

    def _require_partition_filters(self, tree):
        for scope in traverse_scope(tree):
            where = scope.expression.args.get("where")
            terms = where.this.unnest() if where else None
            terms = list(terms.flatten()) if isinstance(terms, exp.And) else [terms]
            for table in scope.tables:
                column = self.partitioned.get((table.catalog, table.name))
                if column and not any(term and _filters(term, column) for term in terms):
                    raise ValueError(f"Cannot query over table {table.name} without a filter")

    def _partitions(self, catalog):
        listed = f"""(select table_name, estimated_size as total_rows, '20260302' as partition_id,
            timestamptz '{NOON}' as last_modified_time
            from duckdb_tables() where database_name = '{catalog}')"""
        return sqlglot.parse_one(listed, read="duckdb")


def _filters(term, column):
    """Each branch of an OR must compare the bare column."""
    term = term.unnest()
    if isinstance(term, exp.Connector):
        return (all if isinstance(term, exp.Or) else any)(
            _filters(t, column) for t in term.flatten()
        )
    is_comparison = isinstance(term, exp.GTE | exp.LT | exp.Is)
    return is_comparison and isinstance(term.this, exp.Column) and term.this.name == column


def _literal(kind, value):
    if kind["type"] == "ARRAY":
        items = value.get("arrayValues", ())
        return exp.array(*(_literal(kind["arrayType"], item) for item in items))
    return exp.cast(exp.convert(value["value"]), exp.DataType.build(kind["type"], "bigquery"))


def _field(name, kind):
    kind = exp.DataType.build(kind.replace("HUGEINT", "BIGINT"), "duckdb")
    if kind.is_type("array"):
        return _field(name, kind.expressions[0].sql("duckdb")) | {"mode": "REPEATED"}
    if kind.is_type("struct"):
        fields = [_field(inner.name, inner.kind.sql("duckdb")) for inner in kind.expressions]
        return {"name": name, "type": "RECORD", "fields": fields}
    return {"name": name, "type": kind.sql("bigquery").partition("(")[0], "mode": "NULLABLE"}


def _cell(value):
    if isinstance(value, datetime):
        return str(int(value.timestamp() * 10**6)) if value.tzinfo else value.isoformat()
    if isinstance(value, bool | Decimal | float | int | date):
        return str(value).lower()
    return value


Column = namedtuple("Column", "TABLE_SCHEM TABLE_NAME COLUMN_NAME TYPE_NAME")


class Databricks(Recorded):
    """It refuses a query with more than 256 parameters, as Databricks does."""

    macros = ("xxhash64(text) as (hash(text) >> 1)::bigint",)

    def __init__(self, folder, monkeypatch):
        self.sessions = []
        monkeypatch.setattr("databricks.sql.connect", self._connect)
        url = "databricks://token:secret@127.0.0.1?http_path=/sql&catalog=dev&schema=sales"
        super().__init__(folder, url)

    def _connect(self, **arguments):
        self.sessions.append(arguments)
        return _Session(self)


class _Session:
    """A connection, and its cursor."""

    description, rowcount, rows = None, -1, ()

    def __init__(self, site):
        self.site = site

    def cursor(self):
        return _Session(self.site)

    def close(self):
        self.rows = ()

    def columns(self, catalog_name, schema_name, table_name):
        self.rows = [
            Column(schema_name, table, name, _in_databricks(kind))
            for table, name, kind in self.site.columns_of(catalog_name, schema_name, table_name)
        ]
        return self

    def execute(self, statement, parameters=None):
        from databricks.sql.exc import ServerOperationError

        self.site.sent.append(statement)
        if len(parameters or ()) > 256:
            raise ServerOperationError("Parameterized query has too many parameters")
        if history := re.match(r"describe history (.+) limit \d+$", statement):
            statement = f"""select count(*) as version, timestamp '{NOON}' as timestamp,
                'WRITE' as operation from {history[1]}"""
        [tree] = sqlglot.parse(re.sub(r":`(\w+)`", r":\1", statement), read="databricks")
        values = {name: exp.convert(value) for name, value in (parameters or {}).items()}
        tree = exp.replace_placeholders(tree, **values)
        for call in tree.find_all(exp.JSONFormat):
            call.set("options", None)
        try:
            self.description, self.rows = self.site.answer(tree)
        except duckdb.Error as error:
            raise ServerOperationError(str(error)) from None

    def fetchall(self):
        rows, self.rows = list(self.rows), ()
        return rows

    def fetchmany(self, size):
        rows, self.rows = self.rows[:size], self.rows[size:]
        return rows

    def fetchone(self):
        return self.rows.pop(0) if self.rows else None


def _in_databricks(kind):
    return "VOID" if kind == '"NULL"' else exp.DataType.build(kind, "duckdb").sql("databricks")
