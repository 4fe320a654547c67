"""Tries checks against what was recorded, to find the one that would have caught a fault first."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from copy import copy
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from lineage_sentinel.checks.baselines import holidays_of
from lineage_sentinel.checks.freshness import Calendar
from lineage_sentinel.checks.judge import judge
from lineage_sentinel.checks.learning import learn_from
from lineage_sentinel.checks.registry import CHECKS, REPORTED
from lineage_sentinel.config.checks import Freshness
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import MONITOR, Finding, Status
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import HOUR, MINUTE
from lineage_sentinel.model.tracking import Tracked
from lineage_sentinel.model.writes import Write

Settings = dict[str, Any]

# Warn and critical, from the defaults to the tightest.
_VOLUMES = ((15, 35), (10, 25), (8, 15), (5, 10), (3, 5))
_NULL_RATES = ((5, 15), (3, 10), (2, 5), (1, 2), (0.5, 1))
_GOOD_WRITES_TO_TIGHTEN = 5  # with fewer, a tight threshold would fit only by chance
_SHOWS_A_RHYTHM = 12 * HOUR  # landings within less could be one burst
_MOST_BEFORE, _MOST_AFTER, _MOST_DATASETS = 200, 60, 6
_MOST_JUDGED = 4000  # writes; the datasets that are left by then are not tried


class Catch(NamedTuple):
    """A check that breaches on the fault, and on no good write before it."""

    at: datetime
    dataset: Name
    finding: Finding
    settings: Settings
    good_writes: int


def earliest_catch(
    incident: Incident, onset: datetime, onsets: Mapping[Name, datetime], snapshot: Snapshot
) -> Catch | None:
    """`onsets` has each root's own, before which its writes were good."""
    root = snapshot.graph.canonical(incident.root.dataset)
    is_reported = incident.root.finding.check == REPORTED
    catches: list[Catch] = []
    since = snapshot.write_history.since(root, onset) if is_reported else []
    is_stale = is_reported and not any(onset < write.at <= incident.opened_at for write in since)
    if incident.root.is_lateness or is_stale:
        catches += _deadlines(root, onset, incident.opened_at, snapshot)
    if not incident.root.is_lateness:
        # A person reports the table that they see, which may only have passed the fault on.
        above = snapshot.graph.parents(root) if is_reported else []
        below = (breach.dataset for breach in incident.affected)
        named = map(snapshot.graph.canonical, (root, *incident.roots, *above, *below))
        judged = 0
        for dataset in list(dict.fromkeys(named))[:_MOST_DATASETS]:
            began = max(onset, onsets.get(dataset, onset))
            trial = _Trial(dataset, incident, began, snapshot, is_above=dataset in above)
            if judged < _MOST_JUDGED and all(trial.may_beat(catch) for catch in catches):
                for catch in trial.catches():
                    catches.append(catch)
                    if not trial.may_beat(catch):
                        break
            judged += trial.judged
    return min(catches, key=lambda catch: catch.at, default=None)


class _TrialCatalog(Catalog):
    """The real catalog, but with another contract, and baselines that start from nothing."""

    def __init__(self, real: Catalog, contract: Contract) -> None:
        vars(self).update(vars(real))
        self.state = copy(real.state)
        self.state.baselines = Tracked()
        self._contract = contract

    def contract(self, dataset: Name) -> Contract:
        return self._contract


