"""Findings in words."""

from lineage_sentinel.checks.registry import CHECKS, ERRORING, REPORTED, RUN
from lineage_sentinel.model.findings import Fault, Finding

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


def headline(finding: Finding) -> str:
    """Completes a sentence that starts with the dataset's name."""
    if finding.check == ERRORING:
        return "cannot be checked"
    if finding.check == REPORTED:
        return "was reported wrong"
    plainly = _PLAINLY.get(finding.fault, f"fails {finding.name or finding.check}")
    return f"{plainly} in {finding.column}" if finding.column else plainly


def title(finding: Finding) -> str:
    """The name of the promise."""
    if finding.check == RUN:
        return "its job succeeds"
    if finding.check == ERRORING:
        return "its checks can run"
    words = " ".join(filter(None, (finding.check, finding.name)))
    named = finding.column and finding.column not in (finding.name or "")
    return f"{words} on {finding.column}" if named else words


def explanation(finding: Finding) -> str:
    """What was seen, against what was expected."""
    check = CHECKS.get(finding.check)
    words = finding.detail or finding.status
    if not finding.detail and check and check.explain:
        words = check.explain(finding)
    if finding.repeated:
        return f"{words}; critical since it also warned in the last two days"
    return words


def describe(finding: Finding) -> str:
    """The check, and what it saw."""
    seen = explanation(finding)
    if finding.check in (RUN, REPORTED, ERRORING):
        return seen
    check = f"{title(finding)} ({finding.share})" if finding.share else title(finding)
    return f"{check} failed" if seen == "failed" else f"{check}: {seen}"
