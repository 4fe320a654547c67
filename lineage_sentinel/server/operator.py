"""Has a command carried out: by the server if one is up, else by running the engine here."""

import time
from collections.abc import Callable
from datetime import timedelta

from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.commands import ClaimTask, Command, FinishTask, LockBackfill, Outcome
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.notify.dispatcher import Dispatcher
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.driver import Driver
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.lease import LEASE_TIME, FencedError, Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.outbox import Outbox

_PATIENCE = 3 * LEASE_TIME  # a killed server's lease must have time to lapse
_POLL_SECONDS = 0.02


class _KeptDriver(Driver):
    def resume(self) -> None:
        """Its engine is still up to date if nobody else has had the lease in between."""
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
        self._lease = Lease(database, utc_now)
        self._driver = _KeptDriver(database, self._lease)

    def carry_out(self, command: Command) -> Outcome:
        head = self._log.head()
        # A replayed store's clock stands still, but a backfill's writes must follow one another.
        is_ordered = isinstance(command, LockBackfill | ClaimTask | FinishTask)
        now = utc_now() if head.served else head.at + is_ordered * timedelta.resolution
        (entry,) = self._log.append_live([command], now)
        assert entry is not None
        history, give_up = StoredHistory(self._database), utc_now() + _PATIENCE
        while (outcome := history.outcome(entry.position)) is None:
            if utc_now() > give_up:
                raise UnavailableError(
                    "the command is logged, but the engine has not got to it yet"
                )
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
                Dispatcher(outbox, receivers, utc_now).deliver_due()
            if outbox.backlog()[0]:
                self._warn("no server is up, and some notifications will go out only once one is")
        except FencedError:
            pass
        finally:
            self._lease.release()


def carry_out(
    project: Project,
    database: Database,
    command: Command,
    warn: Callable[[str], None] = lambda _: None,
) -> Outcome:
    return Operator(project, database, warn).carry_out(command)
