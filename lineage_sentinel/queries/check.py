"""Measures one dataset now and judges it. Nothing is stored."""

from contextlib import closing
from datetime import date, datetime, time

from msgspec.structs import replace

from lineage_sentinel.backfill.last_good import changes_before
from lineage_sentinel.checks import freshness
from lineage_sentinel.checks.builtin import distribution
from lineage_sentinel.checks.judge import check_inputs, judge
from lineage_sentinel.checks.landings.learned import landing_finding
from lineage_sentinel.checks.learning import learn_pending
from lineage_sentinel.checks.requests import is_comparable, locate, request_for, stored_as
from lineage_sentinel.checks.symptoms import location_in, segment_request
from lineage_sentinel.engine.first_day import fill_from_past
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.reads import extent_of, own_window
from lineage_sentinel.model.errors import NotFoundError, UsageError
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.measurements import (
    METADATA,
    NUMBER_SOURCES,
    WAREHOUSE,
    LatestTask,
    Measurement,
)
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.model.segments import Location
from lineage_sentinel.model.time import Window, WindowJson, window_around
from lineage_sentinel.model.writes import Write, WriteMode
from lineage_sentinel.queries import documents
from lineage_sentinel.queries.times import read_instant
from lineage_sentinel.store.view import View
from lineage_sentinel.warehouse.measure import Measurer


class CheckedFindingJson(documents.FindingJson):
    source: str | None
    buckets: list[documents.BucketJson]


class CheckJson(documents.WhereJson):
    dataset: NameJson
    window: WindowJson | None
    findings: list[CheckedFindingJson]
    changes: list[documents.ChangeJson]


def check(view: View, name: str, namespace: str | None, day: str | None) -> CheckJson:
    """Without a day: the last window written, else the table's newest day, else all of it.

    Pending writes are learned first, so give it a scratch view.
    """
    wanted = None if day is None else read_instant(day, view.zone).astimezone(view.zone).date()
    dataset = _dataset_to_check(view, name, namespace)
    with closing(Measurer(view.project)) as measurer:
        return _Checking(view, dataset, measurer).document(wanted)


def _dataset_to_check(view: View, name: str, namespace: str | None) -> Name:
    """A table can be checked before any event has named it, if it is clear where it is."""
    try:
        return view.dataset(name, namespace)
    except NotFoundError:
        rules = view.project.rules
        spaces = [namespace] if namespace else sorted(rules.warehouses)
        promised = (Name(space, name) for space in spaces)
        found = [dataset for dataset in promised if _needs_measuring(dataset, view)]
        if len(found) > 1:
            raise UsageError(f"say which warehouse has {name}, with --namespace") from None
        if not found:
            raise
        return view.graph.canonical(found[0])


def _needs_measuring(dataset: Name, view: View) -> bool:
    dataset = view.graph.canonical(dataset)
    write = Write(0, dataset, view.now, view.now)
    promise = view.catalog.contract(dataset).freshness
    is_polled = promise is not None and promise.column is not None
    return is_polled or request_for(dataset, write, view.catalog) is not None


