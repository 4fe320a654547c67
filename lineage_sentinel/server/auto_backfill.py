"""Starts the plans that the project's policy lets start by themselves. By default, none."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from functools import partial

from lineage_sentinel.background import Repeater, report
from lineage_sentinel.model.backfills import Scope, Task
from lineage_sentinel.model.incidents import IncidentStatus
from lineage_sentinel.runners.applying import Applier, ApplyContext, HaltedError
from lineage_sentinel.runners.policy import POLICY, objection_to_start, objection_to_steps
from lineage_sentinel.runners.steps import ApplyOptions
from lineage_sentinel.runners.work import work_for
from lineage_sentinel.server.reader import Host, Reader
from lineage_sentinel.server.reader_process import Parent
from lineage_sentinel.store.view import View

logger = logging.getLogger(__name__)
_LOOK_EVERY = 10  # seconds


class AutoBackfiller(Repeater):
    """Looks for incidents that are due, and has a process of its own plan and apply them.

    A task that is running at a stop goes on, and is looked up when its plan is resumed.
    """

    def __init__(
        self,
        view: Callable[[], AbstractContextManager[View]],
        reader: Reader,
        host: Host,
        may_start: Callable[[], bool] = lambda: True,
    ) -> None:
        super().__init__(
            "backfills",
            self.apply_due,
            _LOOK_EVERY,
            on_error=lambda error: report("an automatic backfill failed", error),
        )
        self._view, self._reader, self._may_start = view, reader, may_start
        self._host = host._replace(is_stopping=self.is_stopping)
        self._seen: set[int] = set()

    def apply_due(self) -> None:
        with closing(self._reader):
            while self._may_start() and (scope := self._next()) and not self.is_stopping():
                self._reader.run(partial(_apply_if_allowed, scope), self._host)

    def _next(self) -> Scope | None:
        """Each incident is tried once for each start of the server, and then left to a person."""
        with self._view() as view:
            state = view.state
            for number, incident in state.incidents.live.items():
                begun = state.backfills.get(incident.label)
                is_ours = begun is None or (begun.by == POLICY and begun.holder is None)
                is_due = incident.status is IncidentStatus.RESTORED and not incident.is_being_dated
                if is_due and is_ours and number not in self._seen:
                    self._seen.add(number)
                    return Scope(number)
        return None


def _apply_if_allowed(scope: Scope, parent: Parent) -> None:
    with parent.view() as view:
        policy = view.project.rules.auto_backfill
        objection = objection_to_start(view, work_for(view, scope))
    if objection or policy is None:
        logger.info("backfill %s is left to a person: %s", scope.label, objection)
        return
    runs_left = policy.max_runs

    def count(runs: int, extends: bool) -> None:
        nonlocal runs_left
        runs_left -= runs
        if extends and runs_left < 0:
            raise HaltedError("new taint has taken it past the policy's `max_runs`")

    context = ApplyContext(
        parent.view, parent.send, log_task, count, parent.is_stopping, objection=objection_to_steps
    )
    try:
        Applier(scope, context, ApplyOptions(POLICY)).apply()
    except HaltedError as error:
        logger.warning("backfill %s halted: %s", scope.label, error)


def log_task(what: str, task: Task, detail: str) -> None:
    logger.info("backfill: %s %s %s", task.name, what, detail)
