"""Has slow work on the store done in another process, where it holds up no event and no page."""

import logging
import weakref
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from lineage_sentinel.child_process import ChildProcess
from lineage_sentinel.clock import Clock
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.commands import Command, Outcome
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.server import reader_process
from lineage_sentinel.server.reader_process import Ended, Parent, Request
from lineage_sentinel.store.database import Database

_T = TypeVar("_T")
_LOOK_EVERY = 0.1  # seconds, at whether to give up


class ReaderEndedError(UnavailableError):
    """The process died, or was ended, before its work was done."""


class Host(NamedTuple):
    """What work in the process may ask of the server."""

    project: Callable[[], Project]
    clock: Clock
    flush: Callable[[], None]  # commits what the engine has applied
    send: Callable[[Command], Outcome]
    is_stopping: Callable[[], bool] = lambda: False


class Reader:
    """One process, for one thread at a time. It is started whenever there is work and none runs."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._child: ChildProcess | None = None
        self._close: Callable[[], object] = lambda: None
        self._project: Project | None = None  # the one that the process has

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    def run(
        self,
        work: Callable[[Parent], _T],
        host: Host | None = None,
        gives_up: Callable[[], bool] = lambda: False,
    ) -> _T:
        """`work` and its result are pickled. What it raises is raised here."""
        try:
            ended = self._see_through(work, host, gives_up)
        except BaseException as error:
            self.close()
            if isinstance(error, EOFError | OSError):
                raise ReaderEndedError("the process that reads the store has ended") from error
            raise
        result: _T = ended.result()
        return result

    def close(self) -> None:
        self._close()
        self._child = self._project = None

    def _see_through(
        self, work: Callable[[Parent], object], host: Host | None, gives_up: Callable[[], bool]
    ) -> Ended:
        if self._child is None or not self._child.is_alive:
            self.close()
            self._child = ChildProcess(reader_process.__name__)
            self._close = weakref.finalize(self, self._child.close)
            self._child.pipe.send(self._database)
        pipe = self._child.pipe
        pipe.send(work)
        while not gives_up():
            if not pipe.poll(_LOOK_EVERY):
                continue
            message = pipe.recv()
            if isinstance(message, Ended):
                return message
            if isinstance(message, logging.LogRecord):
                if (logger := logging.getLogger(message.name)).isEnabledFor(message.levelno):
                    logger.handle(message)
            else:
                assert host is not None
                pipe.send(Ended.of(self._serve, message, host))
        raise EOFError

    def _serve(self, request: Request | Command, host: Host) -> object:
        if request is Request.IS_STOPPING:
            return host.is_stopping()
        if request is not Request.MOMENT:
            return host.send(request)
        host.flush()
        known, self._project = self._project, host.project()
        return host.clock(), None if self._project is known else self._project
