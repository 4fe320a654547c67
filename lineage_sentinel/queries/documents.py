"""The JSON shapes that several answers share. The command line and the API give the same ones."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import NotRequired, TypedDict

from lineage_sentinel.checks.wording import explanation
from lineage_sentinel.config.routing import Consumer
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.commands import Outcome
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.incidents import OnsetChange, TimelineEntry
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.notifications import Notification, Section
from lineage_sentinel.model.segments import Location

SectionJson = TypedDict("SectionJson", {"label": str, "lines": list[str]})
ConsumerJson = TypedDict("ConsumerJson", {"name": str, "tier": str})
TimelineJson = TypedDict("TimelineJson", {"at": str, "what": str, "text": str})
SegmentJson = TypedDict("SegmentJson", {"column": str, "value": str | None})
OutcomeJson = TypedDict("OutcomeJson", {"id": str | None, "message": str})
# `seen` is only there for a write, not for a baseline.
BucketJson = TypedDict(
    "BucketJson",
    {
        "from": float | None,
        "below": float | None,
        "usual": float | None,
        "seen": NotRequired[float | None],
    },
)


class WhereJson(TypedDict):
    where: list[SegmentJson]
    where_detail: str | None
    query: str | None


class ChangeJson(TypedDict):
    at: str
    kind: str
    detail: str
    diff: list[str]


BandJson = TypedDict("BandJson", {"low": float | None, "high": float | None})


class FindingJson(TypedDict):
    check: str
    name: str | None
    column: str | None
    status: str
    value: float | None
    baseline: float | None
    warn: float | None
    critical: float | None
    band: BandJson | None
    detail: str


class NotificationJson(TypedDict):
    at: str
    kind: str
    incident: str | None
    severity: str
    team: str | None
    root: NameJson | None
    summary: str
    sections: list[SectionJson]
    runbook: str | None
    link: str | None
    shadow: bool


def instant(at: datetime | None) -> str | None:
    return at.isoformat() if at else None


def finding_document(finding: Finding) -> FindingJson:
    return {
        "check": finding.check,
        "name": finding.name,
        "column": finding.column,
        "status": finding.status.value,
        "value": finding.value,
        "baseline": finding.baseline,
        "warn": finding.warn,
        "critical": finding.critical,
        "band": {"low": band.low, "high": band.high} if (band := finding.band) else None,
        "detail": explanation(finding),
    }


def bucket_documents(
    edges: Sequence[float], usual: Sequence[float], seen: Sequence[float] | None = None
) -> list[BucketJson]:
    """Each range of a distribution, with its share of the usual counts and of those seen."""

    def share(counts: Sequence[float], index: int) -> float | None:
        return counts[index] / sum(counts) if any(counts) else None

    buckets: list[BucketJson] = []
    for index, (low, high) in enumerate(pairwise((None, *edges, None))):
        buckets.append({"from": low, "below": high, "usual": share(usual, index)})
        if seen is not None:
            buckets[-1]["seen"] = share(seen, index)
    return buckets


def consumer_document(consumer: Consumer) -> ConsumerJson:
    return {"name": consumer.name, "tier": consumer.tier.value}


def section_documents(sections: Iterable[Section]) -> list[SectionJson]:
    return [{"label": section.label, "lines": section.lines} for section in sections]


def where_document(location: Location | None) -> WhereJson:
    if location is None:
        return {"where": [], "where_detail": None, "query": None}
    return {
        "where": [{"column": found.column, "value": found.value} for found in location.segments],
        "where_detail": "\n".join(location.lines),
        "query": location.query,
    }


def change_documents(changes: Iterable[OnsetChange], rules: Rules) -> list[ChangeJson]:
    return [
        {
            "at": change.at.isoformat(),
            "kind": change.kind,
            "detail": change.detail,
            "diff": change.diff if rules.keep_sql else [],
        }
        for change in changes
    ]


def timeline_documents(timeline: Iterable[TimelineEntry]) -> list[TimelineJson]:
    return [
        {"at": entry.at.isoformat(), "what": entry.what, "text": entry.text} for entry in timeline
    ]


def notification_document(notification: Notification) -> NotificationJson:
    return {
        "at": notification.at.isoformat(),
        "kind": notification.kind.value,
        "incident": notification.incident,
        "severity": notification.severity.value,
        "team": notification.team,
        "root": notification.root.to_json() if notification.root else None,
        "summary": notification.summary,
        "sections": section_documents(notification.sections),
        "runbook": notification.runbook,
        "link": notification.link,
        "shadow": notification.shadow,
    }


def outcome_document(outcome: Outcome) -> OutcomeJson:
    return {"id": outcome.subject, "message": outcome.message}
