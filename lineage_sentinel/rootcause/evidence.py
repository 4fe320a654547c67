"""Whether a write upstream is off in the same way as a breach below it, is fine, or is unknown.

A finding `is_verdict` if it passed, warned or breached, and `is_off` if it did not pass. `off` is
its signed distance from the baseline; a test that only passes or fails has none.
"""

import re
from functools import cached_property
from typing import NamedTuple

from lineage_sentinel.lineage.columns import Columns
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import MONITOR, Fault, Finding, Metric, Status
from lineage_sentinel.model.measurements import METADATA, TESTS, WAREHOUSE, Measurement
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause import thresholds

# Checks of values differ: that amounts are positive says nothing of their size.
_KIND_OF_VALUES = re.compile(
    "accepted_values|in_set|distinct_values|regex|like_pattern|length|mean|median|range|between"
)


class Comparison(NamedTuple):
    """With no evidence and no sign of being fine, the write was not measured in this way."""

    evidence: Finding | None = None
    is_fine: bool = False  # a check that would show this fault has passed
    unmeasured: Columns = None  # the columns still to follow, where only some are fine
    looks_fine: bool = False  # it shows no such fault, but that is no proof


class Findings:
    """Of one write. It may have thousands of columns, and a breach in each."""

    def __init__(self, findings: list[Finding]) -> None:
        self.all = findings

    def bearing_on(self, symptom: Finding, columns: Columns) -> list[Finding]:
        """All that `compare` would look at."""
        if not columns or symptom.fault in (Fault.ROWS, Fault.UNKNOWN):
            return self.all
        places = (place for name in (None, *columns) for place in self._places.get(name, ()))
        return [self.all[place] for place in sorted(places)]

    @cached_property
    def first_breaches(self) -> list[Finding]:
        """The first critical one of each kind of fault."""
        first: dict[tuple[Fault, bool], Finding] = {}
        for finding in self.all:
            if finding.status is Status.CRITICAL:
                first.setdefault((finding.fault, finding.lacks_rows), finding)
        return list(first.values())

    @cached_property
    def _places(self) -> dict[str | None, list[int]]:
        places: dict[str | None, list[int]] = {}
        for place, finding in enumerate(self.all):
            places.setdefault(finding.column and finding.column.lower(), []).append(place)
        return places


def findings_that_count(read: Read, snapshot: Snapshot) -> list[Finding]:
    """A source changes unannounced, so its old passes do not vouch for a later read."""
    if read.write is None:
        return []
    if outdated_measurement(read, snapshot):
        return [finding for finding in read.write.findings if finding.is_off]
    if _was_first_tested_later(read, read.write):
        return [found for found in read.write.each_finding if found.is_off or found.source != TESTS]
    return read.write.each_finding


def _was_first_tested_later(read: Read, write: Write) -> bool:
    """So much later that a source may have been corrected in between."""
    tests = write.measurements.get(TESTS)
    if write.job is not None or tests is None or (tests.batch and tests.batch == read.batch):
        return False
    return tests.at - read.at > thresholds.TESTS_FOLLOW_WITHIN


def outdated_measurement(read: Read, snapshot: Snapshot) -> Measurement | None:
    """A source's last measurement, if the source may have changed between that and this read."""
    write = read.write
    if write is None or write.job is not None or snapshot.graph.writers(read.dataset):
        return None
    last = max(write.measurements.values(), key=lambda taken: taken.last_confirmed, default=None)
    if last is None or last.last_confirmed >= read.at:
        return None
    if last.source in (WAREHOUSE, METADATA) and read.dataset not in snapshot.state.polls:
        return last
    if last.batch is not None:
        return last if last.batch != read.batch else None  # a test holds for its whole build
    return last if read.at - last.last_confirmed > thresholds.TESTS_FOLLOW_WITHIN else None


def compare(findings: list[Finding], symptom: Finding, columns: Columns) -> Comparison:
    """`findings` are the upstream write's, and `columns` those of it that feed the symptom's."""
    if symptom.fault is Fault.UNKNOWN:
        return _compare_with_any_breach(findings, symptom)
    same_fault = [finding for finding in findings if finding.fault is symptom.fault]
    alike = [finding for finding in same_fault if finding.is_verdict and _is_on(finding, columns)]
    if off := [finding for finding in alike if _is_evidence(finding, symptom)]:
        return Comparison(max(off, key=_badness))
    alike = [finding for finding in alike if _would_show(finding, symptom)]
    if not alike:
        return _compare_first_readings(same_fault, symptom, columns)
    passed = {finding.column.lower() for finding in alike if finding.column}
    if not passed or symptom.column is None:
        # Where only one of them names a column, they may be about different keys.
        is_table_wide = not passed and (symptom.column is None or symptom.fault is Fault.SCHEMA)
        return Comparison(is_fine=is_table_wide, looks_fine=True)
    if columns is not None:
        return Comparison(is_fine=columns <= passed, unmeasured=columns - passed)
    # Without lineage, a test that passed on some other column vouches for nothing.
    profiled = any(finding.off is not None for finding in alike)
    return Comparison(is_fine=symptom.column.lower() in passed, looks_fine=profiled)


