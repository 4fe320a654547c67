"""Who hears of an incident next, and when, as things stand now."""

from lineage_sentinel.alerting import message, routing
from lineage_sentinel.incidents.pager import ESCALATE
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.notifications import Section, Silence
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import show_time
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.store.view import View


def sections_now(view: View, incident: Incident, silence: Silence | None) -> list[Section]:
    """Those of its page, whose promise of an escalation counts from when that was sent."""
    sections = message.sections(incident, view.catalog)
    promised = next((part.lines for part in sections if part.label == message.ESCALATION), [])
    lines = _after(silence, view, incident) if silence else _on_the_clock(promised, view, incident)
    others = [part for part in sections if part.label != message.ESCALATION]
    return [*others, Section(message.ESCALATION, lines)] if lines else others


def _after(silence: Silence, view: View, incident: Incident) -> list[str]:
    if not incident.is_open or incident.severity is Severity.P3:
        return []
    team = routing.team_for(incident, view.catalog)
    receivers = ", ".join(routing.receivers_for(team, incident.severity, view.catalog.rules))
    who = "on-call" if incident.severity is Severity.P1 else "the team"
    when = show_time(silence.end, view.zone)
    return [f"to {who} ({receivers}) at {when}, when {silence.label} ends, if it is still broken"]


def _on_the_clock(promised: list[str], view: View, incident: Incident) -> list[str]:
    due = view.state.timers.get(Timer(ESCALATE, incident.id))
    rungs = routing.rungs_left(incident, view.catalog.rules)
    if not (promised and rungs and due):
        return promised
    times = (show_time(due + rung.after - rungs[0].after, view.zone) for rung in rungs)
    steps = [f"{rung} at {at}" for rung, at in zip(rungs, times, strict=True)]
    return [*steps, *promised[len(rungs) :]]
