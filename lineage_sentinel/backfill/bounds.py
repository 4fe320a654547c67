"""When a fault began and ended, and which writes at its root it spoiled."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from lineage_sentinel.backfill.onset import RootHistory, pasts_of
from lineage_sentinel.backfill.partition_probes import request_to_date
from lineage_sentinel.backfill.passed_over import passed_over
from lineage_sentinel.backfill.taint import Seed
from lineage_sentinel.backfill.taint_index import TaintedRange
from lineage_sentinel.checks.registry import REPORTED
from lineage_sentinel.lineage import observations
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.columns import Columns
from lineage_sentinel.lineage.reads import not_rewritten, own_window
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Affected, Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import SECOND, Window, show_time
from lineage_sentinel.model.writes import Write

_COLUMN_FAULTS = (Fault.NULLS, Fault.VALUES, Fault.PRECISION)


@dataclass
class Bounds:
    onset: datetime
    restoration: datetime | None
    seeds: dict[Name, Seed] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    # Where the onset is an estimate, its range. With no `earliest`, it could be any time before.
    earliest: datetime | None = None
    latest: datetime | None = None

    @property
    def is_exact(self) -> bool:
        return self.latest is None


def bounds_of(incident: Incident, history: WriteHistory) -> Bounds:
    if incident.expected_by:
        return Bounds(incident.root.since, incident.restored_at)
    root, pasts = incident.root, list(pasts_of(incident, history))
    parts = [_measured(incident, past, history) for past in pasts]
    reports = (entry for entry in incident.affected if entry.finding.check == REPORTED)
    parts += (_reported(incident, report, history) for report in reports)
    seeds: dict[Name, Seed] = {}
    for dataset, seed in (item for part in parts for item in part.seeds.items()):
        seeds[dataset] = seed.joined(seeds[dataset]) if dataset in seeds else seed
    for gap in incident.missed:
        tainted = TaintedRange(gap.window, gap.since, missing=True, skips_readers=True)
        tainted.share = gap.share
        seed = Seed(gap.since, ranges=[tainted])
        seeds[gap.dataset] = seeds[gap.dataset].joined(seed) if gap.dataset in seeds else seed
    if root.dataset not in seeds and (root.inferred or root.is_lateness):
        reads = [w.started for past in pasts for w in past.writes if w.id in past.known]
        seeds[root.dataset] = _unwritten(incident, min(reads, default=root.since), history)
        if root.inferred:
            since = seeds[root.dataset].since
            doubt = f"Nothing measures {root.dataset}, so its fault is dated by its readers' runs."
            parts.append(Bounds(since, None, doubts=[doubt], latest=since))
    for dataset in sorted(incident.all_roots) if root.is_lateness else ():
        if owed := passed_over(dataset, incident, history):
            seeds[dataset] = seeds[dataset].joined(owed) if dataset in seeds else owed
    if root.is_lateness or not parts:
        bounds = Bounds(min((gap.since for gap in incident.missed), default=root.since), None)
    else:
        first = min(parts, key=lambda part: part.earliest or part.onset)
        bounds = Bounds(first.onset, None, earliest=first.earliest, latest=first.latest)
    bounds.seeds, bounds.doubts = seeds, [doubt for part in parts for doubt in part.doubts]
    # No check ends a fault that a person reported. Its backfill does.
    is_reported = any(fault.finding.check == REPORTED for fault in incident.root_faults)
    is_broken = any(not f.is_residual and f.finding.check != REPORTED for f in incident.root_faults)
    ends = [part.restoration for part in parts]
    if not is_broken and (all(ends) or not is_reported):
        bounds.restoration = max(filter(None, ends), default=incident.restored_at)
    return bounds


def _measured(incident: Incident, past: RootHistory, history: WriteHistory) -> Bounds:
    bad, limit, is_bounded = past.widest
    suspects = past.points[: limit if is_bounded else bad + 1]
    suspects = [point for point in suspects if point.write or not point.is_blank]
    known = past.known | {point.write.id for point in suspects if point.write}
    seed, restoration = _bad_writes(incident, past, known)
    seed.writes |= _failed_repairs(past, seed.writes, history.catalog)
    seed.mended = dict(_repairs_read_early(past, seed.writes, history))
    for point in suspects:
        if point.write is None and point.window is not None:
            seed.ranges.append(TaintedRange(point.window, point.window.start, skips_readers=True))
            seed.since = min(seed.since, point.window.start)
    is_source = not history.catalog.graph.writers(past.dataset)
    if restoration is None and incident.restored_at and is_source:
        # Nothing has measured this source again. That its readers pass shows it is mended.
        written = min(point.at for point in suspects if point.write)
        seed.ranges.append(TaintedRange(None, written))
        seed.state_until(_read_again(incident, past.dataset, history))
    began = past.points[past.off.bad]
    bounds = Bounds(began.at, restoration, {past.dataset: seed})
    earliest, latest = suspects[-1].at, began.at
    if past.has_crept:
        latest = past.first.at
    elif began.write and began.findings:
        latest = began.write.seen(began.findings[0])
    if not is_bounded or earliest < latest or began.write is None:
        bounds.earliest, bounds.latest = earliest if is_bounded else None, latest
    bounds.doubts = _doubts(incident, past, bounds, history.catalog)
    return bounds


def _doubts(incident: Incident, past: RootHistory, bounds: Bounds, catalog: Catalog) -> list[str]:
    name, search, found = past.dataset, past.widest, []
    start = show_time(bounds.earliest or bounds.onset, catalog.rules.zone)
    if not bounds.is_exact and request_to_date(past, catalog):
        why = next((f" ({probe.error})" for probe in past.probes if probe.error), " yet")
        found.append(f"The fault is undated: old partitions of {name} are not measured{why}.")
    if not search.is_bounded:
        found.append(
            f"Nothing shows that {name} was good before {start}. If it was not, give --onset."
        )
    elif past.has_crept:
        found.append(f"{name} drifted slowly. The plan covers it from the first sign, at {start}.")
    elif search.limit > search.bad + 1 and bounds.earliest != bounds.latest:
        found.append(f"The unmeasured writes of {name} from {start} on are taken to be bad.")
    if any(point.write is None and point.findings for point in past.points[: search.bad + 1]):
        found.append(
            f"{name} is bad from before its first recorded run. The onset is worked out from its "
            "schedule, and whatever reads it today is taken to have read those partitions."
        )
    good = past.points[search.limit].probe if search.is_bounded else None
    is_late = good and good.at and incident.restored_at and good.at >= incident.restored_at
    if is_late and catalog.graph.producer(name) is None:
        found.append(f"{name} was dated after its correction, which may have hidden older faults.")
    return found


def _bad_writes(
    incident: Incident, past: RootHistory, known: set[int]
) -> tuple[Seed, datetime | None]:
    """Widen the writes that are known to be bad to those after them that nothing has vouched
    for. Also gives the time of the first good write."""
    writes = past.writes
    places = [index for index, write in enumerate(writes) if write.id in known]
    seed, good = Seed(writes[places[0]].at), None
    for index, write in enumerate(writes[places[0] :], places[0]):
        found = past.recorded(write)
        passed = found and all(finding.status is Status.OK for finding in found)
        if write.released_by is not None:
            good = good or write.at
        elif write.backfill and not found:
            continue  # running it again would not help. `proof.py` withholds the all-clear
        elif write.id in known or not passed:
            seed.writes.add(write.id)
        elif index > places[-1] and (write.slot >= writes[places[-1]].slot or write.rebuild):
            good = write.seen(found[0])
            break
        if incident.restored_at and write.at >= incident.restored_at and index > places[-1]:
            seed.writes.discard(write.id)  # off again, but through no fault of this root
            break
    off = [found for write in writes if write.id in past.known for found in past.recorded(write)]
    seed.columns = bad_columns([finding for finding in off if finding.is_off] or off)
    return seed, good


def _failed_repairs(past: RootHistory, bad: set[int], catalog: Catalog) -> set[int]:
    """Writes of a window that was still bad, which are off in their turn, in whatever way."""
    failed: set[int] = set()
    left: list[tuple[Write, list[Window]]] = []
    for write in past.writes:
        if write.id in bad:
            window = own_window(write, catalog)
            left += [(write, [window])] if window else []
            continue
        window = own_window(write, catalog) if left else None
        is_redo = window and any(window.overlaps(part) for _, parts in left for part in parts)
        is_off = is_redo and (write.breaches or any(f.is_off for f in past.recorded(write)))
        if is_off and write.released_by is None:
            failed.add(write.id)
        elif is_redo or window is None or write.rebuild:  # any other leaves them as they are
            rests = ((old, not_rewritten(parts, old, write, catalog)) for old, parts in left)
            left = [(old, parts) for old, parts in rests if parts]
    return failed


def _repairs_read_early(
    past: RootHistory, bad: set[int], history: WriteHistory
) -> Iterator[tuple[int, datetime]]:
    for write, later in pairwise(past.writes):
        is_repair = write.id in bad and later.id not in bad
        if is_repair and (at := observations.mended_by(write, later, history)):
            yield later.id, at


def _reported(incident: Incident, report: Affected, history: WriteHistory) -> Bounds:
    """Every write is bad from when the person said, until the first that a backfill makes."""
    dataset, since = history.catalog.graph.canonical(report.dataset), report.since
    if history.catalog.graph.producer(dataset) is None:
        seed = Seed(since, ranges=[TaintedRange(None, since)])
        seed.state_until(incident.restored_at)
        return Bounds(since, incident.restored_at, {dataset: seed})
    writes = [write for write in history.since(dataset) if write.job]
    backfilled = (write.at for write in writes if write.backfill == incident.label)
    end = min(filter(None, (*backfilled, incident.restored_at)), default=None)
    reported_at = report.finding.reported_at or incident.opened_at
    before = [write for write in writes if write.at <= reported_at]
    bounds = Bounds(since, end)
    if before and before[-1].at < since:
        bounds.onset = bounds.latest = before[-1].at
        bounds.doubts.append(
            f"Only the last write of {dataset} before the report is taken to be bad, with any "
            "after it. If the fault is older, give --onset."
        )
    bounds.seeds = {dataset: seed_between(dataset, bounds.onset, end, history)}
    return bounds


def seed_between(
    dataset: Name, onset: datetime, end: datetime | None, history: WriteHistory
) -> Seed:
    """On a person's word, all that a job wrote in that time is bad, but for backfills."""
    writes = [write for write in history.since(dataset) if write.job]
    bad = (write for write in writes if onset <= write.at and (end is None or write.at < end))
    seed = Seed(onset, {write.id for write in bad if not write.backfill})
    if writes and (oldest := history.catalog.window(writes[0])) and onset < writes[0].at:
        lag = min(writes[0].at - oldest.end, oldest.width)
        span = Window(onset - lag - SECOND, oldest.start)
        seed.add_unrecorded(
            span, oldest, history.catalog.rules.zone, lambda w: end is None or w.end + lag < end
        )
    return seed


