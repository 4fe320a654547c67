"""The lock on the engine's state, at which the engine and the questions take turns."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_GIVES_WAY_FOR = 0.02  # seconds; too low starves the gate in a burst, too high starves the engine


class StateLock:
    """A plain lock would go back to the busy engine each time that it let go."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._questions = 0
        self._answered = threading.Condition()

    @contextmanager
    def for_question(self) -> Iterator[None]:
        self._count(+1)
        try:
            with self._lock:
                yield
        finally:
            self._count(-1)

    @contextmanager
    def for_engine(self) -> Iterator[None]:
        with self._answered:
            self._answered.wait_for(lambda: not self._questions, _GIVES_WAY_FOR)
        with self._lock:
            yield

    def _count(self, change: int) -> None:
        with self._answered:
            self._questions += change
            self._answered.notify()
