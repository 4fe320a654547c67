"""Each `backfill apply` as a run, and each of its tasks as a child of that run."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from lineage_sentinel.backfill.plan import plan_for
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.backfills import Backfill, TaskAttempt, TaskState
from lineage_sentinel.model.catalogue import Rewritten, RunKey, RunReport
from lineage_sentinel.model.events import EventType
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.record import Record

_DOCUMENT = "catalogue runs of {}"  # a stored key, never shown
_FAILURES = {
    TaskState.FAILED: "the job failed",
    TaskState.REJECTED: "it ran, and its output failed a check",
    TaskState.UNCHECKED: "it ran, and its output could not be checked",
}


class _Begun(Record):
    """The runs of one backfill whose START is out. Stored, since another process may end them."""

    holder: str | None = None
    apply: RunReport | None = None
    tasks: dict[str, tuple[str, RunReport]] = {}  # by their keys, each with its attempt's id
    has_failed: bool = False


class BackfillReports(UsesSnapshot):
    def reports(self) -> list[RunReport]:
        state, reports = self._state, list[RunReport]()
        for label in sorted(state.backfills.changed):
            key, backfill = _DOCUMENT.format(label), state.backfills.get(label)
            begun = msgspec.convert(state.documents.get(key, {}), _Begun)
            news = list(self._ends(begun, backfill))
            if backfill and backfill.holder and not state.head.shadow:
                news += self._starts(begun, backfill)
            if not (begun.apply or begun.tasks):
                state.documents.drop(key)
            elif news:
                state.documents.save(key, msgspec.json.decode(msgspec.json.encode(begun)))
            reports += news
        return reports

    def _starts(self, begun: _Begun, backfill: Backfill) -> Iterator[RunReport]:
        now, label, project = self._state.now, backfill.scope.label, self._catalog.rules.name
        if begun.apply is None:
            run = RunKey(Name(project, "backfill"), now, f"{label} {self._state.head.position}")
            begun.holder, begun.has_failed = backfill.holder, False
            begun.apply = RunReport(run, now, window=backfill.scope.window)
            yield begun.apply
        for key, attempt in backfill.attempts.items():
            if attempt.state is TaskState.RUNNING and key not in begun.tasks:
                job = Name(project, f"backfill.{attempt.task.name.name}")
                run = RunKey(job, attempt.started, f"{label} {attempt.id} {key}")
                report = RunReport(run, attempt.started, parent=begun.apply.run)
                self._add_datasets(report, attempt)
                begun.tasks[key] = attempt.id, report
                yield report

    def _add_datasets(self, report: RunReport, attempt: TaskAttempt) -> None:
        """As the job's own events spell them, since that is how the catalogue knows them."""
        task, graph = attempt.task, self._graph
        job = self._state.jobs.get(task.job)
        written = (
            [o for o in job.outputs if graph.canonical(o.dataset) in task.outputs] if job else []
        )
        read = (name for output in written for name in output.inputs or output.announced)
        report.window, report.inputs = task.window, list(dict.fromkeys(read))
        for name in [output.dataset for output in written] or task.outputs:
            # Marquez would take an output with no schema to have lost its columns.
            report.outputs.append(Rewritten(name, graph.facts(graph.canonical(name)).schema))

    def _ends(self, begun: _Begun, backfill: Backfill | None) -> Iterator[RunReport]:
        for key, (attempt_id, start) in list(begun.tasks.items()):
            attempt = backfill.attempts.get(key) if backfill else None
            state = attempt.state if attempt and attempt.id == attempt_id else TaskState.UNKNOWN
            if state is not TaskState.RUNNING:
                del begun.tasks[key]
                begun.has_failed |= state in _FAILURES
                yield self._ended(start, _FAILURES.get(state), is_done=state is TaskState.DONE)
        if begun.apply and (backfill is None or backfill.holder != begun.holder):
            start, begun.apply = begun.apply, None
            failure = "one of its runs failed" if begun.has_failed else None
            is_done = not failure and backfill is not None and self._is_done(backfill)
            yield self._ended(start, failure, is_done=is_done)

    def _is_done(self, backfill: Backfill) -> bool:
        """One that stopped between two tasks has only good attempts too, so the plan decides."""
        if any(attempt.state is not TaskState.DONE for attempt in backfill.attempts.values()):
            return False
        return not plan_for(backfill.scope, self._history, lambda _: True).steps

    def _ended(self, start: RunReport, failure: str | None, *, is_done: bool) -> RunReport:
        end = EventType.FAIL if failure else EventType.COMPLETE if is_done else EventType.ABORT
        return replace(start, at=self._state.now, states=(end,), failure=failure)
