"""All the findings that a write's measurements give."""

from collections.abc import Iterator
from typing import Any

import msgspec

from lineage_sentinel.checks.baselines import (
    HOLIDAY,
    SHARE_MARK,
    baseline_of,
    has_warned_lately,
    measured_share,
    season_of,
    series_of,
)
from lineage_sentinel.checks.builtin import volume
from lineage_sentinel.checks.check import RANK, Check, CheckInput
from lineage_sentinel.checks.held_windows import JudgedPart, with_held_parts
from lineage_sentinel.checks.registry import CHECKS
from lineage_sentinel.checks.requests import is_comparable, needs_profile
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.reads import Extent, extent_of
from lineage_sentinel.lineage.shares import share_of
from lineage_sentinel.model.findings import Fault, Finding, Metric, Status
from lineage_sentinel.model.measurements import (
    METADATA,
    NUMBER_SOURCES,
    ROWS_PROBLEM,
    SUITE,
    TESTS,
    TRUSTED,
    WAREHOUSE,
)
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Arrival, Write, WriteMode


def judge(dataset: Name, write: Write, catalog: Catalog, *, brief: bool = False) -> list[Finding]:
    """`brief`: the findings will be `folded`."""
    contract = catalog.contract(dataset)
    inputs = check_inputs(dataset, write, catalog)
    parts = list(_judged_parts(dataset, write, catalog))
    for given in inputs:
        given.is_brief = brief and not parts  # those are compared column by column
    confirming = _lend_baseline(write, inputs)
    findings: list[Finding] = []
    for check in CHECKS.values():
        stated = getattr(contract, check.name)
        if stated or (check.unpromised and inputs):
            found = [finding for given in inputs for finding in findings_of(check, stated, given)]
            if len(inputs) > 1:
                found = _reconciled(found, confirming)
            if stated and not found and stated != "light":
                found = _unjudged(check, write)
            findings += found
    findings += _verdicts(write, promises_tests=contract.tests)
    if parts:
        findings = with_held_parts(findings, parts, dataset, catalog)
    if write.arrival is Arrival.LATE:
        volume.pass_late_share(findings)
    if write.released_by is not None:
        return [msgspec.structs.replace(finding, in_contract=False) for finding in findings]
    return findings


def _judged_parts(dataset: Name, write: Write, catalog: Catalog) -> Iterator[JudgedPart]:
    for part in (part for whole in write.measurements.values() for part in whole.parts):
        assert part.window is not None
        alone = Write(0, write.dataset, write.at, write.started, keys=write.keys)
        alone.window, alone.measurements = part.window, {part.source: part}
        findings = [f for f in judge(dataset, alone, catalog) if f.source == part.source]
        yield JudgedPart(part.window, part.rows == 0, findings)


def check_inputs(dataset: Name, write: Write, catalog: Catalog) -> list[CheckInput]:
    """One for each source that gave numbers, the warehouse first."""
    measurements = map(write.measurements.get, NUMBER_SOURCES)
    usable = [measurement for measurement in measurements if measurement and not measurement.error]
    if not usable:
        return []
    season, extent = season_of(dataset, write, catalog), extent_of(write, catalog)
    contract, inputs = catalog.contract(dataset), []
    for measurement in usable:
        series = series_of(dataset, write, measurement.source, catalog)
        baseline = baseline_of(dataset, series, catalog)
        lacks_shares = write.arrival is Arrival.EARLY and share_of(
            write, catalog
        ) != measured_share(dataset, write, measurement.source, catalog)
        inputs.append(
            CheckInput(
                dataset,
                contract,
                measurement,
                baseline,
                season,
                catalog,
                write,
                extent,
                series,
                lacks_shares,
            )
        )
        if measurement.source == METADATA:
            _as_a_total(inputs[-1])
    return inputs


def _as_a_total(given: CheckInput) -> None:
    """Metadata is of the whole table, whatever part of it the run wrote."""
    write = msgspec.structs.replace(given.write, appended_before=None, window=None, nominal=None)
    given.write, given.season = write, season_of(given.dataset, write, given.catalog)
    given.extent = Extent(WriteMode.FULL, None, False, False, False)


