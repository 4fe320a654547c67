"""Finds the table that a name means, and its columns."""

import csv
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.model.errors import NotFoundError, UsageError
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.adapters.base import Catalogs, Sql
from lineage_sentinel.warehouse.adapters.tables import Place, Table, named_columns

# An execution option: the catalog that the connection was opened for, whatever it is called there.
STANDS_FOR = "sentinel_stands_for"


def find_table(connection: sa.Connection, name: str) -> Table:
    """The table or view called `[[catalog.]schema.]table`, with its columns as they are now.

    Names come from events, so they are only ever used as quoted identifiers.
    """
    adapter = adapter_for(connection.dialect)
    for place in spellings(connection, name):
        if (table := adapter.table(connection, place)) is not None:
            return table
    raise NotFoundError(
        f"the warehouse has no table {name}; if it goes by another name, set `table` for it"
    )


def find_column(table: sa.TableClause, name: str) -> sa.ColumnClause[Any]:
    """Or a nested field, as in address.city."""
    columns: list[Any] = named_columns(table)
    if isinstance(table, Table) and name.lower() in table.pseudo:
        columns = [table.pseudo[name.lower()]]
        name = columns[0].name
    exact = [column for column in columns if column.name == name]
    alike = [column for column in columns if str(column.name).casefold() == name.casefold()]
    if not alike:
        raise NotFoundError(f"table {table.name} has no column {name}")
    column: sa.ColumnClause[Any] = (exact or alike)[0]
    return column


def all_rows_beside(column: Sql) -> sa.ColumnElement[bool]:
    """The condition that a query for every value of the column must have."""
    tables = (table for table in sa.select(column).get_final_froms() if isinstance(table, Table))
    return next((table.all_rows for table in tables), sa.true())


def place_of(name: str) -> Place:
    *qualifiers, table = next(csv.reader([name], delimiter=".")) or [""]  # "a.b" stays whole
    return Place(".".join(qualifiers[:-1]) or None, "".join(qualifiers[-1:]) or None, table)


def spellings(connection: sa.Connection, name: str, is_in_reach: bool = False) -> list[Place]:
    """Where the name may lead, the likeliest first."""
    adapter = adapter_for(connection.dialect)
    could_end_quotes = not adapter.escapes_any_name and ("`" in name or "\\" in name)
    if not name or not name.isprintable() or could_end_quotes:
        raise UsageError(f"{name!r} cannot be the name of a table")
    catalog, schema, table = place_of(name)
    if not adapter.has_schemas:
        return [Place(None, None, name), Place(None, None, table)]
    if catalog and adapter.catalogs is not Catalogs.QUALIFIED:
        is_own = catalog.casefold() == connection.get_execution_options().get(STANDS_FOR)
        if not (is_own or is_in_reach) and adapter.is_another_database(connection, catalog):
            raise UsageError(
                f"{name} is in database {catalog}, but this connection leads to another: give"
                " that one a URL under the warehouse's `databases`, or to measure a table here"
                " instead, set `table` to its schema.table"
            )
        catalog = None
    names = adapter.letter_cases(table)
    catalogs, schemas = (
        adapter.letter_cases(part) if part else [None] * len(names) for part in (catalog, schema)
    )
    return list(dict.fromkeys(map(Place, catalogs, schemas, names)))
