"""A process that measures, and the parent's handle on it.

It runs this module afresh. `multiprocessing` would import the parent's main module again.
"""

import importlib
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from lineage_sentinel.config.project import Project
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.warehouse.measure import Measurer

START_SECONDS = 120
_IMPORT_SECONDS = 30


def preloads_gx(project: Project) -> bool:
    """With screening, a child may never need its 250 MB."""
    return not any(settings.screen_suites for settings in project.warehouses.values())


class Child:
    """Calls raise TimeoutError if the process is too slow, and EOFError or OSError if it died."""

    def __init__(self) -> None:
        self._pipe, theirs = Pipe()
        self._is_ready = self._has_gx = False
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdin=subprocess.PIPE,  # never written: it closes when the parent ends
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # out of the reach of the terminal's Ctrl-C
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def prepare(self, project: Project, needs_gx: bool) -> None:
        """Imports take seconds, which must not count against a request's time."""
        if not self._is_ready or (needs_gx and not self._has_gx):
            self._pipe.send((project, needs_gx))
            if not self._pipe.poll(START_SECONDS):
                raise ChildProcessError("it did not start")
            self._is_ready, self._has_gx = self._pipe.recv(), needs_gx

    def measure(
        self, project: Project, request: MeasureRequest, seconds: float
    ) -> list[Measurement]:
        self.prepare(project, needs_gx=request.suite is not None and preloads_gx(project))
        if request.suite and not self._has_gx:
            seconds += _IMPORT_SECONDS
        self._pipe.send(request)
        if not self._pipe.poll(seconds):
            raise TimeoutError
        measurements: list[Measurement] = self._pipe.recv()
        return measurements

    def kill(self) -> None:
        """Safe from any thread. A call that is under way then raises."""
        self._process.kill()

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._pipe.close()


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    measurer = None
    with suppress(EOFError, OSError):
        while True:
            message = pipe.recv()
            if measurer and isinstance(message, MeasureRequest):
                pipe.send(measurer.measure(message))
                continue
            project, needs_gx = message
            measurer = measurer or Measurer(project)
            if needs_gx:
                with suppress(Exception):  # each request then reports why it cannot be imported
                    importlib.import_module("lineage_sentinel.warehouse.gx")
            pipe.send(True)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
