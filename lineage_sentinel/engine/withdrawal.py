"""Takes back a write that turns out not to have happened, with all that it had put right."""

from dataclasses import dataclass

from msgspec.structs import replace

from lineage_sentinel.checks.freshness import calendar_of
from lineage_sentinel.engine.arrivals import Arrivals
from lineage_sentinel.engine.deadlines import Deadlines
from lineage_sentinel.engine.failures import Failures
from lineage_sentinel.incidents import relapse
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.lineage.updater import LineageUpdater
from lineage_sentinel.model.facts import Run, Standing
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.quarantine.holds import Quarantine


@dataclass
class Withdrawal(UsesSnapshot):
    _updater: LineageUpdater
    _incidents: IncidentManager
    _deadlines: Deadlines
    _failures: Failures

    def __post_init__(self) -> None:
        super().__post_init__()
        self._quarantine = Quarantine(self._snapshot)

    def prepare(self, write: Write, run: Run) -> None:
        """Before the write lands."""
        dataset = self._history.dataset_of(write)
        breaches, holds = self._state.breaches.on(dataset), self._quarantine.near(write)
        if breaches or holds:
            run.stood[write.id] = Standing(list(map(_copy, breaches)), list(map(replace, holds)))

    def withdraw(self, write: Write, run: Run) -> None:
        self._history.withdraw(write)
        Arrivals(self._snapshot).withdrawn(write)
        self._updater.forget_writes(write.dataset)
        dataset = self._history.dataset_of(write)
        others = self._history.since(dataset)
        for other in others:
            if other.job is not None and other.dataset == write.dataset:
                self._updater.write(other, self._catalog.window(other))
        if stood := run.stood.pop(write.id, None):
            self._restore(dataset, stood, [other for other in others if other.at >= write.at])
        for name in (dataset, *reads.readers_through_views(dataset, self._graph)):
            if name == dataset or self._graph.facts(name).is_view:
                self._judge_deadline(name, write)
        relapse.doubt_all_clears(write, self._snapshot, self._incidents)

    def _restore(self, dataset: Name, stood: Standing, later: list[Write]) -> None:
        gone = [breach for breach in stood.breaches if breach.key not in self._state.breaches]
        revived = [breach for breach in gone if not self._is_released(breach.write)]
        for breach in revived:
            self._incidents.breaches.open(breach)
        for hold in stood.holds:
            if not self._is_released(hold.write):
                kept = [h for h in self._state.holds.get(hold.dataset, ()) if h.write != hold.write]
                holds = sorted((*kept, replace(hold)), key=lambda other: other.write)
                self._state.holds.save(hold.dataset, holds)
        # Those that came after it have their say again, and may yet be withdrawn themselves.
        for write in later:
            if run := write.job and self._runs.of_job(write.job, write.run_id):
                self.prepare(write, run)
                self._state.runs.save(run)
            self._incidents.judged(write, write.findings)
            self._quarantine.judged(write)
            if write.job is not None:
                self._failures.landed(write)
                self._deadlines.landed(dataset)
        for breach in revived:
            if self._state.breaches.get(breach.key) is breach:
                relapse.break_again(breach, self._snapshot, self._incidents)

    def _is_released(self, number: int | None) -> bool:
        write = self._state.writes.get(number) if number else None
        return write is not None and write.released_by is not None

    def _judge_deadline(self, dataset: Name, write: Write) -> None:
        """One that the write seemed to meet may have passed since."""
        calendar, fresh_at = (
            calendar_of(dataset, self._catalog),
            reads.fresh_at(dataset, self._graph),
        )
        met = calendar and calendar.next_deadline(write.at, fresh_at)
        if met and met.due <= self._state.now:
            self._deadlines.passed(dataset)
        else:
            self._deadlines.watch(dataset)


def _copy(breach: Breach) -> Breach:
    """Of its parts, only the causes are ever changed in place."""
    return replace(breach, watching=[], causes=list(map(replace, breach.causes)))
