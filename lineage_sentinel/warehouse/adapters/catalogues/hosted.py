"""Snowflake, BigQuery and Databricks, which bill by the query or by the minute."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.model.time import HOUR
from lineage_sentinel.warehouse.adapters.catalogues.base import Catalogue, in_utc, token_of
from lineage_sentinel.warehouse.adapters.tables import dotted

_MOST_TABLES = 1000  # in one query
_VERSIONS_READ = 50
# Operations in a Delta table's history that leave its rows and columns as they were.
_UPKEEP = ("OPTIMIZE", "VACUUM", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES", "REORG", "CLUSTER BY")
_NO_LOAD = (*_UPKEEP, "DELETE", "TRUNCATE", "ADD ", "DROP ", "CHANGE ", "RENAME ", "UPGRADE ")


class _Billed(Catalogue):
    every = 4 * HOUR


class SnowflakeCatalogue(_Billed):
    @classmethod
    def queries(cls, schemas: int, tables: int) -> int:
        return 2 * schemas

    def states(
        self, catalog: str | None, schema: str | None, tables: Sequence[str]
    ) -> dict[str, TableState]:
        listed = f"""
            select table_catalog, table_schema, table_name, row_count, last_altered
            from {self.name(catalog, "INFORMATION_SCHEMA", "TABLES")}
            where table_schema = coalesce(:schema, current_schema()) and table_name in :tables
                and table_type = 'BASE TABLE'"""
        states = {}
        for names in _chunks(tables):
            found = self.select(listed, names, schema=schema)
            for (*_, name, rows, altered), commit in zip(found, self._commits(found), strict=True):
                # LAST_ALTERED also moves on upkeep, so a change may be older than it.
                token = token_of(commit, rows, altered)
                state = states[name] = TableState(token, rows, changed_at=in_utc(altered))
                if commit is not None:
                    state.counter, state.proof = int(commit), token_of(commit, rows)
        return states

    def _commits(self, tables: Sequence[Any]) -> Sequence[int | None]:
        if not tables:
            return []
        paths = (dotted(*row[:3]) for row in tables)
        values = {f"t{number}": path for number, path in enumerate(paths)}
        calls = ", ".join(f"system$last_change_commit_time(:{key})" for key in values)
        return tuple(self.connection.execute(sa.text(f"select {calls}"), values).one())


class BigQueryCatalogue(_Billed):
    def states(
        self, catalog: str | None, schema: str | None, tables: Sequence[str]
    ) -> dict[str, TableState]:
        place = schema or getattr(self.connection.dialect, "dataset_id", None)
        listed = f"""
            select table_name, sum(total_rows), max(last_modified_time),
                countif(partition_id in ('__UNPARTITIONED__', '__STREAMING_UNPARTITIONED__'))
            from {self.name(catalog, place, "INFORMATION_SCHEMA")}.PARTITIONS
            where table_name in :tables group by table_name"""
        states = {}
        for names in _chunks(tables):
            for name, rows, modified, streamed in self.select(listed, names):
                # Rows that are still being streamed in may be missing from both numbers.
                state = states[name] = TableState(token_of(rows, modified), rows, bool(streamed))
                if modified is not None:
                    state.changed_at = in_utc(modified)
                    state.counter = int(state.changed_at.timestamp() * 1000)
                    state.proof = "" if streamed else state.token
        return states


class DatabricksCatalogue(_Billed):
    """A table's history has no total of its rows."""

    asks_for_each_table = True

    def states(
        self, catalog: str | None, schema: str | None, tables: Sequence[str]
    ) -> dict[str, TableState]:
        states = {}
        for name in tables:
            asked = f"describe history {self.name(catalog, schema, name)} limit {_VERSIONS_READ}"
            try:
                history = self.connection.execute(sa.text(asked)).all()
            except sa.exc.DBAPIError as error:
                if error.connection_invalidated:
                    raise
                continue  # a view, or a table that is gone
            states[name] = _state_in(sorted(history, key=lambda row: -row.version))
        return states


def _state_in(history: Sequence[Any]) -> TableState:
    """Newest first."""
    upkeep = list(takewhile(lambda row: row.operation.startswith(_UPKEEP), history))
    if len(upkeep) == len(history):
        return TableState("only upkeep")
    last = history[len(upkeep)]
    token = token_of(last.version, last.timestamp)
    state = TableState(token, changed_at=in_utc(last.timestamp), proof=token)
    loads = (row.timestamp for row in history if not row.operation.startswith(_NO_LOAD))
    state.counter = next((int(in_utc(at).timestamp() * 1000) for at in loads), 0)
    return state


def _chunks(tables: Sequence[str]) -> list[Sequence[str]]:
    return [tables[start : start + _MOST_TABLES] for start in range(0, len(tables), _MOST_TABLES)]
