"""Read-only, time-limited sessions on one warehouse."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import ExceptionContext

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.time import show_duration
from lineage_sentinel.warehouse.adapters import adapter_for, open_engine, parse_url
from lineage_sentinel.warehouse.adapters.base import Adapter
from lineage_sentinel.warehouse.failures import cause_of, timed_out

# Each run of a suite caches a query that never recurs. At its default size the cache takes 40 MB.
_ENGINE_OPTIONS = {"query_cache_size": 50}
_LET_GO = {"poolclass": sa.NullPool}
_BUSY_PAUSE = 0.1  # seconds


class Warehouse:
    """Keeps its connections between sessions. For one thread, one session at a time."""

    def __init__(
        self,
        url: str,
        timeout: timedelta,
        connect_args: Mapping[str, Any] | None = None,
        adapter: type[Adapter] | None = None,
    ) -> None:
        self._timeout = timeout
        self._deadline = 0.0
        # By table and column: common values that the first rows of an earlier write did not show.
        self.hidden_values: dict[tuple[str, str], list[str]] = {}
        self._failure: UnavailableError | None = None
        parsed, usual = parse_url(url, "warehouse")
        adapter = adapter or usual
        parsed, arguments = adapter.reading(parsed, timeout)
        arguments = merged(arguments, connect_args or {})
        kept = {"pool_pre_ping": adapter.connections_go_stale, "pool_size": 2}
        options = _ENGINE_OPTIONS | (kept if adapter.keeps_connections else _LET_GO)
        self.engine = open_engine(parsed, adapter, connect_args=arguments, **options)
        self.adapter = adapter(self.engine.dialect)
        sa.event.listen(self.engine, "connect", self.adapter.on_connect)
        sa.event.listen(self.engine, "begin", self._restrict)
        sa.event.listen(self.engine, "before_cursor_execute", self._before_sending, retval=True)
        sa.event.listen(self.engine, "handle_error", self._note_failure)

    @contextmanager
    def session(self) -> Iterator[sa.Connection]:
        """Raises if time ran out or the database was lost, even where the body hid the error.

        Great Expectations does hide it: it retries, then reports failed expectations.
        """
        self._deadline = time.monotonic() + self._timeout.total_seconds()
        self._failure = None
        connection = connect(self.engine, self._timeout)
        left = timedelta(seconds=self._seconds_left())
        try:
            with connection, self.adapter.limited(connection, left):
                yield connection
        finally:
            if self._failure:
                raise self._failure

    def close(self) -> None:
        self.engine.dispose()

    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _restrict(self, connection: sa.Connection) -> None:
        self.adapter.restrict(connection, self._seconds_left)

    def _before_sending(
        self, _connection: object, _cursor: object, statement: str, parameters: Any, *_: object
    ) -> tuple[str, Any]:
        if not self._failure and self._seconds_left() <= 0:
            self._failure = UnavailableError(timed_out(self._timeout))
        if self._failure:
            raise self._failure
        return self.adapter.to_send(statement, parameters)

    def _note_failure(self, context: ExceptionContext) -> None:
        if self._failure or context.is_pre_ping:
            return
        if self._seconds_left() <= 0:
            self._failure = UnavailableError(timed_out(self._timeout))
        elif context.is_disconnect:
            cause = cause_of(context.original_exception)
            self._failure = UnavailableError(f"lost the connection to the warehouse: {cause}")


def connect(engine: sa.Engine, timeout: timedelta) -> sa.Connection:
    """Waits for a database that another process is using."""
    deadline = time.monotonic() + timeout.total_seconds()
    while True:
        try:
            return engine.connect()
        except sa.exc.DBAPIError as error:
            why = cause_of(error)
            if adapter_for(engine.dialect).is_busy(error):
                why = f"another process kept it locked for {show_duration(timeout)}"
                if time.monotonic() + _BUSY_PAUSE < deadline:
                    time.sleep(_BUSY_PAUSE)
                    continue
            raise UnavailableError(f"cannot connect to the warehouse: {why}") from error


def merged(ours: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A driver's arguments. One session parameter of the project's own keeps the rest of ours."""
    arguments = dict(ours)
    for key, value in own.items():
        usual = ours.get(key)
        if isinstance(usual, dict) and isinstance(value, dict):
            taken = {name.lower() for name in value}
            value = {name: usual[name] for name in usual if name.lower() not in taken} | value
        arguments[key] = value
    return arguments
