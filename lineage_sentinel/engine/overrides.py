"""A person's word against a check's: releasing a quarantine, and accepting a new level."""

from dataclasses import dataclass

from msgspec.structs import replace

from lineage_sentinel.checks import learning
from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.shares import share_of
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model import commands
from lineage_sentinel.model.commands import Outcome, RefusedError
from lineage_sentinel.model.findings import MONITOR
from lineage_sentinel.model.incidents import Milestone
from lineage_sentinel.model.measurements import Acceptance
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.words import plural
from lineage_sentinel.model.writes import Write
from lineage_sentinel.quarantine.holds import Quarantine


@dataclass
class Overrides(UsesSnapshot):
    _incidents: IncidentManager
    _judging: Judging

    def __post_init__(self) -> None:
        super().__post_init__()
        self._quarantine = Quarantine(self._snapshot)

    def release(self, command: commands.Release) -> Outcome:
        _need_reason(command.reason)
        dataset, window = self._catalog.graph.canonical(command.dataset), command.window
        writes = self._held_writes(dataset, window)
        writes += (write for write in self._unchecked(dataset, window) if write not in writes)
        if command.writes:
            chosen = set(command.writes)
            writes = [write for write in writes if write.id in chosen]
        if not writes:
            raise RefusedError(f"no such write of {dataset} is in quarantine")
        self._vouch(dataset, writes, Milestone.RELEASED, f"by {command.by}: {command.reason}")
        for write in writes:
            write.released_by = command.by
            self._judging.judge(write)
        count = f"{len(writes)} writes" if len(writes) > 1 else "the write"
        return Outcome(True, f"Released {count} of {dataset}", dataset.name)

    def accept(self, command: commands.AcceptBaseline) -> Outcome:
        """The last write of each share is its new level. Held writes that meet it are released."""
        _need_reason(command.reason)
        dataset = self._catalog.graph.canonical(command.dataset)
        below = self._monitors_alerted_by(dataset)
        checks = self._accept(dataset, command)
        if not checks:
            why = f"the last write of {dataset} is within its baselines"
            raise RefusedError(f"{why}, so there is no new level to accept")
        text = f"Accepted a new level of {', '.join(checks)} for {dataset}"
        if not any(breach.write for breach in self._state.breaches.on(dataset)):
            each = (replace(command, checks=sorted(below[name])) for name in below)
            followed = sum(bool(self._accept(*pair)) for pair in zip(below, each, strict=True))
            text += (
                f", and for the monitors of {plural(followed, 'table')} below" if followed else ""
            )
        return Outcome(True, text, dataset.name)

    def _monitors_alerted_by(self, root: Name) -> dict[Name, set[str]]:
        """The checks that a monitor brought, and that breach for no reason but this root."""
        checks: dict[Name, set[str]] = {}
        for breach in sorted(self._state.breaches.values(), key=lambda breach: breach.key):
            check, contract = breach.finding.check, self._catalog.contract(breach.dataset)
            is_below = {cause.dataset for cause in breach.causes} == {root} != {breach.dataset}
            is_brought = check == MONITOR or (
                check in ("volume", "schema") and contract.monitors(check)
            )
            if is_below and is_brought:
                checks.setdefault(breach.dataset, set()).add(check)
        return checks

    def _accept(self, dataset: Name, command: commands.AcceptBaseline) -> list[str]:
        """Returns the checks that have a new level."""
        measured = (write for write in self._history.recent(dataset) if write.measurements)
        last = {share_of(write, self._catalog): write for write in measured}.values()
        acceptance = Acceptance(self._state.now, command.by, command.reason, command.checks)
        checks: dict[str, None] = {}
        writes = {write.id: write for write in self._held_writes(dataset, None)}
        levels = []
        for write in last:
            if changed := learning.accept(dataset, write, self._catalog, acceptance):
                checks |= dict.fromkeys(changed)
                levels.append(writes.setdefault(write.id, write))
        if not checks:
            return []
        text = f"by {command.by}: {command.reason}"
        self._vouch(dataset, list(writes.values()), Milestone.ACCEPTED, text)
        for write in writes.values():
            was_bad = bool(write.breaches)
            self._judging.judge(write)
            if was_bad and not write.breaches:
                write.released_by = command.by  # it was never wrong, so it taints nothing
        for write in levels:
            write.learned = True
        return list(checks)

    def turned_away(self, command: commands.TurnedAway) -> Outcome:
        """From now on the quarantine makes a reader late, which can raise its severity."""
        dataset = self._catalog.graph.canonical(command.dataset)
        self._quarantine.note_turned_away(dataset, command.writes)
        self._incidents.breaches.reconsider(self._state.breaches.on(dataset))
        return Outcome(True, "Noted", dataset.name)

    def _held_writes(self, dataset: Name, window: Window | None) -> list[Write]:
        holds = (hold for hold in self._quarantine.on(dataset) if hold.touches(window))
        return [write for hold in holds if (write := self._state.writes.get(hold.write))]

    def _unchecked(self, dataset: Name, window: Window | None) -> list[Write]:
        """A write whose checks erred closes the gate too, though it is not held."""
        history = self._history
        writes = history.since(dataset, window.start) if window else history.recent(dataset)[-1:]
        seen = reads.visible(writes, self._state.now, window, self._catalog)
        return [write for write in seen if write.errors]

    def _vouch(self, dataset: Name, writes: list[Write], what: Milestone, text: str) -> None:
        """Its incidents keep the reason, and look again at what is left to backfill."""
        ours = {write.id for write in writes}
        above = {n for breach in self._state.breaches.on(dataset) for n in breach.incidents}
        for incident in self._state.incidents.live.values():
            if incident.id in above or not ours.isdisjoint(incident.bad_writes):
                self._incidents.lifecycle.note(incident, what, f"{dataset}, {text}")
                self._incidents.overruled(incident)
                if dataset in incident.roots:
                    self._incidents.breaches.revive_below(incident)


def _need_reason(reason: str) -> None:
    if not reason.strip():
        raise RefusedError("give a reason: it is recorded with the change")
