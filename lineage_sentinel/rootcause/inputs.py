"""One step up the lineage: what a write read, and whether more news of it is on its way."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.runs import Runs
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.events import Role, Shape
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.measurements import TESTS, WAREHOUSE
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, HOUR, Window
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.evidence import Columns

_TESTS_FOLLOW_WITHIN = HOUR
_LOOK_BACK = 40 * DAY  # for the write that stood when an old run read a table


class Read(NamedTuple):
    """A dataset as one run saw it. `write` is None where nothing is known to have written it."""

    dataset: Name
    write: Write | None
    at: datetime
    span: Window | None = None
    columns: Columns = None
    batch: str | None = None  # of the reader

    @property
    def key(self) -> tuple[Name, int | None, Columns]:
        return self.dataset, self.write.id if self.write else None, self.columns


class Reading:
    def __init__(self, catalog: Catalog, write_history: WriteHistory, runs: Runs) -> None:
        self._catalog = catalog
        self._graph = catalog.graph
        self._write_history = write_history
        self._runs = runs

    def inputs(self, read: Read, back_to: datetime | None = None) -> Iterator[Read]:
        """What the write in `read` read in turn, on the columns that feed the ones asked for."""
        write = read.write
        if write is None or self._graph.facts(read.dataset).is_view:
            at, span, batch = read.at, read.span, read.batch  # a view is read when its reader is
        else:
            at, span, batch = write.started, self._write_history.span(write), write.batch
        names = self._write_history.inputs(write) if write else self._graph.parents(read.dataset)
        for dataset, columns in self._feeding(read, names):
            seen = self._seen(dataset, at, span, back_to)
            yield from (Read(dataset, one, at, span, columns, batch) for one in seen)
            if not seen:
                yield Read(dataset, None, at, span, columns, batch)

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

    def _feeding(self, read: Read, names: list[Name]) -> list[tuple[Name, Columns]]:
        feeders = read.columns and self._graph.feeders(read.dataset, read.columns)
        if feeders:
            # Column lineage sees through an ephemeral model, to the table under it.
            hidden = [
                parent
                for name in names
                if self._graph.facts(name).shape is Shape.EPHEMERAL
                for parent in self._graph.upstream(name)
            ]
            feeding: list[tuple[Name, Columns]] = [
                (name, columns)
                for name in sorted({*names, *hidden})
                if (columns := frozenset(one.name for one in feeders if one.dataset == name))
            ]
            if feeding:
                return feeding
        return [(name, None) for name in names]

    def _seen(
        self, dataset: Name, at: datetime, span: Window | None, back_to: datetime | None
    ) -> list[Write]:
        writes = self._write_history.recent(dataset)
        if not writes:
            return []
        starts = [] if back_to is None else [back_to]
        if writes[0].at > at:
            starts.append(at - _LOOK_BACK)
        oldest = self._catalog.own_window(writes[0])
        if span and oldest and span.start < oldest.start:
            starts.append(span.start - DAY)
        if starts and min(starts) <= writes[0].at:
            writes = self._write_history.since(dataset, min(starts))
        seen = list(self._write_history.standing(writes, at, span))
        if not seen and writes and writes[0].job is None:
            return writes[:1]  # a source held something before it was first measured
        # Of writes with no known window, only the last is likely to be what this run was for.
        return seen[:1] + [write for write in seen[1:] if self._catalog.own_window(write)]