class _Checking:
    def __init__(self, view: View, dataset: Name, measurer: Measurer) -> None:
        self._view = view
        self._catalog = view.catalog
        self._history = view.snapshot.write_history
        self._dataset = dataset
        self._blank = Write(0, dataset, view.now, view.now)  # stands in where no write is known
        self._measurer = measurer
        self._why_no_day: str | None = None
        contract, facts = self._catalog.contract(dataset), self._catalog.graph.facts(dataset)
        self._partition_by = contract.partition_by or facts.time_column

    def document(self, day: date | None) -> CheckJson:
        dataset, catalog = self._dataset, self._catalog
        known = self._last_write() if day is None else self._write_of(day)
        # The rows that are being checked must not be part of their own baseline.
        blamed = dataset in catalog.state.blamed_datasets()
        learn_pending(dataset, self._view.snapshot, blamed=blamed, but=known)
        write = replace(known, measurements={}, awaiting=[], released_by=None, superseded=False)
        window = self._measure(write, known)
        fill_from_past(dataset, write, catalog)
        findings = [finding for finding in judge(dataset, write, catalog) if finding.in_contract]
        off = {finding.key for finding in findings if finding.is_off}
        changes = changes_before(write, off, self._history) if off and known.id else []
        location = self._locate(write, findings) if off else None
        if self._why_no_day and not any(found.status is Status.ERROR for found in findings):
            why = f"all rows were judged, as the latest day was not found: {self._why_no_day}"
            findings.append(Finding("partition_by", Status.ERROR, detail=why))
        if day is None and (calendar := freshness.calendar_of(dataset, catalog)):
            findings.append(self._freshness(calendar))
        elif day is None and (learned := landing_finding(dataset, catalog, self._view.now)):
            findings.append(learned)
        return {
            "dataset": dataset.to_json(),
            "window": window.to_json() if window else None,
            "findings": [self._finding(finding, write) for finding in findings],
            **documents.where_document(location),
            "changes": documents.change_documents(changes, catalog.rules),
        }

    def _locate(self, write: Write, findings: list[Finding]) -> Location | None:
        request = segment_request(self._dataset, write, findings, self._history)
        return location_in(self._measurer.measure(request)) if request else None

    def _finding(self, finding: Finding, write: Write) -> CheckedFindingJson:
        source, buckets = finding.source or None, self._buckets(finding, write)
        return {**documents.finding_document(finding), "source": source, "buckets": buckets}

    def _last_write(self) -> Write:
        catalog, write = self._catalog, self._history.latest(self._dataset) or self._blank
        is_whole = extent_of(write, catalog).is_known_to_replace_all
        if is_whole or catalog.window(write) or not self._partition_by:
            return write
        newest = self._latest(self._partition_by, is_past=True)
        self._why_no_day = newest.error if newest else None
        if newest is None or newest.latest is None or newest.latest.year == 1:
            return write
        return self._write_of(newest.latest.astimezone(self._view.zone).date())

    def _write_of(self, day: date) -> Write:
        if not self._partition_by:
            raise UsageError(f"--day needs `partition_by` in the contract of {self._dataset}")
        catalog, zone = self._catalog, self._view.zone
        window = window_around(datetime.combine(day, time(12), zone), "day", zone)
        for write in reversed(self._history.since(self._dataset, window.start)):
            if own_window(write, catalog) == window and not write.rebuild:
                return write
        return replace(self._blank, window=window, mode=WriteMode.PARTITION)

    def _measure(self, write: Write, known: Write) -> Window | None:
        """Returns the window that was measured."""
        dataset, catalog = self._dataset, self._catalog
        request = request_for(dataset, write, catalog)
        if request is not None:
            request.partitions = None
            if request.metadata:
                request.metadata.count = request.metadata.rows  # an estimate could not say no
            write.measurements = {taken.source: taken for taken in self._measurer.measure(request)}
        # If events report the numbers, the baseline was learned from them: judge those too.
        counted = write.measurements.get(WAREHOUSE)
        if counted is None or (not counted.error and is_comparable(dataset, write, catalog)):
            for source in NUMBER_SOURCES:
                if source not in (WAREHOUSE, METADATA) and source in known.measurements:
                    write.measurements[source] = known.measurements[source]
        return request.window if request else own_window(write, catalog)

    def _latest(self, column: str, *, is_past: bool = False) -> Measurement | None:
        if stored_as(self._dataset, self._catalog) is None:
            return None
        request = locate(self._dataset, self._blank, self._catalog)
        request.partition_by, request.partitions = None, None
        form = self._catalog.contract(self._dataset).format_of(column)
        request.latest = LatestTask(column, form, is_past)
        return self._measurer.measure(request)[0]

    def _freshness(self, calendar: freshness.Calendar) -> Finding:
        fresh_at = reads.fresh_at(self._dataset, self._view.graph)
        column = calendar.promise.column
        asked = self._latest(column) if column else None
        if asked is None:
            if self._view.state.head.position:
                return freshness.as_reported(self._dataset, calendar, self._view.now, self._catalog)
            why = "with no events, it needs a `column` to ask the warehouse about"
            return Finding(freshness.CHECK, Status.SKIPPED, detail=f"{calendar.terms}; {why}")
        if error := freshness.why_unusable(asked, asked.at):
            finding = Finding(freshness.CHECK, Status.ERROR, detail=error)
        else:
            landed = max(filter(None, (fresh_at, asked.latest)), default=None)
            finding = calendar.judge(asked.at, landed)
        return replace(finding, column=column, source=WAREHOUSE)

    def _buckets(self, finding: Finding, write: Write) -> list[documents.BucketJson]:
        """With no baseline yet, only the buckets that were seen."""
        if finding.buckets:
            edges, usual, seen = zip(*finding.buckets, strict=True)
            return documents.bucket_documents(edges[:-1], usual=usual, seen=seen)
        if finding.check == distribution.CHECK.name:
            for given in check_inputs(self._dataset, write, self._catalog):
                if (stats := given.column(finding.column or "")) and any(stats.buckets):
                    return documents.bucket_documents(stats.edges, usual=(), seen=stats.buckets)
        return []
