"""Starts the plans that the project's policy lets start by themselves. By default, none."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager

from lineage_sentinel.background import Repeater
from lineage_sentinel.model.backfills import Scope, Task
from lineage_sentinel.model.commands import Command, Outcome
from lineage_sentinel.model.incidents import IncidentStatus
from lineage_sentinel.runners.applying import Applier, ApplyContext, HaltedError
from lineage_sentinel.runners.steps import ApplyOptions
from lineage_sentinel.runners.work import WorkPlan, work_for
from lineage_sentinel.store.view import View

logger = logging.getLogger(__name__)
POLICY = "auto_backfill"
_LOOK_EVERY = 10  # seconds


def policy_objection(view: View, planned: WorkPlan) -> str | None:
    """Why a plan may not start by itself; None if it may."""
    policy, plan = view.project.rules.auto_backfill, planned.plan
    runs = sum(len(work.tasks) for work in planned.work)
    if policy is None or view.state.head.shadow:
        return f"no `{POLICY}` policy is in force"
    if (tier := view.catalog.tier(plan.root)) not in policy.tiers:
        return f"the policy does not cover {tier}"
    if runs > policy.max_runs:
        return f"it takes {runs} runs, and the policy allows {policy.max_runs}"
    if plan.prerequisites or plan.bounds.restoration is None:
        return "a person must do something first"
    if any(work.refusal or work.approval for work in planned.work):
        return "a step is refused, or needs approval"
    return None


class AutoBackfiller(Repeater):
    """A task that is running at a stop goes on, and is looked up when its plan is resumed."""

    def __init__(
        self,
        view: Callable[[], AbstractContextManager[View]],
        send: Callable[[Command], Outcome],
        may_start: Callable[[], bool] = lambda: True,
    ) -> None:
        super().__init__(
            "backfills",
            self.apply_due,
            _LOOK_EVERY,
            on_error=lambda _: logger.exception("an automatic backfill failed"),
        )
        self._may_start = may_start
        self._context = ApplyContext(view, send, self._log, self._count, self.is_stopping)
        self._runs_left = 0
        self._seen: set[int] = set()

    def apply_due(self) -> None:
        while self._may_start() and (scope := self._next()) and not self.is_stopping():
            try:
                Applier(scope, self._context, ApplyOptions(POLICY)).apply()
            except HaltedError as error:
                logger.warning("backfill %s halted: %s", scope.label, error)

    def _next(self) -> Scope | None:
        """Each incident is tried once for each start of the server, and then left to a person."""
        with self._context.view() as view:
            state = view.state
            for number, incident in state.incidents.live.items():
                begun = state.backfills.get(incident.label)
                is_ours = begun is None or (begun.by == POLICY and begun.holder is None)
                is_due = incident.status is IncidentStatus.RESTORED and not incident.is_being_dated
                if is_due and is_ours and number not in self._seen:
                    self._seen.add(number)
                    policy, scope = view.project.rules.auto_backfill, Scope(number)
                    if objection := policy_objection(view, work_for(view, scope)):
                        logger.info("backfill %s is left to a person: %s", scope.label, objection)
                    elif policy is not None:
                        self._runs_left = policy.max_runs
                        return scope
        return None

    def _count(self, runs: int, extends: bool) -> None:
        self._runs_left -= runs
        if extends and self._runs_left < 0:
            raise HaltedError("new taint has taken it past the policy's `max_runs`")

    @staticmethod
    def _log(what: str, task: Task, detail: str) -> None:
        logger.info("backfill: %s %s %s", task.name, what, detail)
