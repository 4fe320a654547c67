"""How a test ended."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from lineage_sentinel.alert_tests.playback import Alarm

Status = Literal["passed", "failed", "digest"]  # digest: nobody is alerted, and that is by design


@dataclass
class Result:
    name: str
    status: Status
    reasons: list[str] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)
    file: str | None = None  # of a scenario
    line: int | None = None


def describe(alarm: Alarm) -> str:
    told = alarm.notification
    return f"a {told.severity} {told.kind} to {told.team or 'no team'} for {told.root}"


def results_document(results: list[Result], lineage: str) -> dict[str, Any]:
    counts: Counter[str] = Counter(result.status for result in results)
    return {
        "lineage": lineage,
        "counts": {status: counts[status] for status in ("passed", "failed", "digest")},
        "tests": [
            {
                "name": result.name,
                "file": result.file,
                "line": result.line,
                "status": result.status,
                "reasons": result.reasons,
                "notifications": list(map(_alarm_document, result.alarms)),
            }
            for result in results
        ],
    }


def _alarm_document(alarm: Alarm) -> dict[str, Any]:
    told = alarm.notification
    return {
        "kind": told.kind.value,
        "severity": told.severity.value,
        "team": told.team,
        "root": told.root and told.root.to_json(),
        "runbook": told.runbook,
        "summary": told.summary,
        "receivers": alarm.receivers,
    }
