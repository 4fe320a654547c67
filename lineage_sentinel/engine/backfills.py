"""Each backfill's lock and tasks. Claims pass through the log, so no two can take one task."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from lineage_sentinel.backfill.scope import named_scope
from lineage_sentinel.checks.wording import describe
from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.engine.run_processor import RunProcessor
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage.backfill_writes import is_a_backfills_own, mark, source_faults
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model import commands
from lineage_sentinel.model.backfills import Backfill, Scope, Task, TaskAttempt, TaskState
from lineage_sentinel.model.commands import FinishTask, Outcome, RefusedError
from lineage_sentinel.model.incidents import Incident, Milestone, incident_number
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, MINUTE
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.words import plural
from lineage_sentinel.model.writes import Write
from lineage_sentinel.quarantine.holds import Quarantine

LAPSE = "backfill lapse"
LOCK_TIME = 2 * MINUTE  # too low lets a second apply in beside a busy one; too high delays a resume
INTERRUPTED = "its apply was interrupted; apply again to go on"
_KEEP = 30 * DAY


@dataclass
class Backfills(UsesSnapshot):
    _incidents: IncidentManager
    _judging: Judging
    _run_processor: RunProcessor

    def __post_init__(self) -> None:
        super().__post_init__()
        self._quarantine = Quarantine(self._snapshot)

    def approve(self, command: commands.ApproveBackfill) -> Outcome:
        """Only records it. The server checks that the plan is still that one, and applies it."""
        state = self._state
        incident = state.incidents.get(incident_number(command.incident) or 0)
        if incident is None or incident.merged_into:
            raise RefusedError(f"{command.incident} has no plan of its own")
        label = incident.label
        backfill = state.backfills.get(label) or Backfill(Scope(incident.id), command.by, state.now)
        if backfill.approval or backfill.holder not in (None, command.replaces):
            return Outcome(True, f"{backfill.by} has started the backfill of {label}", label)
        backfill.approval = replace(command.approval, id=state.next_id("approval"))
        backfill.by, backfill.halt, backfill.ended = command.by, None, None
        state.backfills.save(label, backfill)
        text = f"a plan of {plural(command.approval.runs, 'run')} approved by {command.by}"
        self._incidents.lifecycle.note(incident, Milestone.BACKFILL, text)
        return Outcome(True, f"The backfill of {label} is approved", label)

    def drop_approval(self, command: commands.DropApproval) -> Outcome:
        label, backfill = command.backfill, self._state.backfills.get(command.backfill)
        if backfill and backfill.approval and backfill.approval.id == command.approval:
            backfill.approval, backfill.halt, backfill.ended = None, command.why, self._state.now
            self._state.backfills.save(label, backfill)
            if incident := self._incident(backfill.scope):
                text = f"not started: {command.why}"
                self._incidents.lifecycle.note(incident, Milestone.BACKFILL, text)
        return Outcome(True, "Noted", label)

    def lock(self, command: commands.LockBackfill) -> Outcome:
        """Takes the backfill's lock. A process that names itself in `replaces` is renewing it."""
        scope, label, now = command.scope, command.scope.label, self._state.now
        backfill = self._state.backfills.get(label) or Backfill(scope, command.by, now)
        is_renewal = command.replaces == command.holder
        if is_renewal and backfill.last_holder != command.holder:
            raise RefusedError(f"another process has taken over {label}")
        is_free = backfill.holder in (None, command.holder, command.replaces)
        if not is_free and backfill.heard and command.clock < backfill.heard + LOCK_TIME:
            raise RefusedError(f"{backfill.by} is applying {label} already ({backfill.holder})")
        if not is_renewal:
            self._begin(backfill, command)
        backfill.holder = backfill.last_holder = command.holder
        backfill.heard, backfill.ended = command.clock, None
        self._state.backfills.save(label, backfill)
        self._state.timers.set(Timer(LAPSE, label), now + LOCK_TIME)
        return Outcome(True, f"Applying {label}", label)

    def claim(self, command: commands.ClaimTask) -> Outcome:
        backfill, task = self._state.backfills[command.backfill], command.task
        if backfill.holder != command.holder:
            raise RefusedError(f"another process has taken over {command.backfill}")
        for label, other in self._state.backfills.items():
            for attempt in other.attempts.values():
                is_theirs = attempt.state is TaskState.UNKNOWN and other is not backfill
                may_be_running = is_theirs or attempt.state is TaskState.RUNNING
                if may_be_running and attempt.task.collides(task):
                    why = f"{label} may still be writing the same rows"
                    raise RefusedError(f"{why}; apply {label} first")
        backfill.attempts = {
            key: attempt
            for key, attempt in backfill.attempts.items()
            if attempt.state is TaskState.DONE or not attempt.task.collides(task)
        }
        backfill.attempts[task.key] = TaskAttempt(task, command.attempt, self._state.now)
        self._state.backfills.save(command.backfill, backfill)
        return Outcome(True, TaskState.RUNNING)

    def finish(self, command: FinishTask) -> Outcome:
        backfill = self._state.backfills[command.backfill]
        attempt = backfill.attempts[command.task]
        attempt.ended, attempt.detail = attempt.ended or self._state.now, command.detail
        self._state.backfills.save(command.backfill, backfill)
        if command.succeeded is None:
            attempt.state = TaskState.UNKNOWN
        elif command.succeeded:
            attempt.state, attempt.deferred = TaskState.DONE, not command.judge
            writes = self._land(attempt, command)
            if command.judge:
                _judge(attempt, writes)
            if command.judge and attempt.state is TaskState.DONE:
                self._judge_deferred(backfill, attempt.task, command)
        else:
            # A tool that runs its own tests, as `dbt build` does, fails when they do.
            attempt.state = TaskState.FAILED
            reported = filter(None, map(self._state.writes.get, attempt.writes))
            _judge(attempt, [write for write in reported if write.breaches])
        return Outcome(True, attempt.detail, attempt.state)

    def end(self, command: commands.EndBackfill) -> Outcome:
        if self._state.backfills[command.backfill].holder == command.holder:
            self.unlock(command.backfill, command.halt)
        return Outcome(True, f"{command.backfill} is no longer being applied", command.backfill)

    def unlock(self, label: str, halt: str | None = INTERRUPTED) -> None:
        """Its writes are silenced no longer."""
        backfill, state = self._state.backfills[label], self._state
        own = (breach for breach in state.breaches.values() if is_a_backfills_own(breach, state))
        self._incidents.breaches.reconsider(own)
        backfill.holder, backfill.ended, backfill.halt = None, self._state.now, halt
        self._state.backfills.save(label, backfill)
        self._state.timers.drop(Timer(LAPSE, label))
        if incident := self._incident(backfill.scope):
            self._state.changes.mending.add(incident.id)

    def retire_old(self) -> None:
        for label, backfill in list(self._state.backfills.items()):
            unfinished = TaskState.RUNNING in {task.state for task in backfill.attempts.values()}
            if backfill.ended and backfill.ended < self._state.now - _KEEP and not unfinished:
                self._state.backfills.drop(label)

    def _incident(self, scope: Scope) -> Incident | None:
        return self._state.incidents.get(scope.incident) if scope.incident else None

    def _begin(self, backfill: Backfill, command: commands.LockBackfill) -> None:
        scope, state = command.scope, self._state
        if scope.dataset and scope.window and scope.as_of:
            # Another apply may have begun it since this one was shown its plan.
            scope = named_scope(scope.dataset, scope.window, state, scope.as_of)
        if scope.as_of != backfill.scope.as_of:
            old = backfill.attempts
            backfill.attempts = {key: old[key] for key in old if old[key].state != TaskState.DONE}
        backfill.scope, backfill.by = scope, command.by
        backfill.runs = backfill.runs_done + backfill.approval.runs if backfill.approval else None
        backfill.approval = backfill.halt = None
        if (incident := self._incident(scope)) is None:
            return
        self._incidents.lifecycle.note(incident, Milestone.BACKFILL, f"started by {command.by}")
        for label, other in list(state.backfills.items()):
            merged = self._incident(other.scope)
            if merged and merged.merged_into == incident.id and other.holder is None:
                backfill.attempts = other.attempts | backfill.attempts
                state.backfills.drop(label)
        if scope.restoration is not None:
            self._take_as_corrected(incident, scope.restoration)

    def _land(self, attempt: TaskAttempt, command: FinishTask) -> list[Write]:
        measured, writes = dict(command.measurements), []
        for name in attempt.task.outputs:
            write = self._write_of(name, attempt, command.backfill)
            write.measurements |= {taken.source: taken for taken in measured.get(name, ())}
            # The backfill has measured it already. Only its trusted copy may still be needed.
            needs_copy = self._catalog.contract(name).trusted and write.copy is None
            self._run_processor.land(write, is_new=False, is_new_data=bool(needs_copy))
            writes.append(write)
        return writes

    def _judge_deferred(self, backfill: Backfill, task: Task, command: FinishTask) -> None:
        """A table that passes as a whole vouches for each window that was redone in it."""
        for attempt in backfill.attempts.values():
            if attempt.deferred and attempt.task.job == task.job:
                attempt.deferred = False
                self._land(attempt, command)

    def _write_of(self, dataset: Name, attempt: TaskAttempt, label: str) -> Write:
        """The write that the run's events reported, or else one made up from the task."""
        graph, task = self._graph, attempt.task
        for write in filter(None, map(self._state.writes.get, reversed(attempt.writes))):
            if graph.canonical(write.dataset) == dataset:
                return write
        outputs = self._state.jobs[task.job].outputs
        output = next(output for output in outputs if graph.canonical(output.dataset) == dataset)
        number, ended = self._state.next_id("write"), attempt.ended or self._state.now
        # Tasks of one attempt are finished in the order in which their tool had to run them.
        fellows = self._state.backfills[label].attempts.values()
        before = (o.ended for o in fellows if o.id == attempt.id and o is not attempt and o.ended)
        started = max([attempt.started, *(at for at in before if at <= ended)])
        write = Write(number, output.dataset, ended, started, task.job)
        write.reads, write.mode = output.inputs or output.announced, task.mode
        mark(write, label, attempt)
        return write

    def _take_as_corrected(self, incident: Incident, restoration: datetime) -> None:
        """No run will ever report that a source was put right, so a stated restoration does."""
        for root_fault in source_faults(incident, self._catalog):
            if root_fault.since < restoration and root_fault.write is not None:
                self._judging.imply(root_fault.dataset, self._state.now, None)
                for hold in self._quarantine.on(root_fault.dataset):
                    self._quarantine.lift(hold)
                for breach in self._state.breaches.on(root_fault.dataset):
                    self._incidents.breaches.clear(breach)
                self._incidents.vouched(incident, {root_fault.write})


def _judge(attempt: TaskAttempt, writes: list[Write]) -> None:
    if breaches := [breach for write in writes for breach in write.breaches]:
        attempt.state, attempt.detail = TaskState.REJECTED, describe(breaches[0])
    elif errors := [error for write in writes for error in write.errors]:
        attempt.state, attempt.detail = TaskState.UNCHECKED, describe(errors[0])
