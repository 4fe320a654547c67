"""The share of rows whose key is already there in the window."""

from lineage_sentinel.checks.check import Check, CheckInput, graded, percent, thresholds, verdict
from lineage_sentinel.config.checks import Duplicates
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import ProfileTask
from lineage_sentinel.model.severity import AlertClass


def judge(settings: Duplicates, case: CheckInput) -> list[Finding]:
    column = settings.key[0] if len(settings.key) == 1 else None
    finding = Finding(CHECK.name, Status.OK, Fault.DUPLICATES, column)
    finding.warn, finding.critical = settings.warn, settings.critical
    rows, repeated = case.measurement.rows, case.measurement.duplicates
    if not rows or repeated is None:
        return case.unmeasured(finding, "duplicates")
    finding.value = finding.off = repeated / rows
    detail = (
        f"{repeated:,} of {rows:,} rows ({percent(finding.value)}) repeat a key "
        f"of {', '.join(settings.key)} ({thresholds(finding)})"
    )
    return [verdict(finding, graded(finding.value, settings.warn, settings.critical), detail)]


def ask(settings: Duplicates, task: ProfileTask, *_: object) -> None:
    task.key = settings.key


CHECK: Check[Duplicates] = Check("duplicates", AlertClass.CONTRACT, judge, ask, repeats=True)
