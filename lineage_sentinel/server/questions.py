"""Has reports and plans worked out by reader processes, for the web server's threads."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.teams import EVERY_TEAM
from lineage_sentinel.server import answers
from lineage_sentinel.server.asker import ASKERS_TEAMS
from lineage_sentinel.server.reader import Host, Reader, ReaderEndedError
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.view import View

_T = TypeVar("_T")
_P = ParamSpec("_P")
LONGEST_QUESTION = 300  # seconds
_WAIT_FOR_FIRST = 1  # seconds; too low starts the spare for nothing, too high is felt on a page
_MOST_ASKING = 12  # each waits on one of the web server's threads, which the gate needs too


class Questions:
    """Answers reports and plans. A spare process takes those that come during a slow one."""

    def __init__(self, database: Database, host: Host) -> None:
        self._host = host
        self.readers = Reader(database), Reader(database)
        self._idle = set(self.readers)
        self._asking = 0
        self._changed = threading.Condition()
        self._is_closed = False
        self._is_preparing = False

    def prepare(self) -> None:
        """Has the first process start and load the state, unless it has. Returns at once."""
        first = self.readers[0]
        with self._changed:
            if self._is_closed or self._asking or first.pid:
                return
            self._is_preparing = True
            self._asking += 1
            self._idle.remove(first)
        threading.Thread(target=self._load, args=[first], name="prepare", daemon=True).start()

    def ask(
        self, question: Callable[Concatenate[View, _P], _T], *args: _P.args, **named: _P.kwargs
    ) -> _T:
        """The question must be a function that can be imported by its name."""
        work: Any = partial(answers.answer, ASKERS_TEAMS.get(), question, args, named)
        deadline = time.monotonic() + LONGEST_QUESTION
        gives_up = partial(self._gives_up, deadline)
        with self._turn() as reader:
            for _ in range(2):  # it may have been dying as it was asked
                if not gives_up():
                    with suppress(ReaderEndedError):
                        answer: _T = reader.run(work, self._host, gives_up)
                        return answer
        if time.monotonic() > deadline:
            raise UnavailableError(f"it was not worked out in {LONGEST_QUESTION} s")
        raise UnavailableError("the process that works out reports and plans has ended")

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: not self._asking)
            for reader in self.readers:
                reader.close()

    def _load(self, reader: Reader) -> None:
        work = partial(answers.answer, EVERY_TEAM, answers.get_ready, (), {})
        deadline = time.monotonic() + LONGEST_QUESTION
        try:
            with suppress(UnavailableError, UsageError):  # the first question will say so
                reader.run(work, self._host, partial(self._gives_up, deadline))
        finally:
            self._is_preparing = False
            self._give_back(reader)

    def _gives_up(self, deadline: float) -> bool:
        return self._is_closed or time.monotonic() > deadline

    @contextmanager
    def _turn(self) -> Iterator[Reader]:
        first, spare = self.readers
        with self._changed:
            if self._asking >= _MOST_ASKING:
                raise UnavailableError(f"{_MOST_ASKING} reports and plans are being worked out")
            self._asking += 1
            # A spare would have to do the same loading, and would end it later.
            self._changed.wait_for(lambda: not self._is_preparing)
            self._changed.wait_for(lambda: first in self._idle, 0 if spare.pid else _WAIT_FOR_FIRST)
            self._changed.wait_for(lambda: self._idle)
            reader = first if first in self._idle else spare
            self._idle.remove(reader)
        try:
            yield reader
        finally:
            self._give_back(reader)

    def _give_back(self, reader: Reader) -> None:
        with self._changed:
            self._idle.add(reader)
            self._asking -= 1
            self._changed.notify_all()
