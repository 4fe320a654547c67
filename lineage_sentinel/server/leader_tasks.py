"""What the leader, the server that has the lease, runs beside the engine."""

import logging
from collections.abc import Callable
from datetime import datetime
from functools import partial

from lineage_sentinel.clock import Clock
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.notifications import Notification
from lineage_sentinel.model.state import Effects
from lineage_sentinel.notify.catalogue.sender import CatalogueSender
from lineage_sentinel.notify.dispatcher import Dispatcher
from lineage_sentinel.server.metrics import Metrics
from lineage_sentinel.server.pruner import Pruner
from lineage_sentinel.store.catalogue_outbox import CatalogueOutbox
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.outbox import Outbox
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
        self.began = clock()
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
        self.catalogue: CatalogueOutbox | None = None
        self._sender: CatalogueSender | None = None
        if project.catalogue:
            self.catalogue = CatalogueOutbox(database, partial(metrics.told_catalogue, "dropped"))
            self._sender = CatalogueSender(
                self.catalogue, project.catalogue, self._may_send, metrics.told_catalogue
            )
            self._sender.start()

    @property
    def delivering_at(self) -> datetime:
        return self._dispatcher.working_at

    def act_on(self, effects: Effects) -> None:
        if effects.deliveries:
            self._dispatcher.wake({delivery.receiver for delivery in effects.deliveries})
        self._measuring.ask(effects.requests)
        self._metrics.committed(effects)
        for notification in effects.notifications:
            _log(notification)

    def end(self) -> None:
        """Unanswered requests and undelivered rows stay in the store, for the next leader."""
        if self._sender:
            self._sender.stop(wait=0)  # a call that hangs must not hold up a reload
        self._pruner.stop()
        self._measuring.end()
        self._dispatcher.stop()

    def _may_send(self) -> bool:
        """After the lease has changed hands, another leader may have sent and resolved our rows."""
        return self._lease.is_held and self._lease.epoch == self.epoch


def _log(decided: Notification) -> None:
    fields = {"kind": decided.kind, "incident": decided.incident, "severity": decided.severity}
    fields |= {"team": decided.team, "root": decided.root and decided.root.name}
    logger.info("decided on the %s: %s", decided.kind, decided.summary, extra={"fields": fields})
