"""Starts and ends silences. Whatever is still broken when one ends is announced then."""

from lineage_sentinel.engine.parts import Parts
from lineage_sentinel.model.commands import AddSilence, EndSilence, Outcome, RefusedError
from lineage_sentinel.model.silences import Silence
from lineage_sentinel.model.time import show_time
from lineage_sentinel.model.tracking import Timer

SILENCE = "silence"


class Silencing:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._state = parts.state
        self._silences = parts.board.lifecycle.silences

    def add(self, command: AddSilence) -> Outcome:
        start = max(command.start or self._state.now, self._state.now)
        if not command.by.strip() or not command.reason.strip():
            raise RefusedError("a silence needs an author and a reason")
        if command.end <= start:
            raise RefusedError("a silence must end in the future, and after it starts")
        number = self._state.next_id("silence")
        silence = Silence(number, command.pattern, start, command.end, command.by, command.reason)
        silence.namespace, silence.downstream = command.namespace, command.downstream
        self._state.silences.save(number, silence)
        self._state.timers.set(Timer(SILENCE, number), command.end)
        count = len(self._silences.covered_by(silence))
        zone = self._parts.catalog.rules.zone
        until = show_time(command.end, zone)
        covered = f"{count} dataset{'s' * (count != 1)}"
        since = f" from {show_time(start, zone)}" if start > self._state.now else ""
        text = f"{silence.label} covers {covered}{since} until {until}"
        text += "" if count else f"; no dataset seen so far matches {command.pattern}"
        return Outcome(True, text, silence.label)

    def end(self, command: EndSilence) -> Outcome:
        wanted = f"SIL-{command.silence.strip().upper().removeprefix('SIL-')}"
        silence = next((one for one in self._state.silences.values() if one.label == wanted), None)
        if silence is None:
            raise RefusedError(f"there is no silence {command.silence}, or it has ended")
        self.lapse(silence.id)
        return Outcome(True, f"{silence.label} has ended", silence.label)

    def lapse(self, number: int) -> None:
        breaches, silence = self._parts.board.breaches, self._state.silences[number]
        for dataset in self._silences.covered_by(silence):
            for breach in breaches.on(dataset):
                breaches.dirty_incidents |= breach.incidents
        self._silences.forget(silence)
        self._state.timers.drop(Timer(SILENCE, number))
