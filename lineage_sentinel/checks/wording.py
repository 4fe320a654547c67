"""Findings in words."""

from lineage_sentinel.checks.check import BEFORE_BAND
from lineage_sentinel.checks.registry import CHECKS, ERRORING, REPORTED, RUN
from lineage_sentinel.model.findings import MONITOR, Fault, Finding, Metric, Status

_PLAINLY = {
    Fault.ROWS: "has the wrong number of rows",
    Fault.NULLS: "has missing values",
    Fault.DUPLICATES: "has duplicate rows",
    Fault.REFERENCES: "refers to rows that do not exist",
    Fault.VALUES: "has unexpected values",
    Fault.PRECISION: "has rounded ids",
    Fault.SCHEMA: "has changed its columns",
    Fault.LATE: "is late",
    Fault.FAILED: "could not be built",
}


_MONITORED: dict[str | None, str] = {
    Metric.CHANGE: "has gained or lost the wrong number of rows",
    Metric.BLANKS: "has blank values",
    Metric.NANS: "has NaN or infinite values",
    Metric.ZEROS: "has too many zeros",
    Metric.SIZE: "has numbers of another size",
    Metric.SCATTER: "has some numbers of another size",
    Metric.NEW_VALUES: "has new values",
    Metric.VANISHED: "lacks its usual values",
    Metric.EPOCH: "has times from 1970",
    Metric.OUTSIDE: "has times outside its window",
    Metric.LATE_START: "lacks the start of its window",
    Metric.GAP: "lacks the end of its window",
}


def headline(finding: Finding) -> str:
    """Completes a sentence that starts with the dataset's name."""
    if finding.check == ERRORING:
        return "cannot be checked"
    if finding.check == REPORTED:
        return "was reported wrong"
    plainly = _PLAINLY.get(finding.fault, f"fails {finding.name or finding.check}")
    if finding.check == MONITOR:
        plainly = _MONITORED.get(finding.name, plainly)
    return f"{plainly} in {finding.column}" if finding.column else plainly


def title(finding: Finding) -> str:
    """The name of the promise."""
    if finding.check == RUN:
        return "its job succeeds"
    if finding.check == ERRORING:
        return "its checks can run"
    words = " ".join(filter(None, (finding.check, finding.name)))
    if finding.also:
        return f"{words} on {len(finding.also) + 1} columns"
    if finding.check == MONITOR and finding.column:
        return f"{words} on {finding.column}"
    named = finding.column and finding.column not in (finding.name or "")
    return f"{words} on {finding.column}" if named else words


def explanation(finding: Finding) -> str:
    """What was seen, against what was expected."""
    check = CHECKS.get(finding.check)
    words = finding.detail or finding.status
    if not finding.detail and check and check.explain:
        words = check.explain(finding)
    if finding.parts and finding.status is not Status.OK:
        words = f"in a window that was held before, {words}"
    if finding.repeated:
        words += "; critical since it also warned in the last two days"
    if finding.is_lasting:
        words += ". The shift has lasted, so new writes are no longer held"
    return words


def describe(finding: Finding) -> str:
    """The check, and what it saw."""
    seen = explanation(finding)
    if finding.check in (RUN, REPORTED, ERRORING):
        return seen
    check = f"{title(finding)} ({finding.share})" if finding.share else title(finding)
    return f"{check} failed" if seen == "failed" else f"{check}: {seen}"


def without_band(detail: str) -> str:
    """What was seen, for a reader who need not know how the band was learned."""
    return detail.partition(BEFORE_BAND)[0]
