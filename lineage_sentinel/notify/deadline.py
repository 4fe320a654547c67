"""A deadline for a whole delivery. A socket's timeout starts again with each byte that drips in."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_current: ContextVar["Deadline | None"] = ContextVar("deadline", default=None)


class Deadline:
    """When it passes, the connections that were added are cut."""

    def __init__(self) -> None:
        self.has_passed = False
        self._sockets: list[socket.socket] = []
        self._lock = threading.Lock()

    def add(self, connected: socket.socket) -> None:
        with self._lock:
            self._sockets.append(connected.dup())  # TLS takes the original's descriptor away
        if self.has_passed:
            self.cut()

    def cut(self) -> None:
        with self._lock:
            self.has_passed = True
            for watched in self._sockets:
                with suppress(OSError):
                    watched.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._lock:
            while self._sockets:
                self._sockets.pop().close()


@contextmanager
def within(seconds: float) -> Iterator[Deadline]:
    """Inside another, it gives that one's deadline."""
    if outer := _current.get():
        yield outer
        return
    deadline = Deadline()
    timer, token = threading.Timer(seconds, deadline.cut), _current.set(deadline)
    timer.daemon = True
    timer.start()
    try:
        yield deadline
    finally:
        _current.reset(token)
        timer.cancel()
        deadline.close()


def watch(connected: socket.socket) -> None:
    """Call it inside `within`, for each connection that is made."""
    deadline = _current.get()
    assert deadline is not None
    deadline.add(connected)