def _as_an_estimate(finding: Finding, given: CheckInput) -> None:
    """It neither breaches nor ends a breach: `confirmation_for` has the rows counted."""
    if finding.status is Status.CRITICAL:
        finding.status = Status.WARN
    if (given.dataset, finding.key) in given.catalog.state.breaches:
        finding.status, finding.detail = Status.SKIPPED, "its rows have only been estimated"


def findings_of(check: Check[Any], stated: object, given: CheckInput) -> list[Finding]:
    findings = list(check.judge(stated or check.unpromised, given))
    source, share = given.measurement.source, given.series.partition(SHARE_MARK)[2]
    for finding in findings:
        finding.source, finding.share = source, share
        if not stated:
            finding.in_contract = False
        elif check.repeats and finding.status is Status.WARN and finding.in_contract:
            finding.repeated = _is_repeated(finding, given)
            finding.status = Status.CRITICAL if finding.repeated else Status.WARN
        if given.measurement.is_estimate and finding.fault is Fault.ROWS:
            _as_an_estimate(finding, given)
        finding.is_lasting = finding.is_lasting and finding.is_breach
    return findings


def _is_repeated(finding: Finding, given: CheckInput) -> bool:
    """A monitor waits for a third day: nobody chose its band, and a holiday makes two odd ones."""
    is_monitored = given.is_monitored(finding.check)
    is_excused = given.season.weekday == HOLIDAY or given.is_rebuild
    if is_monitored and (is_excused or finding.name == Metric.NEW_VALUES):
        return False
    return has_warned_lately(given.baseline, finding.key, given.season.day, on_both=is_monitored)


def _lend_baseline(write: Write, inputs: list[CheckInput]) -> bool:
    """Returns whether the warehouse counted the very rows that the events did.

    Where it is asked only now and then, it has no baseline. Its number then stands in for the
    events' own, and is compared with their baseline.
    """
    if len(inputs) < 2 or inputs[0].measurement.source != WAREHOUSE:
        return False
    dataset, catalog = inputs[0].dataset, inputs[0].catalog
    if not is_comparable(dataset, write, catalog):
        return False
    if not needs_profile(dataset, write, catalog):
        inputs[0].baseline = inputs[1].baseline
    return True


def _reconciled(found: list[Finding], confirming: bool) -> list[Finding]:
    """The warehouse has the last word on the same rows. Otherwise the worst finding stands."""
    chosen: dict[str, Finding] = {}
    for finding in found:
        first = chosen.setdefault(finding.key, finding)
        is_final = confirming and first.source == WAREHOUSE and first.is_verdict
        if RANK[finding.status] < RANK[first.status] and not is_final:
            chosen[finding.key] = finding
    return list(chosen.values())


def _unjudged(check: Check[Any], write: Write) -> list[Finding]:
    asked = write.measurements.get(WAREHOUSE) or write.measurements.get(METADATA)
    if asked is not None and asked.error:
        return [Finding(check.name, Status.ERROR, detail=asked.error, source=asked.source)]
    if write.awaiting:
        return []
    why = "the events give no such number, and no warehouse was asked"
    if asked is not None and asked.source == METADATA:
        why = "neither the events nor the catalogue give such a number, and `light` does not scan"
        why = asked.problems.get(ROWS_PROBLEM, why)
    if write.superseded:
        why = "a newer write of the same rows came before it was measured"
    return [Finding(check.name, Status.SKIPPED, detail=why)]


def _verdicts(write: Write, *, promises_tests: bool) -> Iterator[Finding]:
    if tests := write.measurements.get(TESTS):
        for verdict in tests.verdicts:
            yield verdict if promises_tests else msgspec.structs.replace(verdict, in_contract=False)
    for source in (SUITE, TRUSTED):
        if measured := write.measurements.get(source):
            yield from measured.verdicts
            if measured.error:
                yield Finding(source, Status.ERROR, detail=measured.error, source=source)
