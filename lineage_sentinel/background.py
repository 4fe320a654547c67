"""A thread that repeats one step until it is stopped."""

import logging
import threading
from collections.abc import Callable
from functools import partial

from lineage_sentinel.model.errors import UnavailableError

logger = logging.getLogger(__name__)


def report(what: str, error: Exception) -> None:
    """An outage is no fault of the code, so it gets no traceback."""
    logger.error("%s: %s", what, error, exc_info=not isinstance(error, UnavailableError))


class Repeater:
    """Calls `step` on a daemon thread. An error is reported, and the thread goes on.

    It waits `pause` seconds before each call, unless the step returned another number.
    `start_after` replaces the first pause, and `retry_after` the pause after an error. With
    `report_once`, `on_error` gets only the first error since the step ended well or `recovered`.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[], float | None],
        pause: float = 0,
        *,
        start_after: float | None = None,
        on_error: Callable[[Exception], None] | None = None,
        retry_after: float | None = None,
        report_once: bool = False,
    ) -> None:
        self._step = step
        self._pause = pause
        self._on_error = on_error or partial(report, f"the {name} thread failed")
        self._retry_after = pause if retry_after is None else retry_after
        self._report_once = report_once
        self._is_failing = False
        self._start_after = pause if start_after is None else start_after
        self._woken = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Ends the pause between calls. During a call, it cancels the pause that would follow."""
        self._woken.set()

    def stop(self, wait: float | None = None) -> None:
        """Waits for the call that is under way: for `wait` seconds, or else until it ends."""
        self._stopping.set()
        self._woken.set()
        if self.is_alive():
            self._thread.join(wait)

    def sleep(self, seconds: float) -> bool:
        """A pause that `stop` ends, but `wake` does not. Returns whether the thread may go on."""
        return not self._stopping.wait(seconds)

    def recovered(self) -> None:
        """For a step that never returns while all is well, such as reading a connection."""
        self._is_failing = False

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def is_woken(self) -> bool:
        return self._woken.is_set()

    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    def _run(self) -> None:
        self.sleep(self._start_after)
        while True:
            self._woken.clear()  # before the step looks for work, so that no `wake` is lost
            if self.is_stopping():
                return
            try:
                asked = self._step()
                pause = self._pause if asked is None else asked
                self.recovered()
            except Exception as error:
                if not (self._report_once and self._is_failing):
                    self._on_error(error)
                pause, self._is_failing = self._retry_after, True
            self._woken.wait(pause)
