"""Named SQL with bounds: a success rate, or a tie-out to another table."""

from collections.abc import Iterator

from lineage_sentinel.checks.check import Check, CheckInput, number, verdict
from lineage_sentinel.config.checks import Rule
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.measurements import ProfileTask, RuleTask
from lineage_sentinel.model.severity import AlertClass


def judge(rules: tuple[Rule, ...], given: CheckInput) -> Iterator[Finding]:
    for rule in rules:
        finding = Finding(CHECK.name, Status.OK, name=rule.name)
        value = given.measurement.rules.get(rule.name)
        if value is not None:
            yield _judged(finding, rule, value, has_no_rows=given.measurement.rows == 0)
        elif missing := given.unmeasured(finding, f"rule {rule.name}"):
            yield from missing
        elif rule.name in given.measurement.rules:
            yield verdict(finding, Status.ERROR, "its SQL gave null")


def _judged(finding: Finding, rule: Rule, value: float, *, has_no_rows: bool) -> Finding:
    finding.value = value
    is_low = any(bound is not None and value < bound for bound in (rule.min, rule.warn_min))
    shows_low = is_low or (rule.max is None and rule.warn_max is None)
    finding.warn = rule.warn_min if shows_low else rule.warn_max
    finding.critical = rule.min if shows_low else rule.max
    if _is_outside(value, rule.min, rule.max):
        status = Status.CRITICAL
    elif _is_outside(value, rule.warn_min, rule.warn_max):
        status = Status.WARN
    else:
        status = Status.SKIPPED if has_no_rows else Status.OK
    bounds = {
        "critical below": rule.min,
        "warns below": rule.warn_min,
        "warns above": rule.warn_max,
        "critical above": rule.max,
    }
    terms = ", ".join(f"{word} {number(at)}" for word, at in bounds.items() if at is not None)
    note = ", from no rows" if has_no_rows else ""
    return verdict(finding, status, f"{number(value)}{note} ({terms})")


def _is_outside(value: float, low: float | None, high: float | None) -> bool:
    return (low is not None and value < low) or (high is not None and value > high)


def ask(rules: tuple[Rule, ...], task: ProfileTask, *_: object) -> None:
    task.rules += (RuleTask(rule.name, rule.expression, rule.query) for rule in rules)


CHECK: Check[tuple[Rule, ...]] = Check("rules", AlertClass.OUTCOME, judge, ask)