def bad_columns(findings: list[Finding]) -> Columns:
    """Missing or doubled rows spoil every column."""
    if findings and all(finding.column and finding.fault in _COLUMN_FAULTS for finding in findings):
        return frozenset(finding.column.lower() for finding in findings if finding.column)
    return None


def _unwritten(incident: Incident, since: datetime, history: WriteHistory) -> Seed:
    """A root with no write to blame: a source that nothing measures, or data that came late."""
    root = incident.root
    if root.inferred:
        until = _read_again(incident, root.dataset, history)
        rebuilt = [w.at for w in history.since(root.dataset, since) if w.job and w.at > since]
        until = until and max((at for at in rebuilt if at <= until), default=until)
        return Seed(since, ranges=[TaintedRange(None, since, until)], is_stated=True)
    landed = next((w for w in history.since(root.dataset, since) if w.job is not None), None)
    window = own_window(landed, history.catalog) if landed else None
    # Whoever read that window before it landed read nothing, however early they ran.
    since = min(since, window.start) if window else since
    until = landed.at if landed else None
    return Seed(since, ranges=[TaintedRange(window, since, until, missing=True)])


def _read_again(incident: Incident, source: Name, history: WriteHistory) -> datetime | None:
    """When the first run read it that put right a table which had shown the fault."""
    restored = incident.restored_at
    if restored is None:
        return None
    good = observations.good_reads(source, incident, incident.root.seen, history)
    return min((read.at for read in good if read.at <= restored), default=restored)
