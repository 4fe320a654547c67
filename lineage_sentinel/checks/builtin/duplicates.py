"""The share of rows whose key is already there in the window."""

from lineage_sentinel.checks.check import Check, CheckInput, share_verdict
from lineage_sentinel.config.checks import Duplicates
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import ProfileTask
from lineage_sentinel.model.severity import AlertClass


def judge(settings: Duplicates, given: CheckInput) -> list[Finding]:
    column = settings.key[0] if len(settings.key) == 1 else None
    finding = Finding(CHECK.name, Status.OK, Fault.DUPLICATES, column)
    finding.warn, finding.critical = settings.warn, settings.critical
    rows, repeated = given.measurement.rows, given.measurement.duplicates
    if not rows or repeated is None:
        return given.unmeasured(finding, "duplicates")
    return [share_verdict(finding, repeated, rows, f"repeat a key of {', '.join(settings.key)}")]


def ask(settings: Duplicates, task: ProfileTask, *_: object) -> None:
    task.key = settings.key


CHECK: Check[Duplicates] = Check("duplicates", AlertClass.CONTRACT, judge, ask, repeats=True)
