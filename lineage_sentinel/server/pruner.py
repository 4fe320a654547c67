"""Has the store pruned once a day, by a process that ends with the round."""

import logging
import time
from contextlib import closing
from datetime import datetime
from functools import partial

from lineage_sentinel.background import Repeater
from lineage_sentinel.clock import Clock
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.time import DAY, HOUR, MINUTE
from lineage_sentinel.server.reader import Reader
from lineage_sentinel.server.reader_process import Parent
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.pruning import prune

logger = logging.getLogger(__name__)
FIRST_ROUND_AFTER = 2 * MINUTE  # a server that has just taken over has a backlog to see to
_WORK_FOR = 0.01  # seconds at a stretch, or one batch if that takes longer
_REST = 4  # times as long as the work took
_LONGEST_REST = 5  # seconds


class Pruner(Repeater):
    """A stop ends the process wherever it is, and the next round carries on from there."""

    def __init__(self, project: Project, database: Database, clock: Clock) -> None:
        super().__init__(
            "pruner",
            self._round,
            DAY.total_seconds(),
            start_after=FIRST_ROUND_AFTER.total_seconds(),
            on_error=self._report,
            retry_after=HOUR.total_seconds(),
        )
        self._project, self._database, self._clock = project, database, clock

    def _round(self) -> None:
        with closing(Reader(self._database)) as reader:
            work = partial(_prune_gently, self._project, self._clock())
            reader.run(work, gives_up=self.is_stopping)

    def _report(self, error: Exception) -> None:
        if not isinstance(error, UnavailableError):
            logger.exception("pruning failed, and will be tried again in an hour")
        elif not self.is_stopping():
            logger.warning("pruning will be tried again in an hour: %s", error)


def _prune_gently(project: Project, now: datetime, parent: Parent) -> None:
    rested_at = time.monotonic()

    def rest() -> None:
        """The slower the store answers, the longer it is left alone."""
        nonlocal rested_at
        if (worked := time.monotonic() - rested_at) >= _WORK_FOR:
            time.sleep(min(_REST * worked, _LONGEST_REST))
            rested_at = time.monotonic()

    prune(project, parent.database, now, rest)
