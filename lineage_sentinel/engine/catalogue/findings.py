"""How each dataset stands, whenever that changes. A catalogue shows only the latest report."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from lineage_sentinel.checks import freshness
from lineage_sentinel.checks.registry import ERRORING, RUN
from lineage_sentinel.checks.wording import explanation
from lineage_sentinel.events.secrets import scrub
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.catalogue import Checked, RunKey, RunReport, Verdict
from lineage_sentinel.model.events import EventType
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.measurements import NUMBER_SOURCES, TESTS, ColumnStats
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.quarantine.holds import Quarantine

# The others are no verdict, and the facet has only pass and fail.
_BEST_FIRST = (Status.OK, Status.WARN, Status.ERROR, Status.CRITICAL)
_NOT_OF_THE_DATA = (RUN, ERRORING)  # the job's own FAIL and the write's errors say these
_FAILURES_NAMED = 10


class FindingReports(UsesSnapshot):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._quarantine = Quarantine(snapshot)
        self._last: dict[Name, int] = {}  # a hash of each dataset's last report

    def reports(self, again: Iterable[Name]) -> list[RunReport]:
        """The datasets in `again` are reported even if nothing about them has changed."""
        state, canonical = self._state, self._graph.canonical
        judged: dict[Name, dict[int, Write]] = {}
        for write in state.effects.judged:
            if state.writes.get(write.id) is not None:  # it may have been withdrawn since
                judged.setdefault(canonical(write.dataset), {})[write.id] = write
        for name in map(canonical, again):
            self._last.pop(name, None)
            judged.setdefault(name, {})
        late = {canonical(name) for name, key in state.breaches.changed if key == freshness.KEY}
        touched = {canonical(name) for name, _ in state.breaches.changed}
        touched.update(map(canonical, state.holds.changed))
        reports = []
        for dataset in sorted(touched | judged.keys()):
            writes: list[Write | None] = [*judged.get(dataset, {}).values()]
            for subject in writes or [self._history.latest(dataset)]:
                if report := self._report(dataset, subject, was_late=dataset in late):
                    reports.append(report)
        return reports

    def _report(self, dataset: Name, write: Write | None, *, was_late: bool) -> RunReport | None:
        if write is not None and write.awaiting:
            return None  # what has passed so far would look like all that there is
        findings = self._standing(dataset, write)
        # The producer's tests go along, or ours would hide them. Alone, they are no news.
        is_ours = any(finding.source != TESTS for finding in findings)
        if not (is_ours or was_late or dataset in self._last):
            return None
        show_values = self._catalog.contract(dataset).show_values
        name = (
            Name(write.dataset.namespace, write.dated_name or write.dataset.name)
            if write
            else dataset
        )
        checked = Checked(name, [_verdict(finding, show_values) for finding in findings])
        if write is not None:
            _add_numbers(checked, write, show_values)
        number = write.id if write else 0
        digest = hash((number, msgspec.json.encode(checked)))
        if self._last.get(dataset) == digest:
            return None
        self._last[dataset] = digest
        place = re.sub(r"\W+", "_", dataset.namespace).strip("_")
        job = Name(self._catalog.rules.name, f"checks.{place}.{dataset.name}")
        run = RunKey(job, self._state.now, f"{self._state.head.position} {number}")
        end, failure = _outcome(checked.verdicts)
        report = RunReport(run, run.began, (EventType.START, end), checked=checked, failure=failure)
        report.window = self._catalog.window(write) if write else None
        return report

    def _standing(self, dataset: Name, write: Write | None) -> list[Finding]:
        """A good day does not hide a bad one: for each check, the worst verdict that stands."""
        own = write.each_finding if write else []
        worst: dict[str, Finding] = {}
        for finding in (*own, *self._other_faults(dataset), *self._freshness(dataset)):
            counts = finding.in_contract or finding.source == TESTS
            if counts and finding.status in _BEST_FIRST and finding.check not in _NOT_OF_THE_DATA:
                known = worst.setdefault(finding.key, finding)
                if _BEST_FIRST.index(finding.status) > _BEST_FIRST.index(known.status):
                    worst[finding.key] = finding
        return list(worst.values())

    def _other_faults(self, dataset: Name) -> Iterator[Finding]:
        if latest := self._history.latest(dataset):
            yield from (finding for finding in latest.findings if finding.status is not Status.OK)
        for hold in self._quarantine.on(dataset):
            yield from hold.findings
        breaches = self._state.breaches.on(dataset)
        yield from (breach.finding for breach in breaches if not breach.predicted)

    def _freshness(self, dataset: Name) -> Iterator[Finding]:
        """Only a breach says that it is late, since the engine may still be making sure."""
        calendar = freshness.calendar_of(dataset, self._catalog)
        if calendar and self._graph.facts(dataset).fresh_at:
            finding = freshness.as_reported(dataset, calendar, self._state.now, self._catalog)
            if finding.status is Status.OK:
                yield finding


def _verdict(finding: Finding, show_values: bool) -> Verdict:
    """A rule's number or an error may be a cell's value, so the words go only where those may."""
    check = " ".join(filter(None, (finding.check, finding.name)))
    words = scrub(explanation(finding)) if show_values else None
    return Verdict(check, finding.column, finding.status, words)


def _add_numbers(checked: Checked, write: Write, show_values: bool) -> None:
    measurements = filter(None, map(write.measurements.get, NUMBER_SOURCES))
    best = next((taken for taken in measurements if not (taken.error or taken.is_estimate)), None)
    if best is None:
        return
    checked.rows = best.rows
    for column, stats in best.columns.items():
        shown = ColumnStats(stats.nulls, stats.distinct)
        if show_values:
            shown.min, shown.max = stats.min, stats.max
        if shown != ColumnStats():
            checked.columns[column] = shown


def _outcome(verdicts: list[Verdict]) -> tuple[EventType, str | None]:
    """DataHub drops the verdicts, and shows only this."""
    failures = []
    for verdict in verdicts:
        check = f"{verdict.check} on {verdict.column}" if verdict.column else verdict.check
        if verdict.status is Status.CRITICAL:
            failures.append(f"{check} failed")
        elif verdict.status is Status.ERROR:
            failures.append(f"{check} could not be checked")
    if failures:
        more = len(failures) - _FAILURES_NAMED
        named = "; ".join(failures[:_FAILURES_NAMED])
        return EventType.FAIL, f"{named}; and {more:,} more" if more > 0 else named
    return EventType.COMPLETE if verdicts else EventType.ABORT, None
