"""How baselines change. A write enters them when the next one lands, with all its verdicts in."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from datetime import date

from lineage_sentinel.checks import excursions
from lineage_sentinel.checks.baselines import note_warning, save_baseline
from lineage_sentinel.checks.check import CheckInput
from lineage_sentinel.checks.expectation import note_excursion
from lineage_sentinel.checks.judge import check_inputs, findings_of
from lineage_sentinel.checks.registry import CHECKS
from lineage_sentinel.checks.requests import needs_profile
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import MONITOR, Finding, Metric, Status
from lineage_sentinel.model.measurements import WAREHOUSE, Acceptance, ExcursionKind
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Arrival, Write
from lineage_sentinel.rootcause.thresholds import FIRST_READING_IN_DOUBT, TESTS_FOLLOW_WITHIN

# Nobody accepts a new level where there is no contract. Without this, such a dataset would stay
# off for ever, and be blamed for every breach below it.
_WRITES_TO_A_NEW_LEVEL = 14
_Lesson = Callable[[CheckInput, Finding], None]


def learn_pending(
    dataset: Name, snapshot: Snapshot, *, blamed: bool, but: Write | None = None
) -> None:
    """Enters each recent write that has all its verdicts and is not in the baselines yet."""
    history = snapshot.write_history
    for write in history.unlearned(history.recent(dataset)):
        if write is not but and not write.awaiting:
            history.note_learned(write)
            learn_from(dataset, write, snapshot.catalog, blamed=blamed)


def learn_from(dataset: Name, write: Write, catalog: Catalog, *, blamed: bool) -> None:
    """`blamed`: the dataset is the root of an open incident, so what is off there stays off."""
    is_bad = bool(write.breaches) or write.released_by is not None
    if write.arrival is Arrival.MISSING:
        return
    if not is_bad and (write.during_breach or _was_built_from_a_fault(dataset, write, catalog)):
        return
    inputs = check_inputs(dataset, write, catalog)
    for given in inputs:
        source = given.measurement.source
        if source == WAREHOUSE and not needs_profile(dataset, write, catalog):
            continue
        for finding in write.each_finding if len(inputs) == 1 else _own_findings(given, write):
            if finding.source == source and not finding.parts:
                _learn(given, finding, is_bad=is_bad, blamed=blamed)
        if not is_bad and not given.is_rebuild:
            baseline = given.baseline
            baseline.last_good = max(given.season.day, baseline.last_good or date.min)
            baseline.is_total = given.is_total if source == WAREHOUSE else None
        save_baseline(dataset, given.series, given.baseline, catalog)


def _was_built_from_a_fault(dataset: Name, write: Write, catalog: Catalog) -> bool:
    """A new monitor would take such rows for the usual ones, and then alert on their repair."""
    if not catalog.contract(dataset).monitor:
        return False
    roots = {
        incident.root.dataset
        for incident in catalog.state.incidents.live.values()
        if not (incident.root.is_lateness or incident.expected_by or incident.merged_into)
        if incident.root.seen - TESTS_FOLLOW_WITHIN <= write.at
        if write.at <= (incident.restored_at or incident.episode_at + FIRST_READING_IN_DOUBT)
    }
    return bool(roots) and not roots.isdisjoint(catalog.graph.upstream(dataset))


def accept(dataset: Name, write: Write, catalog: Catalog, acceptance: Acceptance) -> list[str]:
    """Make a write the new level of the given checks, or of all. Returns those that changed."""
    return _teach(dataset, write, catalog, acceptance, _move_level)


def expect(dataset: Name, write: Write, catalog: Catalog, acceptance: Acceptance) -> list[str]:
    """Teach the bands that good data can look like this write. Returns the checks that learned."""
    return _teach(dataset, write, catalog, acceptance, _widen)


def _teach(
    dataset: Name, write: Write, catalog: Catalog, acceptance: Acceptance, lesson: _Lesson
) -> list[str]:
    changed: dict[str, None] = {}
    for given in check_inputs(dataset, write, catalog):
        accepted: dict[str, None] = {}
        for finding in _rejudged(given):
            check = CHECKS[finding.check]
            is_wanted = not acceptance.checks or check.name in acceptance.checks
            if (
                finding.is_off
                and check.accept
                and is_wanted
                and _would_pass(given, finding, lesson)
            ):
                lesson(given, finding)
                given.baseline.warned.pop(finding.key, None)
                accepted[check.name] = None
        if accepted:
            record = Acceptance(acceptance.at, acceptance.by, acceptance.reason, list(accepted))
            given.baseline.accepted = [*given.baseline.accepted[-9:], record]
            save_baseline(dataset, given.series, given.baseline, catalog)
        changed |= accepted
    return list(changed)


def _move_level(given: CheckInput, finding: Finding) -> None:
    if accept_level := CHECKS[finding.check].accept:
        accept_level(_settings(given, finding), given, finding)
    given.baseline.excursions.pop(finding.key, None)  # they were from the old level


def _widen(given: CheckInput, finding: Finding) -> None:
    """A new column, value or total is there to stay, so it is learned as a good write's is."""
    note_excursion(given, finding, ExcursionKind.EXPECTED)
    learn = CHECKS[finding.check].learn
    if learn and (finding.band is None or finding.name in (Metric.CHANGE, Metric.NEW_VALUES)):
        learn(_settings(given, finding), given, finding)


