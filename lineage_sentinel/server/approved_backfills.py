"""Applies the plans that people have approved. Only the server that runs the engine does."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from functools import partial

from msgspec.structs import replace

from lineage_sentinel.background import Repeater
from lineage_sentinel.model.backfills import Approval
from lineage_sentinel.model.commands import DropApproval
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.runners.applying import Applier, ApplyContext, HaltedError
from lineage_sentinel.runners.approval import CHANGED, ApprovedRuns, PlanRuns
from lineage_sentinel.runners.steps import ApplyOptions
from lineage_sentinel.runners.work import just_after, work_for
from lineage_sentinel.server.auto_backfill import log_task
from lineage_sentinel.server.reader import Host, Reader
from lineage_sentinel.server.reader_process import Parent
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.view import View

logger = logging.getLogger(__name__)
_LOOK_EVERY = 2  # seconds, for an approval that another server took
_MOST_AT_ONCE = 3  # each is a process with a copy of the state; the others wait their turn
_SECONDS_TO_STOP = 5  # too low kills an apply before it gives up its lock; too high delays a stop


class ApprovedBackfills(Repeater):
    """Each has a process of its own. A run that is under way at a stop goes on without it."""

    def __init__(
        self,
        view: Callable[[], AbstractContextManager[View]],
        database: Database,
        host: Host,
        runs_engine: Callable[[], bool],
    ) -> None:
        super().__init__("approved backfills", self._start_approved, _LOOK_EVERY, report_once=True)
        self._view, self._database, self._runs_engine = view, database, runs_engine
        self._host = host._replace(is_stopping=self.is_stopping)
        self._applying: dict[str, threading.Thread] = {}
        self._give_up_at = float("inf")

    def stop(self, wait: float | None = None) -> None:
        self._give_up_at = time.monotonic() + _SECONDS_TO_STOP
        super().stop(wait)
        for thread in self._applying.values():
            thread.join(wait)

    def _start_approved(self) -> None:
        if not self._runs_engine():
            return
        self._applying = {label: run for label, run in self._applying.items() if run.is_alive()}
        with self._view() as view:
            backfills = view.state.backfills.items()
            waiting = [(label, begun.approval) for label, begun in backfills if begun.approval]
        for label, approval in sorted(waiting, key=lambda pair: pair[1].id):
            if label not in self._applying and len(self._applying) < _MOST_AT_ONCE:
                thread = threading.Thread(
                    target=self._see_through, args=(label, approval), name=label, daemon=True
                )
                self._applying[label] = thread
                thread.start()

    def _see_through(self, label: str, approval: Approval) -> None:
        try:
            with closing(Reader(self._database)) as reader:
                why = reader.run(partial(_apply, label, approval), self._host, self._gives_up)
        except (UsageError, UnavailableError) as error:
            why = str(error)
        except Exception:
            logger.exception("backfill %s failed", label)
            why = "it failed, and the server's log says why"
        if why:
            logger.warning("backfill %s halted: %s", label, why)
        # An approval that no apply has taken up is left for the next server, at a stop or outage.
        if why and not self.is_stopping():
            with suppress(UnavailableError):
                self._host.send(DropApproval(label, approval.id, why))

    def _gives_up(self) -> bool:
        return time.monotonic() > self._give_up_at


def _apply(label: str, approval: Approval, parent: Parent) -> str | None:
    """Returns why it was halted as a whole, if it was."""
    with parent.view() as view:
        backfill = view.state.backfills[label]
        if backfill.approval != approval or parent.is_stopping():
            return None
        scope, runs = backfill.scope, PlanRuns(view, work_for(view, backfill.scope))
        if objection := runs.objection():
            return objection
        if runs.fingerprint() != approval.plan:
            return CHANGED
        approved = ApprovedRuns(runs)
        if approval.source_corrected:
            scope = replace(scope, restoration=just_after(view))
        options = ApplyOptions(backfill.by, approved=lambda _: approval.full_refreshes)
    options.retry, options.assume_done = frozenset(approval.retry), frozenset(approval.assume_done)
    context = ApplyContext(parent.view, parent.send, log_task, lambda *_: None, parent.is_stopping)
    try:
        Applier(scope, context._replace(objection=approved.objection), options).apply()
    except HaltedError as error:
        return str(error)
    return None
