"""The incidents of one fault: those merged together, and alerts that came before a report of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from lineage_sentinel.checks.registry import REPORTED
from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.incidents import Incident, Milestone
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.reports.impact import Tracer
from lineage_sentinel.reports.report import ReportContext
from lineage_sentinel.reports.retro_trial import Catch

_REPORTED_WITHIN = 14 * DAY  # of seeing bad data, by someone who does not say when that was
_MOST_TRACED = 20  # incidents upstream of a report, the latest first


@dataclass
class Story:
    incident: Incident  # the one that answers for the fault now
    parts: list[Incident]  # it and all that were merged into it, the first to open first
    earlier: list[Incident]  # checks' incidents whose fault a person then reported; likewise
    dismissed: list[Incident] = field(default_factory=list)  # upstream, and marked as expected

    @property
    def first(self) -> Incident:
        return self.parts[0]

    @property
    def is_reported(self) -> bool:
        return self.incident.root.finding.check == REPORTED

    @property
    def alarms(self) -> list[Incident]:
        """Those that a check opened, the first to open first."""
        own = (part for part in self.parts if part.root.finding.check != REPORTED)
        return sorted([*self.earlier, *own], key=lambda alarm: (alarm.opened_at, alarm.id))

    def take_in_dismissed(self, catch: Catch | None, graph: Graph) -> None:
        """The last such alert is the report's own, unless the measurements show another fault."""
        for alarm in reversed(self.dismissed):
            if catch is None or has_fired(catch, [alarm], graph):
                self.earlier = [alarm]
                return


def has_fired(catch: Catch, alarms: list[Incident], graph: Graph) -> bool:
    breaches = (entry for alarm in alarms for entry in alarm.affected)
    fired = {(graph.canonical(entry.dataset), entry.finding.key) for entry in breaches}
    return (catch.dataset, catch.finding.key) in fired


def story_of(asked: Incident, tracer: Tracer, context: ReportContext) -> Story:
    incident = _heir(asked, context)
    story = Story(incident, [incident], [])
    has_parts = any(entry.what == Milestone.MERGED for entry in incident.timeline)
    if not has_parts and not story.is_reported:
        return story
    others = context.history.incidents()
    heirs = {other.id: other.merged_into for other in others}

    def is_part(number: int | None) -> bool:
        while number is not None and number != incident.id:
            number = heirs.get(number)
        return number is not None

    story.parts += (other for other in others if is_part(other.merged_into))
    story.parts.sort(key=lambda part: (part.opened_at, part.id))
    if story.is_reported and not story.alarms:
        upstream = _upstream_alarms(incident, others, context)
        standing = [alarm for alarm in upstream if not alarm.expected_by]
        story.earlier = _alarms_before(incident, standing, tracer, context)
        if not story.earlier:
            since = _seen_from(incident) - DAY
            story.dismissed = [
                one for one in upstream if one.expected_by and one.opened_at >= since
            ]
    return story


def warnings_before(report: Incident, context: ReportContext) -> Iterator[tuple[Name, Finding]]:
    """At the reported table or above it, the oldest first."""
    graph = context.graph
    above = _at_or_above(report, context)
    # What a table was built from was written before it.
    period = Window(_seen_from(report) - DAY, report.opened_at)
    for write in context.history_queries.troubled_writes(period):
        if (dataset := graph.canonical(write.dataset)) in above:
            for finding in write.findings:
                if finding.in_contract and finding.status is Status.WARN:
                    yield dataset, finding


def _heir(incident: Incident, context: ReportContext) -> Incident:
    try:
        return context.heir(incident)
    except NotFoundError:  # retention has pruned it
        return incident


def _seen_from(report: Incident) -> datetime:
    is_dated = report.root.since < report.opened_at
    return report.root.since if is_dated else report.opened_at - _REPORTED_WITHIN


def _at_or_above(report: Incident, context: ReportContext) -> set[Name]:
    table = context.graph.canonical(report.root.dataset)
    return {table, *context.graph.upstream(table)}


def _upstream_alarms(
    report: Incident, incidents: list[Incident], context: ReportContext
) -> list[Incident]:
    since, above = _seen_from(report), _at_or_above(report, context)
    return [
        other
        for other in incidents
        if other.id < report.id
        and other.root.finding.check != REPORTED
        and not other.merged_into
        and (other.resolved_by or (other.resolved_at or since) >= since)
        and not above.isdisjoint(map(context.graph.canonical, other.all_roots))
    ]


def _alarms_before(
    report: Incident, candidates: list[Incident], tracer: Tracer, context: ReportContext
) -> list[Incident]:
    """Those whose bad data came to the table lately and was still there when it was reported.

    Failing that, the last that was repaired meanwhile; or else the last old one that never was.
    """
    table, since = context.graph.canonical(report.root.dataset), _seen_from(report)
    fresh, old, repaired = [], [], []
    for alarm in reversed(candidates[-_MOST_TRACED:]):
        times = tracer.times_tainted(alarm, table) + _times_breached(alarm, table, context)
        times += _times_waiting(alarm, report, context.now)
        standing = [start for start, end in times if start <= report.opened_at <= end]
        if standing and max(standing) >= since - DAY:
            fresh.append(alarm)
        elif standing:
            old.append(alarm)
        elif any(start <= report.opened_at and end >= since for start, end in times):
            repaired.append(alarm)
    return fresh[::-1] or repaired[:1] or old[:1]


def _times_breached(alarm: Incident, table: Name, context: ReportContext) -> list[Window]:
    now = context.now
    own = (entry for entry in alarm.affected if context.graph.canonical(entry.dataset) == table)
    return [Window(entry.since, entry.until or alarm.resolved_at or now) for entry in own]


def _times_waiting(alarm: Incident, report: Incident, now: datetime) -> list[Window]:
    """For a late input. It leaves nothing to find later, so it explains only a fresh report."""
    landed = now if alarm.is_open else alarm.restored_at or alarm.resolved_at or now
    is_fresh = landed >= report.root.since - DAY
    return [Window(alarm.opened_at, landed)] if alarm.root.is_lateness and is_fresh else []
