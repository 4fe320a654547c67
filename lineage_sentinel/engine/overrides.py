"""A person's word against a check's: releasing a quarantine, and accepting a new level."""

from lineage_sentinel.checks import learning
from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.engine.parts import Parts
from lineage_sentinel.lineage import reads
from lineage_sentinel.model.baselines import Acceptance
from lineage_sentinel.model.commands import (
    AcceptBaseline,
    Outcome,
    RefusedError,
    Release,
    TurnedAway,
)
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.writes import Write
from lineage_sentinel.quarantine.holds import errors_of


def _need_reason(reason: str) -> None:
    if not reason.strip():
        raise RefusedError("give a reason: it is recorded with the change")


class Overrides:
    def __init__(self, parts: Parts, judging: Judging) -> None:
        self._parts = parts
        self._state = parts.state
        self._judging = judging

    def release(self, command: Release) -> Outcome:
        _need_reason(command.reason)
        dataset, window = self._parts.graph.canonical(command.dataset), command.window
        holds = [
            hold
            for hold in self._parts.quarantine.on(dataset)
            if window is None or not hold.windows or any(map(window.overlaps, hold.windows))
        ]
        writes = list(filter(None, (self._state.writes.get(hold.write) for hold in holds)))
        writes += (one for one in self._unchecked(dataset, window) if one not in writes)
        if not writes:
            raise RefusedError(f"no such write of {dataset} is in quarantine")
        self._note(dataset, writes, "released", f"by {command.by}: {command.reason}")
        for write in writes:
            write.released_by = command.by
            self._judging.judge(write)
        count = f"{len(writes)} writes" if len(writes) > 1 else "the write"
        return Outcome(True, f"Released {count} of {dataset}", dataset.name)

    def accept(self, command: AcceptBaseline) -> Outcome:
        """The last write is the new level. Held writes that meet it are released."""
        _need_reason(command.reason)
        parts = self._parts
        dataset = parts.graph.canonical(command.dataset)
        measured = [write for write in parts.write_history.recent(dataset) if write.measurements]
        acceptance = Acceptance(self._state.now, command.by, command.reason, command.checks)
        changed = measured and learning.accept(dataset, measured[-1], parts.catalog, acceptance)
        if not changed:
            raise RefusedError(
                f"the last write of {dataset} is off by no check that has a baseline, so there is "
                "no new level to accept"
            )
        held = (self._state.writes.get(hold.write) for hold in parts.quarantine.on(dataset))
        writes = list({one.id: one for one in (*filter(None, held), measured[-1])}.values())
        self._note(dataset, writes, "accepted", f"by {command.by}: {command.reason}")
        for write in writes:
            was_bad = bool(write.breaches)
            self._judging.judge(write)
            if was_bad and not write.breaches:
                write.released_by = command.by  # it was never wrong, so it taints nothing
        measured[-1].learned = True
        return Outcome(
            True, f"Accepted a new level of {', '.join(changed)} for {dataset}", dataset.name
        )

    def turned_away(self, command: TurnedAway) -> Outcome:
        quarantine, breaches = self._parts.quarantine, self._parts.board.breaches
        dataset = self._parts.graph.canonical(command.dataset)
        for hold in quarantine.on(dataset):
            if hold.write in command.writes:
                hold.holds_back = True
                quarantine.save(hold)
        for breach in breaches.on(dataset):
            breaches.dirty_incidents |= breach.incidents
        return Outcome(True, "Noted", dataset.name)

    def _unchecked(self, dataset: Name, window: Window | None) -> list[Write]:
        """A write whose checks erred closes the gate too, though it is not held."""
        write_history = self._parts.write_history
        writes = (
            write_history.since(dataset, window.start)
            if window
            else write_history.recent(dataset)[-1:]
        )
        return list(
            filter(errors_of, reads.visible(writes, self._state.now, window, self._parts.catalog))
        )

    def _note(self, dataset: Name, writes: list[Write], what: str, text: str) -> None:
        """Its incidents keep the reason, and look again at what is left to repair."""
        ours = {write.id for write in writes}
        below = {n for breach in self._parts.board.breaches.on(dataset) for n in breach.incidents}
        for incident in self._state.incidents.live.values():
            if incident.id in below or not ours.isdisjoint(incident.bad_writes):
                incident.note(self._state.now, what, f"{dataset}, {text}")
                self._state.incidents.save(incident)
                self._parts.board.vouched(incident, ours)
