"""A warehouse that the adapters' tests can put tables in, whatever its SQL."""

import json
import math
from datetime import date, datetime

import sqlalchemy as sa

from tests.support.warehouses import Shop

TYPES = {
    "int": "integer",
    "bigint": "bigint",
    "float": "double",
    "decimal": "decimal(12, 2)",
    "text": "varchar(100)",
    "bool": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "zoned": "timestamp with time zone",
    "json": "json",
}


class Site(Shop):
    """Its tables are in `schema`, in any of `catalogs`. The URL leads to the first."""

    types = TYPES
    catalogs = ()
    schema = "sales"
    has_nan = True
    struct = None  # the SQL of {city: 'Pune', pin: 1}, and of the same with no city
    settings = {}
    connect_args = {}

    def __init__(self, folder, url):
        super().__init__(folder, url)
        if self.connect_args:
            self.engine = sa.create_engine(
                url,
                isolation_level="AUTOCOMMIT",
                poolclass=sa.NullPool,
                connect_args=self.connect_args,
            )

    def configure(self, url=None, timeout="60s", **more):
        settings = self.settings | {"connect_args": self.connect_args} | more
        super().configure(url or self.url, timeout, **settings)

    def close(self):
        self.measurer.close()

    def name(self, table, catalog=0):
        """As events spell it."""
        return ".".join([*self.catalogs[catalog : catalog + 1], self.schema, table])

    def path(self, table, catalog=0):
        """As the SQL that sets it up spells it."""
        return self.name(table, catalog)

    def run(self, catalog, *statements):
        return self.sql(*statements)

    def create(self, table, columns, rows=(), catalog=0):
        """`columns` is like "id int, paid_on date". Returns the table's name."""
        kinds = dict(column.split() for column in columns.split(","))
        listed = ", ".join(f"{name} {self.types[kind]}" for name, kind in kinds.items())
        self.run(catalog, f"create table {self.path(table, catalog)} ({listed})")
        self.kinds = list(kinds.values())
        self.add(table, rows, catalog)
        return self.name(table, catalog)

    def add(self, table, rows, catalog=0):
        """To the table that was last made."""
        if values := [f"({', '.join(map(self.literal, row, self.kinds))})" for row in rows]:
            self.run(catalog, f"insert into {self.path(table, catalog)} values {', '.join(values)}")

    def create_as(self, table, query):
        self.run(0, f"create table {self.path(table)} as {query}")
        return self.name(table)

    def literal(self, value, kind):
        if value is None:
            return "null"
        if kind == "json":
            return self.json(text(json.dumps(None if value == "null" else value)))
        if isinstance(value, date):
            written = value.isoformat(" ") if isinstance(value, datetime) else str(value)
            return f"cast({text(written)} as {self.types[kind]})"
        if isinstance(value, float) and math.isnan(value):
            return f"cast('NaN' as {self.types[kind]})"
        return text(value) if isinstance(value, str) else str(value)

    def json(self, quoted):
        return quoted


def text(value):
    return "'{}'".format(value.replace("'", "''"))
