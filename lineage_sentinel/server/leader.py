"""What the holder of the lease does beside running the engine: deliver, measure and prune."""

import logging
from collections.abc import Callable
from datetime import datetime

from lineage_sentinel.clock import Clock
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.notifications import Notification
from lineage_sentinel.model.state import Effects
from lineage_sentinel.notify.dispatcher import Dispatcher
from lineage_sentinel.server.metrics import Metrics
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.outbox import Outbox
from lineage_sentinel.store.pruning import Pruner
from lineage_sentinel.workers.measuring import Measuring

logger = logging.getLogger(__name__)


class LeaderTasks:
    def __init__(
        self,
        project: Project,
        database: Database,
        clock: Clock,
        lease: Lease,
        metrics: Metrics,
        record: Callable[[Measured], None],
    ) -> None:
        self.project = project
        self.epoch = lease.epoch
        self._lease = lease
        self._metrics = metrics
        self._measuring = Measuring(project, database, clock, record)
        self._pruner = Pruner(project, database, clock)
        self._dispatcher = Dispatcher(
            Outbox(database), project.receivers, clock, self._may_send, metrics.tried_delivery
        )
        metrics.expect_deliveries(list(project.receivers))
        self._dispatcher.start()
        self._pruner.start()

    @property
    def delivering_at(self) -> datetime:
        return self._dispatcher.working_at

    def take_up(self, effects: Effects) -> None:
        if effects.deliveries:
            self._dispatcher.wake()
        self._measuring.ask(effects.requests)
        self._metrics.committed(effects)
        for notification in effects.notifications:
            _log(notification)

    def end(self) -> None:
        """Unanswered requests and undelivered rows stay in the store, for the next holder."""
        self._pruner.stop()
        self._measuring.end()
        self._dispatcher.stop()

    def _may_send(self) -> bool:
        """Rows that were read in an earlier epoch may since have been sent, and resolved."""
        return self._lease.is_held and self._lease.epoch == self.epoch


def _log(one: Notification) -> None:
    fields = {"kind": one.kind, "incident": one.incident, "severity": one.severity}
    fields |= {"team": one.team, "root": one.root and one.root.name}
    logger.info("decided on a %s: %s", one.kind, one.summary, extra={"fields": fields})
