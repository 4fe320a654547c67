"""Carries out a command: through the server if one is up, or else by running the engine here."""

import time
from collections.abc import Callable
from datetime import timedelta

from lineage_sentinel.config.project import Project
from lineage_sentinel.model.commands import ClaimTask, Command, FinishTask, LockBackfill, Outcome
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.notify.dispatcher import Dispatcher
from lineage_sentinel.store.catalogue_outbox import CatalogueOutbox
from lineage_sentinel.store.clock import clock_for
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.driver import Driver
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.lease import LEASE_TIME, FencedError, Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.outbox import Outbox

NOT_YET_DONE = "the command is logged, but the engine has not got to it yet"
_LONGEST_WAIT = 3 * LEASE_TIME  # a killed server's lease must have time to lapse
_POLL_SECONDS = 0.02


class _ResumingDriver(Driver):
    def resume(self) -> None:
        """Keeps the loaded engine, if nobody else has had the lease since we released it."""
        if self._lease.epoch == self._epoch + 1:
            self._epoch = self._lease.epoch


class Operator:
    """Takes the lease for one command at a time, so a server may start at any moment."""

    def __init__(
        self, project: Project, database: Database, warn: Callable[[str], None] = lambda _: None
    ) -> None:
        self._project = project
        self._database = database
        self._warn = warn
        self._log = Log(database)
        self._clock = clock_for(database)
        self._lease = Lease(database, self._clock)
        self._driver = _ResumingDriver(database, self._lease)
        if project.has_catalogue:  # its reports wait for a server, so that no command waits for it
            self._driver.catalogue = CatalogueOutbox(database)

    def carry_out(self, command: Command) -> Outcome:
        head = self._log.head()
        now = self._clock() if head.served else head.at
        # A replayed store's clock stands still, but a backfill's writes must follow one another.
        if not head.served and isinstance(command, LockBackfill | ClaimTask | FinishTask):
            now += timedelta.resolution
        (entry,) = self._log.append_live([command], now)
        assert entry is not None
        history, give_up = StoredHistory(self._database), self._clock() + _LONGEST_WAIT
        while (outcome := history.outcome(entry.position)) is None:
            if self._clock() > give_up:
                raise UnavailableError(NOT_YET_DONE)
            if self._lease.take():
                self._run_engine()
            else:
                time.sleep(_POLL_SECONDS)
        return outcome

    def _run_engine(self) -> None:
        driver, receivers, outbox = self._driver, self._project.receivers, Outbox(self._database)
        try:
            driver.resume()
            while self._lease.take() and driver.step() is not None:
                pass
            if not outbox.backlog()[0]:
                return
            # Without its receiver's settings a delivery would go astray, so it waits for a server.
            if driver.engine.snapshot.catalog.rules.receivers.keys() <= receivers.keys():
                Dispatcher(outbox, receivers, self._clock).deliver_due()
            if outbox.backlog()[0]:
                self._warn("no server is up, and some notifications will go out only once one is")
        except FencedError:
            pass
        finally:
            self._lease.release()
