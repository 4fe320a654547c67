"""`monitor`: what it judges beside rows, schema and landing time, and how it learns that."""

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from lineage_sentinel.checks import series
from lineage_sentinel.checks.band import Scale
from lineage_sentinel.checks.check import Check, CheckInput
from lineage_sentinel.checks.monitor import categories, signed
from lineage_sentinel.checks.monitor.judge import Monitor, is_stated
from lineage_sentinel.checks.monitor.metrics import COUNTED, RULES, Reading, readings, readings_of
from lineage_sentinel.checks.monitor.numbers import finding_for, margin_for
from lineage_sentinel.checks.series import Series
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.model.findings import MONITOR, Finding, Metric, Status
from lineage_sentinel.model.measurements import WAREHOUSE, Baseline, MetricHistory, ProfileTask
from lineage_sentinel.model.severity import AlertClass
from lineage_sentinel.rootcause.thresholds import WRITES_TO_JUDGE

AUTO = "auto"
_MATURING = 0.05  # the least rise in a share from one window to the next


class Level(NamedTuple):
    metric: Metric
    column: str | None
    median: float
    writes: int


def judge(level: str, given: CheckInput) -> Iterator[Finding]:
    monitor, measurement = Monitor(given), given.measurement
    yield from monitor.of_total()
    if level != AUTO:
        return
    yield from monitor.of_columns()
    if measurement.source == WAREHOUSE:
        if measurement.rows == 0:
            yield Finding(MONITOR, Status.SKIPPED, detail="there are no rows to check")
        elif problems := list(measurement.problems.items()):
            # Nobody asked for any one of these numbers, so a lost one does not close the gate.
            detail = "; ".join(f"{part}: {problem}" for part, problem in problems[:3])
            yield Finding(MONITOR, Status.SKIPPED, detail=f"not measured: {detail}")


def follows(contract: Contract, finding: Finding) -> bool:
    """Whether the contract's monitor still watches the number that gave a finding."""
    levels = (AUTO, "light") if finding.name == Metric.CHANGE else (AUTO,)
    return contract.monitor in levels and not is_stated(contract, finding.name, finding.column)


def ask(level: str, task: ProfileTask, *_: object) -> None:
    task.monitored = level == AUTO


def learn(_: str, given: CheckInput, finding: Finding) -> None:
    if given.is_rebuild or given.lacks_shares:
        return
    if finding.name == Metric.CHANGE:
        series.record(given, {})
    elif finding.name == Metric.VANISHED or (finding.name == Metric.NEW_VALUES and finding.is_off):
        # With a new key for digests, nothing shows that a breach of its values is over.
        if finding.status is not Status.LEARNING or not _is_in_breach(given, finding.column or ""):
            _learn_values(given, finding.column or "")
    else:
        if finding.name == Metric.SIZE and finding.column:
            signed.learn(given, finding.column)
        for reading in readings_of(given, finding.column):
            if reading.metric == finding.name:
                value = series.stored_form(reading.value, RULES[reading.metric].unit.scale)
                series.record(given, {finding.key: value})


def _is_in_breach(given: CheckInput, column: str) -> bool:
    keys = (finding_for(metric, column).key for metric in (Metric.VANISHED, Metric.NEW_VALUES))
    return any((given.dataset, key) in given.catalog.state.breaches for key in keys)


def _learn_values(given: CheckInput, column: str) -> None:
    if values := categories.values_of(given, column, Series(given)):
        new = values.share_of_new(given.measurement.rows or 1)
        series.record(given, {_key(new): new.value})
        categories.learn(given, values)


def accept(level: str, given: CheckInput, finding: Finding) -> None:
    """The spread is kept, around the new level."""
    if finding.name == Metric.CHANGE:
        # One write cannot tell a bulk change from a new pace, so the pace is learned again.
        series.history_of(given).grows_from = series.place_of(given)[0]
        series.record(given, {})
    elif finding.name in (Metric.VANISHED, Metric.NEW_VALUES):
        if values := categories.values_of(given, finding.column or "", Series(given)):
            categories.accept(given, values)
    else:
        series.shift(given, finding.key, finding.off or 0)


def fill(level: str, given: CheckInput, past: list[CheckInput]) -> None:
    past = [earlier for earlier in past if earlier.measurement.columns and level == AUTO]
    found: dict[tuple[Metric, str | None], list[tuple[CheckInput, Reading]]] = {}
    blank = Series(replace(given, baseline=Baseline()))
    faulty = {
        column: categories.respelled([categories.values_of(e, column, blank) for e in past])
        for column in (past[-1].measurement.columns if past else ())
    }
    for place, earlier in enumerate(past):
        own, known = list(readings(earlier)), Series(earlier)
        for column in earlier.measurement.columns:
            signed.learn(earlier, column)
        each = (
            categories.values_of(earlier, name, known)
            for name in faulty
            if place not in faulty[name]
        )
        for values in [values for values in each if values is not None]:
            if place >= min(WRITES_TO_JUDGE, len(past) // 4):
                own.append(values.share_of_new(earlier.measurement.rows or 1))
            categories.learn(earlier, values)
        for reading in own:
            found.setdefault((reading.metric, reading.column), []).append((earlier, reading))
    margin = margin_for(len(found))
    for (metric, _), known_readings in found.items():
        rule, last = RULES[metric], known_readings[-1][1]
        values_by_window = [(earlier, reading.value) for earlier, reading in known_readings]
        least = max(rule.least, margin.chance / last.rows)
        if metric in COUNTED and _is_maturing([reading.value for _, reading in known_readings]):
            continue  # so it is learned from writes as they land
        series.fill(
            given,
            _key(last),
            values_by_window,
            rule.unit.scale,
            least,
            margin._replace(furthest=rule.beyond),
        )


def _is_maturing(shares: list[float]) -> bool:
    """Whether the newest windows have ever more of it, as where rows are completed over days."""
    older, newest = shares[:-2], shares[-2:]
    return bool(older) and median(older) + _MATURING < newest[0] < newest[1] - _MATURING


def levels(history: MetricHistory) -> Iterator[Level]:
    for key in sorted(history.series):
        check, _, rest = key.partition(":")
        name, _, column = rest.partition(":")
        known = [value for value in series.values_of(history, key) if not math.isnan(value)]
        if check == MONITOR and known:
            unit = RULES[Metric(name)].unit
            usual = math.exp(median(known)) if unit.scale is Scale.RATIO else median(known)
            yield Level(Metric(name), column or None, usual, len(known))


def _key(reading: Reading) -> str:
    return finding_for(reading.metric, reading.column).key


CHECK: Check[str] = Check(
    MONITOR,
    AlertClass.OUTCOME,
    judge,
    ask,
    learn=learn,
    accept=accept,
    fill=fill,
    is_met_by=lambda level, _: level != AUTO,
    repeats=True,
)