def strength(finding: Finding) -> float | None:
    """How far it is from its baseline. A test that only passes or fails does not say."""
    return None if finding.off is None else abs(finding.off)


def _badness(finding: Finding) -> tuple[bool, float]:
    return finding.status is Status.CRITICAL, strength(finding) or 0


def _is_on(finding: Finding, columns: Columns) -> bool:
    return columns is None or finding.column is None or finding.column.lower() in columns


def _would_show(finding: Finding, symptom: Finding) -> bool:
    """Of a check for the same kind of fault that is no evidence of it."""
    if MONITOR in (finding.check, symptom.check):
        return _metric_of(finding) == _metric_of(symptom)
    if symptom.fault is Fault.ROWS:
        return finding.off is not None or symptom.off is None  # having rows is not having enough
    if symptom.fault is Fault.VALUES:
        return _kind_of_values(finding) == _kind_of_values(symptom)
    return True


def _metric_of(finding: Finding) -> str | None:
    """What a monitor calls the number that it judges, if it follows that one."""
    alike = {Fault.NULLS: Metric.NULLS, Fault.DUPLICATES: Metric.REPEATS}
    return finding.name if finding.check == MONITOR else alike.get(finding.fault)


def _kind_of_values(finding: Finding) -> str:
    name = (finding.name or "").lower()
    return kind[0] if (kind := _KIND_OF_VALUES.search(name)) else f"{finding.check} {name}"


def _is_evidence(finding: Finding, symptom: Finding) -> bool:
    if finding.has_first_nulls and symptom.off is None:
        return True  # too few to warn, and enough to fail a test
    is_same_number = finding.check == symptom.check and (
        finding.check != MONITOR or finding.name == symptom.name
    )
    if finding.off is None or symptom.off is None or not is_same_number:
        return finding.is_off
    if finding.off * symptom.off <= 0:
        return False  # too many rows do not explain too few
    if finding.is_off or finding.warn is None:
        return finding.is_off
    # A child just past a threshold is explained by a parent just short of it.
    return abs(finding.off) >= thresholds.NEARLY_OFF * max(finding.warn, abs(symptom.off))


def _compare_first_readings(
    findings: list[Finding], symptom: Finding, columns: Columns
) -> Comparison:
    """A table that was probed for the first time has no baseline. It is evidence if it is empty,
    or if it has more nulls than the breached column's baseline allows. It is never fine."""
    probed = (finding for finding in findings if finding.source == WAREHOUSE)
    first_readings = [finding for finding in probed if finding.status is Status.LEARNING]
    if symptom.fault is Fault.ROWS and (symptom.off or 0) <= 0:
        return Comparison(next((count for count in first_readings if count.value == 0), None))
    wanted = columns or {(symptom.column or "").lower()}
    rates = [rate for rate in first_readings if (rate.column or "").lower() in wanted]
    if symptom.fault is not Fault.NULLS or not rates:
        return Comparison(unmeasured=columns)
    worst = max(rates, key=lambda rate: rate.value or 0)
    usual = symptom.baseline or 0
    margin = 0 if symptom.off is None else symptom.warn or 0
    if (worst.value or 0) > usual + margin:
        return Comparison(worst)
    looks_fine = len(rates) == len(wanted) and (worst.value or 0) <= usual
    return Comparison(unmeasured=columns, looks_fine=looks_fine)


def _compare_with_any_breach(findings: list[Finding], symptom: Finding) -> Comparison:
    """Any breach explains a failed test of no known kind, except that same test's on an input.
    Only a pass of that very test clears one."""
    own_key = symptom.key if symptom.shared else None
    if breaches := [found for found in findings if found.is_breach and found.key != own_key]:
        return Comparison(min(breaches, key=lambda finding: finding.fault is Fault.UNKNOWN))
    same = next((found for found in findings if found.key == symptom.key != own_key), None)
    if same is not None and same.is_off:
        return Comparison(same)  # where it only warns
    return Comparison(is_fine=same is not None and same.status is Status.OK)
