"""A connection that ends once it has gone silent, which TCP cannot tell from behind a proxy."""

import time
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.pq import PipelineStatus
from sqlalchemy.engine import ExceptionContext

from lineage_sentinel.store.postgres import OUR_SESSIONS

T = TypeVar("T")
_Exchange = Generator[Any, Any, T]

# Seconds. Too low asks after every slow statement; too high lets the lease lapse meanwhile.
SILENT_AFTER = 3.0
# Not by process id, which a pooler makes up.
_SLOW_STATEMENTS = f"""
    SELECT 1 FROM {OUR_SESSIONS} AND state = 'active' AND pid != pg_backend_pid()
      AND wait_event_type IS DISTINCT FROM 'Client'
      AND query_start < now() - make_interval(secs => %s)
"""


class _Connection(psycopg.Connection[Any]):
    is_store_busy: Callable[[], bool] | None = None

    def wait(self, gen: _Exchange[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._watched(gen), *args, **kwargs)

    def _watched(self, exchange: _Exchange[T]) -> _Exchange[T]:
        """psycopg sends in whether the socket is ready, ten times a second while it is not."""
        heard, ready, is_last_chance = time.monotonic(), None, False
        while True:
            try:
                wanted = exchange.send(ready)
            except StopIteration as end:
                answer: T = end.value
                return answer
            if ready := (yield wanted):
                heard, is_last_chance = time.monotonic(), False
            elif is_last_chance:
                self.pgconn.finish()
                raise psycopg.OperationalError(f"it has been silent for {SILENT_AFTER:g} s")
            elif time.monotonic() - heard > SILENT_AFTER:
                # The answer may arrive while the store is asked, so the socket gets one more look.
                is_last_chance = not (self.is_store_busy and self.is_store_busy())
                heard = time.monotonic()


def connect(_: object, __: object, args: Any, options: dict[str, Any]) -> _Connection:
    """For SQLAlchemy's `do_connect`. A prepared statement would not follow us through a pooler."""
    options = options | {"prepare_threshold": None}
    another = partial(_Connection.connect, *args, **options)
    connection = another()
    connection.is_store_busy = partial(_has_slow_statement, another)
    return connection


def discard_if_stuck(context: ExceptionContext) -> None:
    """For `handle_error`. One that is cut off inside a batch looks open, but cannot roll back."""
    connection = context.connection
    if connection is not None and not (connection.closed or connection.invalidated):
        driver = connection.connection.driver_connection
        if driver is not None and driver.pgconn.pipeline_status != PipelineStatus.OFF:
            context.is_disconnect = True


def _has_slow_statement(another: Callable[[], _Connection]) -> bool:
    """A new connection tells a slow statement from one that was lost, or whose answer was."""
    with suppress(psycopg.Error), another() as connection:
        return connection.execute(_SLOW_STATEMENTS, [SILENT_AFTER / 2]).fetchone() is not None
    return False
