"""A process that measures, and the parent's handle on it."""

import importlib
from contextlib import suppress
from multiprocessing.connection import Connection

from lineage_sentinel.child_process import ChildProcess, connect_to_parent
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.warehouse.measure import Measurer

START_SECONDS = 120
_IMPORT_SECONDS = 30


def preloads_gx(project: Project) -> bool:
    """With no suite, or with screening, a child may never need its 250 MB."""
    screens = any(settings.screen_suites for settings in project.warehouses.values())
    return bool(project.suites) and not screens


class Child(ChildProcess):
    """Calls raise TimeoutError if the process is too slow, and EOFError or OSError if it died."""

    def __init__(self) -> None:
        super().__init__(__name__)
        self._is_ready = self._has_gx = False

    def prepare(self, project: Project, needs_gx: bool) -> None:
        """Imports take seconds, which must not count against a request's time."""
        if not self._is_ready or (needs_gx and not self._has_gx):
            self.pipe.send((project, needs_gx))
            if not self.pipe.poll(START_SECONDS):
                raise ChildProcessError("it did not start")
            self._is_ready, self._has_gx = self.pipe.recv(), needs_gx

    def measure(
        self, project: Project, request: MeasureRequest, seconds: float
    ) -> list[Measurement]:
        self.prepare(project, needs_gx=request.suite is not None and preloads_gx(project))
        if request.suite and not self._has_gx:
            seconds += _IMPORT_SECONDS
        self.pipe.send(request)
        if not self.pipe.poll(seconds):
            raise TimeoutError
        measurements: list[Measurement] = self.pipe.recv()
        return measurements


def _serve(pipe: Connection) -> None:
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


if __name__ == "__main__":
    _serve(connect_to_parent())
