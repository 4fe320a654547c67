"""PostgreSQL."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.warehouse.adapters.base import (
    TAG,
    Adapter,
    Catalogs,
    Sql,
    has_type,
    milliseconds,
)
from lineage_sentinel.warehouse.adapters.catalogues.postgres import PostgresCatalogue
from lineage_sentinel.warehouse.adapters.writer import Writer, name_parts, with_connect_timeout


class PostgresWriter(Writer):
    has_case_sensitive_columns = True
    columns_query = sa.text("""
        select attname, format_type(atttypid, atttypmod) || case when attcollation = typcollation
            then '' else ' collate ' || attcollation::regcollation::text end
        from pg_attribute join pg_type on pg_type.oid = atttypid
        where attrelid = to_regclass(concat_ws('.', quote_ident(:schema), quote_ident(:name)))
            and attnum > 0 and not attisdropped
        order by attnum""")
    _GRANTS = sa.text("""
        with target as (
            select to_regclass(concat_ws('.', quote_ident(:schema), quote_ident(:name))) as id
        ), lists as (
            select '' as part, relacl as acl from pg_class, target where oid = id
            union all
            select format('(%I)', attname), attacl from pg_attribute, target where attrelid = id
        )
        select format('grant %s %s on %s to %s %s', privilege_type, part, id,
            case grantee when 0 then 'public' else grantee::regrole::text end,
            case when is_grantable then 'with grant option' end)
        from target, lists, aclexplode(acl)""")

    role_query = "select current_user"

    @contextmanager
    def locked(self, view: str, spare: sa.TableClause, timeout: timedelta) -> Iterator[None]:
        self.run(f"set local statement_timeout = {milliseconds(timeout.total_seconds())}")
        self.run(f"select pg_advisory_xact_lock({zlib.crc32(view.encode())})")
        yield

    def retype(self, table: sa.TableClause, column: str, kind: str) -> None:
        # An explicit cast would silently cut text short. An empty table needs no conversion.
        has_rows = self.run(f"select 1 from {self.name(table)} limit 1").first()
        change = f"alter {self.quote(column)} type {kind}{'' if has_rows else ' using null'}"
        self.run(f"alter table {self.name(table)} {change}")

    @contextmanager
    def redefining(self, view: sa.TableClause, query: str, retyping: bool) -> Iterator[None]:
        grants: list[str] = []
        if self.columns(view):
            # Readers lock the view and then its tables. In another order, the two would deadlock.
            self.run(f"lock table {self.name(view)} in access exclusive mode")
            if retyping:
                grants += self.connection.scalars(self._GRANTS, name_parts(view))
                self.run(f"drop view {self.name(view)}")
        with super().redefining(view, query, retyping):
            yield
        for grant in grants:
            self.run(grant.replace("%", "%%"))

    def share(self, table: sa.TableClause, role: str) -> None:
        super().share(table, role)
        self.run(f"analyze {self.name(table)}")


class Postgres(Adapter):
    catalogue = PostgresCatalogue
    default_driver = "postgresql+psycopg"
    extra = "postgres"
    catalogs = Catalogs.CONNECTED
    writer = PostgresWriter
    has_backslash_escapes = False

    @classmethod
    def reading(cls, url: sa.URL, timeout: timedelta) -> tuple[sa.URL, dict[str, Any]]:
        if url.drivername != cls.default_driver:
            return url, {}
        # A prepared statement would fail once a column of its table changes type.
        return with_connect_timeout(url), {
            "prepare_threshold": None,
            "fallback_application_name": TAG,
        }

    def restrict(self, connection: sa.Connection, seconds_left: Callable[[], float]) -> None:
        # Set for the transaction alone, so that nothing leaks to others through a pooler.
        connection.exec_driver_sql(
            "set transaction isolation level repeatable read, read only;"
            f"set local statement_timeout = {milliseconds(seconds_left())}"
        )

    def is_another_database(self, connection: sa.Connection, database: str) -> bool:
        return self.other_database(connection, database) is not None

    def other_database(self, connection: sa.Connection, database: str) -> str | None:
        listed = sa.text("select datname, datname = current_database() from pg_database")
        is_own: dict[str, bool] = {row[0]: row[1] for row in connection.execute(listed)}
        alike = (name for name in sorted(is_own) if name.casefold() == database.casefold())
        found = database if database in is_own else next(alike, None)
        return None if found is None or is_own[found] else found

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        instant = column if has_zone else sa.func.timezone("UTC", column)
        return sa.cast(sa.func.timezone(zone, instant), sa.Date)

    def row_hash(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.hashtext(sa.cast(sa.func.row(*columns), sa.Text))

    def row_digest(self, columns: Sequence[Sql]) -> Sql:
        text = sa.cast(sa.func.row(*columns), sa.Text)
        return sa.func.hashtextextended(text, sa.literal_column("0"))  # 32 bits would collide

    def epoch_seconds(self, column: Sql) -> Sql:
        return sa.func.date_part(sa.literal_column("'epoch'"), column, type_=sa.Float)

    def present(self, column: Sql) -> Sql:
        if has_type(column, sa.Float, sa.Numeric):  # quicker than a CASE
            return sa.func.nullif(column, sa.literal_column("'NaN'"), type_=column.type)
        return super().present(column)

    def comparable(self, column: Sql) -> Sql:
        return self.as_text(column) if self.is_json(column) else column

    def matches(self, text: Sql, pattern: Sql | str) -> Sql:
        return text.regexp_match(pattern)
