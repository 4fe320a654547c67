"""Measures in child processes, so that the server neither loads GX nor hangs with a query."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from lineage_sentinel.config.project import Project
from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.workers.budget import Budget
from lineage_sentinel.workers.lane import Done, Lane


class Pool:
    """Each warehouse has a lane of its own, so a slow one delays no other."""

    def __init__(
        self, project: Project, clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> None:
        budget = Budget(project, clock)
        bare = Project(project.folder, suites=project.suites)
        self._lanes = {
            namespace: Lane(replace(bare, warehouses={namespace: settings}), budget)
            for namespace, settings in project.warehouses.items()
        }
        self._unlisted = Lane(bare, budget)

    def warm(self) -> None:
        """Load GX in the background, so that no warehouse's first suite need wait for it."""
        for lane in self._lanes.values():
            lane.warm()

    def submit(self, request: MeasureRequest, done: Done) -> None:
        """Returns at once. `done` is called once, from another thread, unless the pool closes."""
        self._lanes.get(request.dataset.namespace, self._unlisted).submit(request, done)

    def close(self) -> None:
        """Drops whatever is unfinished, unanswered."""
        for lane in (*self._lanes.values(), self._unlisted):
            lane.close()
