"""What an adapter needs to keep trusted views: the statements of the role that writes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.warehouse.adapters.tables import Table

Columns = dict[str, str]  # each one's type, as the database itself spells it

CONNECT_SECONDS = 10


class Writer(ABC):
    """One session. Its caller commits."""

    columns_query: sa.TextClause  # the names and types of the columns of :schema and :name
    # At a stricter level, copying rows could lock them against the table's own job.
    engine_options: dict[str, str] = {"isolation_level": "READ COMMITTED"}
    table_options: dict[str, Any] = {}
    table_suffix = ""  # the same options, as SQL
    time_type: sa.types.TypeEngine[Any] = sa.DateTime(timezone=True)
    has_transactional_ddl = True
    has_case_sensitive_columns = False
    role_query: str | None = None  # asked of the role that measures, if new tables need a grant

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection

    @classmethod
    def writing(cls, url: sa.URL) -> sa.URL:
        """The URL to connect with."""
        return with_connect_timeout(url)

    @abstractmethod
    def locked(
        self, view: str, spare: sa.TableClause, timeout: timedelta
    ) -> AbstractContextManager[None]:
        """Begins, and waits until no other worker is changing this view.

        A warehouse that has no named locks may make the table `spare`, and lock that.
        """

    @abstractmethod
    def retype(self, table: sa.TableClause, column: str, kind: str) -> None: ...

    def columns(self, table: sa.TableClause) -> Columns:
        """Empty if there is no such table or view."""
        rows = self.connection.execute(self.columns_query, name_parts(table))
        is_formatted = self.connection.dialect.paramstyle in ("format", "pyformat")
        return {name: kind.replace("%", "%%") if is_formatted else kind for name, kind in rows}

    @contextmanager
    def redefining(self, view: sa.TableClause, query: str, retyping: bool) -> Iterator[None]:
        """Wraps changes to the columns under a view, and keeps the view's grants."""
        yield
        self.run(f"create or replace view {self.name(view)} as {query}")

    def share(self, table: sa.TableClause, role: str) -> None:
        self.run(f"grant select on {self.name(table)} to {self.quote(role)}")

    def run(self, statement: str) -> sa.CursorResult[Any]:
        return self.connection.exec_driver_sql(statement)

    def quote(self, name: str) -> str:
        return self.connection.dialect.identifier_preparer.quote_identifier(name)

    def name(self, table: sa.TableClause) -> str:
        return self.connection.dialect.identifier_preparer.format_table(table)

    def create(self, table: sa.TableClause, columns: Columns) -> None:
        """With no constraints: duplicates and nulls are for the checks to judge."""
        listed = ", ".join(f"{self.quote(name)} {kind}" for name, kind in columns.items())
        self.run(f"create table {self.name(table)} ({listed}){self.table_suffix}")

    def drop(self, table: sa.TableClause) -> None:
        self.run(f"drop table if exists {self.name(table)}")

    def define(self, name: sa.TableClause, *columns: sa.Column[Any]) -> sa.Table:
        options = {"schema": name.schema, **self.table_options}
        return sa.Table(name.name, sa.MetaData(), *columns, **options)


def with_connect_timeout(url: sa.URL) -> sa.URL:
    return url.set(query={"connect_timeout": str(CONNECT_SECONDS), **url.query})


def name_parts(table: sa.TableClause) -> dict[str, str | None]:
    schema = table.place.schema if isinstance(table, Table) else table.schema
    return {"schema": schema and str(schema), "name": str(table.name)}
