"""Beginning and ending silences, and what each does to the incidents that it covers."""

from dataclasses import dataclass

from lineage_sentinel.alerting.routing import team_for
from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.incidents.commands import IncidentCommands
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model import commands
from lineage_sentinel.model.commands import Outcome, RefusedError
from lineage_sentinel.model.incidents import Incident, Milestone
from lineage_sentinel.model.notifications import Silence, SilencedFault
from lineage_sentinel.model.time import show_time
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.words import plural

SILENCE = "silence"


@dataclass
class Silencing(UsesSnapshot):
    _incidents: IncidentManager
    _on_call: IncidentCommands
    _silences: Silences

    def add(self, command: commands.AddSilence) -> Outcome:
        now, zone = self._state.now, self._catalog.rules.zone
        start = max(command.start or now, now)
        if not command.by.strip() or not command.reason.strip():
            raise RefusedError("a silence needs an author and a reason")
        if command.end <= start:
            raise RefusedError("a silence must end in the future, and after it starts")
        meant = self._on_call.heir_of(command.incident) if command.incident else None
        number = self._state.next_id("silence")
        silence = Silence(number, command.pattern, start, command.end, command.by, command.reason)
        silence.namespace, silence.downstream = command.namespace, command.downstream
        silence.teams, silence.fault = command.teams, self._fault_of(meant) if meant else None
        self._state.silences.save(number, silence)
        self._state.timers.set(Timer(SILENCE, number), command.end)
        period = f"from {show_time(start, zone)} " if start > now else ""
        period += f"until {show_time(command.end, zone)}"
        said = f"by {command.by} {period} ({silence.label}): {command.reason}"
        for incident in self._silences.incidents_under(silence):
            self._incidents.lifecycle.note(incident, Milestone.SILENCED, said)
        if meant is None:
            return Outcome(True, self._coverage(silence, period), silence.label)
        self._incidents.pager.quieten(meant, f"Silenced {said}")
        return Outcome(True, f"{silence.label} silences {meant.label} {period}", silence.label)

    def end(self, command: commands.EndSilence) -> Outcome:
        silence = self._silences.called(command.silence)
        if silence is None:
            raise RefusedError(f"there is no silence {command.silence}, or it has ended")
        self._lift(silence, f"{command.by} ended {silence.label}")
        return Outcome(True, f"{silence.label} has ended", silence.label)

    def ran_out(self, number: int) -> None:
        silence = self._state.silences[number]
        self._lift(silence, f"{silence.label} has run out")

    def _lift(self, silence: Silence, why: str) -> None:
        """Whatever is still broken is announced now, even if it was before the silence."""
        self._silences.follow_owner(silence)
        begun, breaches = self._silences.begun(), self._state.breaches
        covered = self._silences.incidents_under(silence) if silence in begun else []
        for dataset in self._silences.covered_by(silence):
            self._incidents.breaches.reconsider(breaches.on(dataset))
        self._silences.forget(silence)
        self._state.timers.drop(Timer(SILENCE, silence.id))
        for incident in covered:
            self._incidents.lifecycle.note(incident, Milestone.UNSILENCED, why)
            self._incidents.lifecycle.changed(incident)
            self._incidents.pager.remind(incident, begun, min(silence.end, self._state.now), why)

    def _fault_of(self, incident: Incident) -> SilencedFault:
        keys = sorted({incident.root.finding.key, *incident.faults})
        team = team_for(incident, self._catalog)
        return SilencedFault(incident.id, keys, incident.severity, team)

    def _coverage(self, silence: Silence, period: str) -> str:
        covered = self._silences.covered_by(silence)
        whose = f" of {', '.join(silence.teams)}" if silence.teams else ""
        text = f"{silence.label} covers {plural(len(covered), 'dataset')}{whose} {period}"
        return text if covered else f"{text}; no dataset seen so far matches {silence.pattern}"
