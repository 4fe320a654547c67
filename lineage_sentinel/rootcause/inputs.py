"""One step up the lineage: what a write read, and whether more news of it is on its way."""

from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.lineage.runs import Runs
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.events import Role
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.measurements import TESTS, WAREHOUSE
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import HOUR

_TESTS_FOLLOW_WITHIN = HOUR


class Reading:
    def __init__(self, catalog: Catalog, write_history: WriteHistory, runs: Runs) -> None:
        self._catalog = catalog
        self._graph = catalog.graph
        self._write_history = write_history
        self._runs = runs

    def findings(self, read: Read) -> list[Finding]:
        """A source's passing tests vouch for it only for a while: it changes unannounced."""
        if read.write is None:
            return []
        if self._is_stale(read):
            return [finding for finding in read.write.findings if finding.is_off]
        return read.write.findings

    def is_being_written(self, read: Read) -> bool:
        """Whether a run that began before this read has yet to report its end."""
        for job, _ in self._graph.writers(read.dataset):
            begun = [one for one in job.tries if one.started <= read.at]
            if begun and begun[-1].outcome is None and job.role is not Role.STREAM:
                return True
        return False

    def is_being_measured(self, read: Read, under_test: set[Name]) -> bool:
        write = read.write
        if read.dataset in under_test or (write is not None and write.awaiting):
            return True
        if write is None or TESTS in write.measurements:
            return self._is_stale(read, only_dbt=True)
        previous = self._write_history.previous(write)
        is_new = write.at > self._catalog.state.now - _TESTS_FOLLOW_WITHIN
        return is_new and previous is not None and TESTS in previous.measurements

    def under_test(self) -> set[Name]:
        return set(map(self._graph.canonical, self._runs.under_test()))

    def _is_stale(self, read: Read, only_dbt: bool = False) -> bool:
        write = read.write
        if write is None or write.job is not None or self._graph.writers(read.dataset):
            return False
        latest = max(write.measurements.values(), key=lambda one: one.last_confirmed, default=None)
        if latest is None or latest.last_confirmed >= read.at:
            return False
        if latest.source == WAREHOUSE and read.dataset not in self._catalog.state.polls:
            return not only_dbt
        if latest.batch is not None:
            return latest.batch != read.batch
        return not only_dbt and read.at - latest.last_confirmed > _TESTS_FOLLOW_WITHIN
