"""Searches a root's past for its first bad write: in what was recorded, and in the warehouse."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from itertools import accumulate, count
from typing import NamedTuple

from lineage_sentinel.checks.builtin import volume
from lineage_sentinel.checks.judge import judge
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.lineage.shares import share_at_fault, writes_of_share
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.findings import MONITOR, Finding, Status
from lineage_sentinel.model.incidents import Incident, PartitionProbe
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import Share
from lineage_sentinel.model.time import DAY, SECOND, Window, cut_like, window_around
from lineage_sentinel.model.writes import Arrival, Write

_FURTHEST_BACK = 400 * DAY  # before the oldest recorded run
_MOST_UNRECORDED = 4096
_BLANKS_AT_THE_START = 3  # empty partitions in a row; two could be a weekend
_FIRST_DRIFT = 1 / 3  # of the warn threshold: from there, a drift stands out from noise
_STEADY = 0.75  # a fault that began at this share of its size at detection did not creep in


@dataclass(slots=True)
class Point:
    """An earlier write of the root, or a partition that is older than any recorded one."""

    at: datetime  # without a write, an estimate
    window: Window | None
    write: Write | None
    findings: list[Finding]  # verdicts of the checks that found the fault
    probe: PartitionProbe | None = None
    is_redo: bool = False  # of older data, so its passing says nothing of the writes before it

    @property
    def is_blank(self) -> bool:
        return self.probe is not None and not self.findings


class Search(NamedTuple):
    """Places count back from the first write that breached, which is 0."""

    bad: int  # the furthest back that is known to be bad
    limit: int  # the nearest that is known to be good; without one, the number of points
    is_bounded: bool


class RootHistory:
    """One root's history before an incident."""

    def __init__(
        self,
        incident: Incident,
        dataset: Name,
        known: set[int],
        writes: list[Write],
        catalog: Catalog,
    ) -> None:
        """`writes` are all those of the share at fault, oldest first."""
        self.dataset = dataset
        self.known = known
        self.writes = writes
        self._catalog = catalog
        self._faults = incident.faults
        self._place = next(n for n, write in enumerate(self.writes) if write.id in known)
        self.first = self.writes[self._place]
        own = self.recorded(self.first)
        self.shown = {finding.key: finding for finding in [f for f in own if f.is_off] or own}
        self.probes = [probe for probe in incident.partition_probes if probe.dataset == dataset]
        self._answered = {probe.window: probe for probe in self.probes if probe.is_answered}
        self._older = self._walk_back()
        self.points = [Point(self.first.at, self._window(self.first), self.first, own)]

    def recorded(self, write: Write) -> list[Finding]:
        return [found for found in map(write.finding, self._faults) if found and found.is_verdict]

    @cached_property
    def off(self) -> Search:
        """Back to where the checks passed."""
        return self._search(self._is_off)

    @cached_property
    def widest(self) -> Search:
        """For a slow drift, further: back to where nothing had begun to move."""
        return self._search(self._is_drifting) if self.has_crept else self.off

    @cached_property
    def has_crept(self) -> bool:
        bad, limit, is_bounded = self.off
        began, found = self._size(self.points[bad]), self._size(self.points[0])
        before = self._size(self.points[limit]) if is_bounded else 0
        is_mild = not any(map(_is_critical, self.points[bad].findings))
        return began > 0 and (before >= began / 2 or (is_mild and began < _STEADY * found))

    def next_window(self) -> Window | None:
        """The next partition to measure: twice as far back until one is good, then halfway."""
        return self._narrowing(self.off) or self._narrowing(self.widest)

    def is_rewritten(self, window: Window) -> bool:
        """Since the fault showed, so that the warehouse no longer holds what was there."""
        return any(other is None or other.overlaps(window) for other in self._written_since)

    def _narrowing(self, search: Search) -> Window | None:
        bad, limit, is_bounded = search
        aim = min(max(2 * bad, 1), (bad + limit) // 2 if is_bounded else limit)
        for place in sorted(range(bad + 1, limit), key=lambda n: (abs(n - aim), -n)):
            point = self.points[place]
            is_unknown = not point.findings and point.probe is None
            if is_unknown and point.window and not self.is_rewritten(point.window):
                return point.window
        return None

    def _search(self, is_bad: Callable[[Finding], bool]) -> Search:
        bad = blanks = 0
        for place in count(1):
            if place == len(self.points):
                if (older := next(self._older, None)) is None:
                    break
                self.points.append(older)
            point = self.points[place]
            blanks = blanks + 1 if point.is_blank and point.write is None else 0
            if any(map(is_bad, point.findings)) and not (point.write and point.write.released_by):
                bad = place
            elif point.findings and not point.is_redo:
                return Search(bad, place, True)
            elif blanks == _BLANKS_AT_THE_START:
                return Search(bad, place - blanks + 1, True)
        return Search(bad, len(self.points), False)

    def _walk_back(self) -> Iterator[Point]:
        if self.first.arrival is Arrival.MISSING:
            # The rows that did come are not at fault, and nor is any window that had this share.
            yield Point(self.first.at, None, None, [Finding(volume.CHECK.name, Status.OK)])
        earlier = self.writes[: self._place]
        newest = list(accumulate((write.slot for write in earlier), max))
        for write, slot in zip(reversed(earlier), reversed(newest), strict=True):
            window = self._window(write)
            point = self._point(write.at, window, write, self._verdicts(write))
            point.is_redo = window is not None and write.job is not None and write.slot < slot
            if not point.is_redo or not point.findings or any(map(self._is_off, point.findings)):
                yield point
        yield from self._unrecorded([*earlier, self.first])

    def _unrecorded(self, writes: list[Write]) -> Iterator[Point]:
        dated = [(window, write.at) for write in writes if (window := self._window(write))]
        if not dated or self._window(self.first) is None:
            return
        (oldest, landed), zone = min(dated), self._catalog.rules.zone
        if oldest.is_far:
            return
        if self.first.job:
            cut, lag = cut_like(oldest, zone), min(landed - oldest.end, oldest.width)
        else:
            cut, lag = partial(window_around, grain="day", zone=zone), 0 * DAY
        window = oldest
        for _ in range(_MOST_UNRECORDED):
            window = cut(window.start - SECOND)
            if window.end < oldest.start - _FURTHEST_BACK:
                return
            yield self._point(window.end + lag, window, None, [])

    def _point(
        self, at: datetime, window: Window | None, write: Write | None, findings: list[Finding]
    ) -> Point:
        probe = self._answered.get(window) if window and not findings else None
        return Point(at, window, write, probe.findings if probe else findings, probe)

    def _verdicts(self, write: Write) -> list[Finding]:
        """By today's contract. But a verdict given on the same terms stands, if the learned level
        has moved since: a table that has grown was not too small last month."""
        found = {finding.key: finding for finding in self.recorded(write)}
        if not write.measurements:
            return list(found.values())
        for now in judge(self.dataset, write, self._catalog):
            if now.is_verdict and now.key in self._faults:
                then, shown = found.get(now.key), self.shown.get(now.key)
                if not (then and _are_same_terms(then, now)) or (
                    shown and shown.baseline == now.baseline
                ):
                    found[now.key] = now
        return list(found.values())

    def _is_off(self, finding: Finding) -> bool:
        return finding.is_off and self._is_same_direction(finding)

    def _is_drifting(self, finding: Finding) -> bool:
        return self._is_off(finding) or self._distance(finding) >= _FIRST_DRIFT

    def _is_same_direction(self, finding: Finding) -> bool:
        """Too many rows last week are no part of too few today."""
        shown = self.shown.get(finding.key)
        return shown is None or (shown.off or 0) * (finding.off or 0) >= 0

    def _distance(self, finding: Finding) -> float:
        """In warn thresholds, and only in the fault's direction."""
        is_known = finding.off and finding.warn and self._is_same_direction(finding)
        return abs(finding.off or 0) / (finding.warn or 1) if is_known else 0

    def _size(self, point: Point) -> float:
        return max(map(self._distance, point.findings), default=0)

    def _window(self, write: Write) -> Window | None:
        is_whole = extent_of(write, self._catalog).replaces_all
        return None if is_whole else self._catalog.window(write)

    @cached_property
    def _written_since(self) -> set[Window | None]:
        return {self._window(write) for write in self.writes[self._place + 1 :] if write.job}


def _are_same_terms(then: Finding, now: Finding) -> bool:
    """A threshold that is learned moves with the level, and is the same term all along."""
    is_learned = now.check == MONITOR or any(f.band and f.band.is_widened for f in (then, now))
    return then.in_contract == now.in_contract and (then.warn == now.warn or is_learned)


def _is_critical(finding: Finding) -> bool:
    return finding.status is Status.CRITICAL and not finding.repeated


def pasts_of(incident: Incident, history: WriteHistory) -> Iterator[RootHistory]:
    """One for each root that has a write to blame, or for each such share of it."""
    catalog = history.catalog
    bad: dict[tuple[Name, Share], set[int]] = {}
    pasts: dict[Name, list[Write]] = {}
    read: dict[int, Write] = {}  # a root's past holds its other bad writes, and saves a query each
    for number in incident.bad_writes:
        if write := read.get(number) or catalog.state.writes.get(number):
            dataset = history.dataset_of(write)
            if dataset not in pasts:
                pasts[dataset] = history.since(dataset)
                read |= {other.id: other for other in pasts[dataset]}
            bad.setdefault((dataset, share_at_fault(write, catalog)), set()).add(number)
    for (dataset, share), known in bad.items():
        writes = writes_of_share(pasts[dataset], share, catalog)
        yield RootHistory(incident, dataset, known, writes, catalog)
