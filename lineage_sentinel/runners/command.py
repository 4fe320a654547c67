"""Runs a list of arguments, with no shell."""

from collections.abc import Sequence
from pathlib import Path

from lineage_sentinel.config.jobs import placeholders_in
from lineage_sentinel.model.backfills import Task
from lineage_sentinel.model.writes import WriteMode
from lineage_sentinel.runners.runner import DAYS, STARTS, Runner, secrets_in, shown_for
from lineage_sentinel.runners.supervisor import Program


class CommandRunner(Runner):
    def takes_start(self, mode: WriteMode) -> bool:
        return bool(placeholders_in(self._run.command) & STARTS)

    def first_refusal(self, tasks: Sequence[Task]) -> str | None:
        """Only a command that takes days can be refused one window and not another."""
        takes_days = placeholders_in([self._template(tasks[0]), self._cleanup_for(tasks[0])]) & DAYS
        return super().first_refusal(tasks if takes_days else tasks[:1])

    def _refusal(self, task: Task) -> str | None:
        template = self._template(task)
        if not template:
            return "it needs a full refresh: declare `full_refresh` beside its `command`"
        if task.window and task.mode.has_windows and not placeholders_in(template):
            return (
                "its command takes no window, so it would not redo an old one: "
                "add {start} and {end}, or declare `writes: full` if it rebuilds everything"
            )
        return self._window_refusal(task, template)

    def _describe(self, task: Task) -> str:
        return shown_for(self._template(task), task.window, self._zone)

    def _job(self, task: Task, attempt: str, scratch: Path) -> tuple[Program, list[str]]:
        arguments = self._filled(self._template(task), task)
        return self._program("the command", arguments), secrets_in(arguments)

    def _template(self, task: Task) -> tuple[str, ...]:
        if task.full_refresh and (self._run.full_refresh or task.mode is not WriteMode.FULL):
            return self._run.full_refresh or ()
        return self._run.command or ()