class _Trial:
    def __init__(
        self, dataset: Name, incident: Incident, onset: datetime, snapshot: Snapshot, is_above: bool
    ) -> None:
        self._dataset, self._catalog = dataset, snapshot.catalog
        history = snapshot.write_history.since(dataset)
        writes = [write for write in history if write.at <= incident.opened_at]
        first = bisect_left([write.at for write in writes], onset)
        if is_above and first:
            first -= 1  # a parent went wrong one write before the table that was reported
        self._writes = writes[max(first - _MOST_BEFORE, 0) : first + _MOST_AFTER]
        self._first_bad = min(first, _MOST_BEFORE)
        self._is_reported = incident.root.finding.check == REPORTED
        self._faults = {incident.root.finding.fault, *(a.finding.fault for a in incident.affected)}
        self.judged = 0

    def may_beat(self, catch: Catch) -> bool:
        """No check can breach before the first bad write, unless a person dated the fault."""
        suspects = self._writes if self._is_reported else self._writes[self._first_bad :]
        return bool(suspects) and suspects[0].at < catch.at

    def catches(self) -> Iterator[Catch]:
        """Many checks are tried at once. The first to breach is then tried alone, as proposed."""
        if not any(write.measurements for write in self._writes[self._first_bad :]):
            return
        for tightness, settings in self._candidates():
            for found in self._try(settings):
                if tightness == 0 or found.good_writes >= _GOOD_WRITES_TO_TIGHTEN:
                    alone = self._try(self._narrowed(found))
                    yield from (catch for catch in alone if catch.finding.key == found.finding.key)
                    break

    def _candidates(self) -> Iterator[tuple[int, Settings]]:
        contract = self._catalog.contract(self._dataset)
        today = contract.model_dump(mode="json", exclude_unset=True) | {MONITOR: contract.monitor}
        if own := {key: today[key] for key in CHECKS if today.get(key) is not None}:
            yield 0, own
        measured = [taken for write in self._writes for taken in write.measurements.values()]
        means = {n for taken in measured for n, c in taken.columns.items() if c.mean is not None}
        for tightness, (rows, nulls) in enumerate(zip(_VOLUMES, _NULL_RATES, strict=True)):
            settings: Settings = {"volume": _levels(rows, "%"), "null_rate": _levels(nulls, "pp")}
            if tightness == 0:
                settings["schema"] = True
                if means:
                    settings["drift"] = {"columns": sorted(means), "critical": 4}
            yield tightness, settings

    def _narrowed(self, found: Catch) -> Settings:
        """A check is replaced whole, so the columns that it watches today are kept."""
        check, column = found.finding.check, found.finding.column
        if check not in found.settings:
            return {MONITOR: found.settings[MONITOR]}  # which brought it
        settings = found.settings[check]
        if check == "null_rate" and column and not settings.get("columns"):
            today = self._catalog.contract(self._dataset).null_rate
            watched = today.model_dump(mode="json")["columns"] if today else {}
            if today is None or watched:
                columns = {column: "learned"} | watched
                settings = {"columns": columns if watched else [column]} | settings
        return {check: settings}

    def _try(self, settings: Settings) -> list[Catch]:
        """Earliest first."""
        contract = Contract.model_validate(settings).with_monitored_checks
        catalog = _TrialCatalog(self._catalog, contract)
        verdicts: dict[str, list[tuple[int, Finding]]] = {}
        for place, recorded in enumerate(self._writes):
            write = replace(recorded, released_by=None)
            write.findings = judge(self._dataset, write, catalog)
            learn_from(self._dataset, write, catalog, blamed=False)
            for finding in write.findings:
                if finding.check in CHECKS and finding.in_contract and finding.is_verdict:
                    verdicts.setdefault(finding.key, []).append((place, finding))
        self.judged += len(self._writes)
        found = (self._caught(series, settings) for series in verdicts.values())
        return sorted(filter(None, found), key=lambda catch: catch.at)

    def _caught(self, verdicts: list[tuple[int, Finding]], settings: Settings) -> Catch | None:
        hits = [finding.status is Status.CRITICAL for _, finding in verdicts]
        bad = [n for n, (place, _) in enumerate(verdicts) if place >= self._first_bad and hits[n]]
        # A breach now and then is noise, however long the fault lasted.
        if not bad or 2 * len(bad) < len(verdicts) - bad[0]:
            return None
        first = bad[0]
        while self._is_reported and first and hits[first - 1]:
            first -= 1  # the fault is older than the person knew
        earlier = [n for n in range(first) if not self._writes[verdicts[n][0]].breaches]
        place, finding = verdicts[first]
        same_fault = finding.fault in self._faults or "unknown" in self._faults
        if any(hits[n] for n in earlier) or not (self._is_reported or same_fault):
            return None
        good = sum(verdicts[n][0] < self._first_bad for n in earlier)
        return Catch(_seen(self._writes[place], finding), self._dataset, finding, settings, good)


def _levels(pair: tuple[float, float], unit: str) -> Settings:
    return {"warn": f"{pair[0]}{unit}", "critical": f"{pair[1]}{unit}"}


def _seen(write: Write, finding: Finding) -> datetime:
    measured = write.measurements.get(finding.source)
    return max(write.at, measured.at) if measured else write.at


def _deadlines(
    dataset: Name, onset: datetime, found: datetime, snapshot: Snapshot
) -> Iterator[Catch]:
    """Promises of freshness that every earlier landing kept, and that this one broke."""
    zone, holidays = snapshot.catalog.rules.zone, holidays_of(dataset, snapshot.catalog)
    history = snapshot.write_history.since(dataset)
    times = [write.at for write in history if write.job and not write.backfill]
    landed = [at for at in times if at <= onset][-_MOST_BEFORE:]
    if len(landed) < _GOOD_WRITES_TO_TIGHTEN or landed[-1] - landed[0] < _SHOWS_A_RHYTHM:
        return
    next_landing = min([found, *(at for at in times if at > onset)])
    for promise in _promises([at.astimezone(zone) for at in landed]):
        calendar = Calendar(Freshness.model_validate(promise), zone, holidays)
        kept = (calendar.judge(later, at) for at, later in pairwise(landed))
        missed = calendar.unmet(landed[-1], landed[-1])
        is_quiet = all(finding.status is Status.OK for finding in kept)
        if missed and missed.due <= next_landing and is_quiet:
            finding = calendar.judge(missed.due, landed[-1])
            yield Catch(missed.due, dataset, finding, {"freshness": promise}, len(landed))


def _promises(landed: list[datetime]) -> Iterator[Settings]:
    days = {"days": "mon-fri"} if all(at.weekday() < 5 for at in landed) else {}
    latest = max(timedelta(hours=at.hour, minutes=at.minute) for at in landed)
    hours, halves = divmod(math.ceil(latest / (30 * MINUTE)) + 1, 2)
    if hours < 24:
        yield {"by": f"{hours:02}:{30 * halves:02}"} | days
    longest = max(later - at for at, later in pairwise(landed))
    age = longest + min(max(longest / 4, 5 * MINUTE), 2 * HOUR)
    is_short = age < 3 * HOUR
    yield {"max_age": f"{math.ceil(age / MINUTE)}m" if is_short else f"{math.ceil(age / HOUR)}h"}