def _would_pass(given: CheckInput, finding: Finding, lesson: _Lesson) -> bool:
    """A new level cannot mend what the contract states outright, such as a required column."""
    check, trial = CHECKS[finding.check], replace(given, baseline=deepcopy(given.baseline))
    lesson(trial, finding)
    again = check.judge(_settings(given, finding), trial)
    return not any(other.key == finding.key and other.is_off for other in again)


def _learn(given: CheckInput, finding: Finding, *, is_bad: bool, blamed: bool) -> None:
    check, baseline = CHECKS[finding.check], given.baseline
    if finding.in_contract and (finding.status is Status.WARN or finding.repeated):
        note_warning(baseline, finding.key, given.season.day)
    if finding.in_contract:
        _follow_excursions(given, finding, is_bad=is_bad)
    if is_bad or check.learn is None or (finding.band and finding.band.is_monthly):
        return
    is_good = finding.status is Status.OK or finding.status is Status.LEARNING
    if is_good or (finding.status is Status.WARN and check.learns_warnings):
        check.learn(_settings(given, finding), given, finding)
        if baseline.off_streaks:
            baseline.off_streaks.pop(finding.key, None)
    elif finding.is_off and not finding.in_contract and not blamed and check.accept:
        streak = baseline.off_streaks[finding.key] = baseline.off_streaks.get(finding.key, 0) + 1
        if streak >= _WRITES_TO_A_NEW_LEVEL or check.learns_warnings:
            check.accept(_settings(given, finding), given, finding)
            del baseline.off_streaks[finding.key]


def _follow_excursions(given: CheckInput, finding: Finding, *, is_bad: bool) -> None:
    if finding.is_breach:
        note_excursion(given, finding, ExcursionKind.BREACH)
    elif is_bad:
        return
    elif finding.band and finding.band.is_monthly:
        note_excursion(given, finding, ExcursionKind.UNBLAMED)
    elif finding.status is Status.WARN and finding.check == MONITOR:
        # One that would have breached but for a holiday says nothing of ordinary days.
        if abs(finding.off or 0) < (finding.critical or 0):
            note_excursion(given, finding, ExcursionKind.WARNING)
    elif given.baseline.excursions and finding.status is Status.OK:
        excursions.forget(given.baseline, finding.key, given.season.day)


def _settings(given: CheckInput, finding: Finding) -> object:
    return getattr(given.contract, finding.check) or CHECKS[finding.check].unpromised


def _own_findings(given: CheckInput, write: Write) -> list[Finding]:
    """Of two sources' findings on one number only one is stored. A monitor's many have one."""
    if given.measurement.source != WAREHOUSE:
        return _rejudged(given)
    monitored = [finding for finding in write.each_finding if finding.check == MONITOR]
    return _rejudged(given, but=MONITOR) + monitored


def _rejudged(given: CheckInput, but: str = "") -> list[Finding]:
    return [
        finding
        for check in CHECKS.values()
        if (stated := getattr(given.contract, check.name)) or check.unpromised
        if check.name != but
        for finding in findings_of(check, stated, given)
    ]
