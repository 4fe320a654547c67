"""A store in PostgreSQL. It keeps no state in a session, so a transaction pooler may be between."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from lineage_sentinel.store.backend import Backend

_LOCK_WAIT = "'2s'"  # too low takes a busy process for a frozen one; too high delays a takeover
_LOCK_NOT_AVAILABLE = "55P03"
_MIGRATION_LOCK = 0x5E271E1
_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}
OUR_SESSIONS = """pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
      AND application_name = current_setting('application_name')"""
# A frozen process keeps its transaction open, and with it the locks that every other one needs.
_END_FROZEN_WRITERS = f"""
    SELECT pg_terminate_backend(pid) FROM {OUR_SESSIONS} AND backend_xid IS NOT NULL
      AND wait_event_type = 'Client' AND state_change < now() - interval {_LOCK_WAIT}
"""


class Postgres(Backend):
    insert = staticmethod(postgresql.insert)

    def __init__(self, url: sa.URL) -> None:
        options = {key: _OPTIONS[key] for key in _OPTIONS.keys() - url.query}
        self.engine = sa.create_engine(
            url,
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args=options | {"application_name": "lineage-sentinel store"},
            max_overflow=30,
        )
        if self.engine.driver == "psycopg":
            from lineage_sentinel.store.postgres_connection import connect, discard_if_stuck

            sa.event.listen(self.engine, "do_connect", connect)
            sa.event.listen(self.engine, "handle_error", discard_if_stuck)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection:
            yield connection.execution_options(isolation_level="REPEATABLE READ")

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = {_LOCK_WAIT}")
                yield connection
        except sa.exc.DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
                with suppress(sa.exc.SQLAlchemyError), self.engine.connect() as connection:
                    connection.exec_driver_sql(_END_FROZEN_WRITERS)
            raise

    def lock_for_migration(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))

    def now(self) -> datetime:
        with self.reading() as connection:
            return connection.scalars(sa.select(sa.func.now())).one()
