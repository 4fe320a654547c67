"""The JSON shapes that several answers share. The command line and the API give the same ones."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from lineage_sentinel.checks.wording import explanation
from lineage_sentinel.model.commands import Outcome
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.log import Rejection
from lineage_sentinel.model.notifications import Notification

Document = dict[str, Any]


def instant(at: datetime | None) -> str | None:
    return at.isoformat() if at else None


def finding_document(finding: Finding) -> Document:
    return {
        "check": finding.check,
        "name": finding.name,
        "column": finding.column,
        "status": finding.status.value,
        "value": finding.value,
        "baseline": finding.baseline,
        "warn": finding.warn,
        "critical": finding.critical,
        "detail": explanation(finding),
    }


def bucket_documents(edges: Sequence[float], **counts: Sequence[float]) -> list[Document]:
    """Each range of a distribution, with its share of each named series of counts."""
    return [
        {"from": low, "below": high}
        | {name: one[index] / sum(one) if any(one) else None for name, one in counts.items()}
        for index, (low, high) in enumerate(zip((None, *edges), (*edges, None), strict=True))
    ]


def notification_document(notification: Notification) -> Document:
    return {
        "at": instant(notification.at),
        "kind": notification.kind.value,
        "incident": notification.incident,
        "severity": notification.severity.value,
        "team": notification.team,
        "root": notification.root.to_json() if notification.root else None,
        "summary": notification.summary,
        "sections": [{"label": one.label, "lines": one.lines} for one in notification.sections],
        "runbook": notification.runbook,
        "link": notification.link,
        "shadow": notification.shadow,
    }


def outcome_document(outcome: Outcome) -> Document:
    return {"id": outcome.subject, "message": outcome.message}


def rejection_document(rejection: Rejection) -> Document:
    return {"origin": rejection.origin, "reason": rejection.reason, "text": rejection.text}
