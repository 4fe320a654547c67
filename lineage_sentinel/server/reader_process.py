"""The process that a `Reader` starts. It keeps a copy of the state, which follows the store."""

import gc
import logging
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from lineage_sentinel.child_process import connect_to_parent, outlive
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.commands import Command, Outcome
from lineage_sentinel.model.errors import NotFoundError, UnavailableError, UsageError
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.following import Follower
from lineage_sentinel.store.records import collecting_rarely, collector_paused
from lineage_sentinel.store.view import View

NICENESS = 10  # too low competes with the engine; too high crawls while it has the store's lock
_FOLLOW_EVERY = 10  # seconds, while idle, so that no question has a whole night to catch up on


class Request(Enum):
    """What the process asks of the server, besides carrying out a command."""

    MOMENT = auto()  # the time, and the project if it has changed
    IS_STOPPING = auto()


class Ended(NamedTuple):
    """How a call ended, in a form that can go through the pipe."""

    value: Any
    error: Exception | None = None

    @staticmethod
    def of(call: Callable[..., object], *args: object) -> "Ended":
        try:
            return Ended(call(*args))
        except Exception as error:
            for kind in (NotFoundError, UsageError, UnavailableError):
                if isinstance(error, kind):
                    return Ended(None, kind(str(error)))
            return Ended(None, RuntimeError(f"in process {os.getpid()}: {traceback.format_exc()}"))

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class Parent:
    """The server, as work in this process sees it."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._sending = threading.Lock()  # any thread may log
        self.database: Database = pipe.recv()
        self._follower = Follower(self.database)
        self._project: Project | None = None

    @contextmanager
    def view(self) -> Iterator[View]:
        """With all that the engine has applied, and on the server's clock."""
        now, changed = self._ask(Request.MOMENT)
        is_first = self._project is None
        project = self._project = changed or self._project
        assert project is not None
        with collector_paused():
            snapshot = self._follower.snapshot(project.rules)
            if is_first:
                gc.freeze()  # or some later question would wait while the whole state is scanned
            yield View.of(project, self.database, snapshot, now)

    def send(self, command: Command) -> Outcome:
        outcome: Outcome = self._ask(command)
        return outcome

    def is_stopping(self) -> bool:
        return bool(self._ask(Request.IS_STOPPING))

    def tell(self, message: object) -> None:
        with self._sending:
            self._pipe.send(message)

    def serve(self) -> None:
        while True:
            if self._pipe.poll(_FOLLOW_EVERY):
                self.tell(Ended.of(self._pipe.recv(), self))
            elif self._project is not None:
                with suppress(UnavailableError, UsageError):  # the next question will say so
                    self._follower.snapshot(self._project.rules)

    def _ask(self, request: Request | Command) -> Any:
        self.tell(request)
        return self._pipe.recv().result()


class _ToParent(QueueHandler):
    """The server writes the lines, in its own format and without their secrets."""

    def __init__(self, parent: Parent) -> None:
        logging.Handler.__init__(self)
        self._parent = parent

    def enqueue(self, record: logging.LogRecord) -> None:
        self._parent.tell(record)


def main() -> None:
    os.nice(NICENESS)
    outlive(signal.SIGTERM)  # systemd sends it to all, and a backfill must first give up its lock
    with suppress(EOFError, OSError), collecting_rarely():
        parent = Parent(connect_to_parent())
        logging.basicConfig(format="%(message)s", handlers=[_ToParent(parent)])
        logging.captureWarnings(True)
        logging.getLogger("lineage_sentinel").setLevel(logging.INFO)
        parent.serve()


if __name__ == "__main__":
    # Under its real name, so that its classes are those that the server pickles and unpickles.
    from lineage_sentinel.server import reader_process

    reader_process.main()
