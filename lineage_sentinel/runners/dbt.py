"""Runs dbt 1.9 or later, and reads its results: dbt exits with 0 when it has done nothing."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from lineage_sentinel.config.jobs import Dbt, placeholders_in
from lineage_sentinel.config.sources import VARIABLE, expand
from lineage_sentinel.model.backfills import Task
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import WriteMode
from lineage_sentinel.runners.attempts import AttemptFolder, AttemptState, AttemptStatus
from lineage_sentinel.runners.dbt_results import DbtResults
from lineage_sentinel.runners.runner import STARTS, Runner, filled, secrets_in, shown
from lineage_sentinel.runners.supervisor import Program

_TARGET = "target"
_PARSE_CACHE = "partial_parse.msgpack"
_USUAL_STARTUP = timedelta(seconds=10)
_TEST_NAME = re.compile(r"[\w.-]+")  # anything else could select more


class DbtRunner(Runner):
    @cached_property
    def _dbt(self) -> Dbt:
        assert self._run.dbt is not None
        return self._run.dbt

    def takes_start(self, mode: WriteMode) -> bool:
        return bool(placeholders_in(self._dbt.vars) & STARTS)

    def takes_ranges(self, mode: WriteMode) -> bool:
        return mode is WriteMode.PARTITION and not placeholders_in(self._dbt.vars)

    @property
    def runs_tests(self) -> bool:
        return self._dbt.command == "build"

    @property
    def startup(self) -> timedelta:
        return _USUAL_STARTUP

    def takes_windows(self, *, in_batches: bool) -> bool:
        return in_batches or bool(placeholders_in(self._dbt.vars))

    def also_builds(self, other: Runner | None) -> bool:
        return not isinstance(other, DbtRunner) or other._dbt.project == self._dbt.project

    def can_share(self, task: Task) -> bool:
        is_same_command = self.runs_tests or (task.node or "").startswith("model.")
        is_whole = task.window is None and not self._cleanup_for(task)
        return bool(task.node) and not self._dbt.select and is_same_command and is_whole

    def start_together(self, tasks: Sequence[Task], attempt: str) -> None:
        if len(tasks) == 1:
            self.start(tasks[0], attempt)
            return
        # The flag changes nothing for the others, whose tables are replaced in any case.
        leader = max(tasks, key=lambda task: task.full_refresh)
        self._start(self._arguments(leader, self._selection(tasks)), attempt, len(tasks))

    def start_tests(self, tests: Sequence[str], attempt: str) -> None:
        if odd := [name for name in tests if not _TEST_NAME.fullmatch(name)]:
            raise UsageError(f"dbt could not select the test {odd[0]!r} by its name")
        nowhere = Name("", "")
        whole = Task("", nowhere, nowhere, [], WriteMode.FULL)
        self._start(self._arguments(whole, [f"fqn:{name}" for name in tests], "test"), attempt)

    def look_up(self, task: Task, attempt: str) -> AttemptStatus:
        record = AttemptFolder(self._folder, attempt)
        result = record.result()
        has_failed = result.state is AttemptState.FAILED
        may_be_anothers_failure = has_failed and self.can_share(task)
        if result.state is not AttemptState.SUCCEEDED and not may_be_anothers_failure:
            return result
        try:
            results = DbtResults.of(record.make() / _TARGET)
            if has_failed and not results.has_failed_node:
                return result
            shortfall = results.failure_of(task.node or "", task.views) if has_failed else None
            shortfall = shortfall or self._shortfall(task, results)
        except (OSError, ValueError, KeyError):
            if has_failed:
                return result
            cause = "dbt exited with status 0, but left no results to say what it built"
            return AttemptStatus(AttemptState.UNKNOWN, record.with_output(cause))
        if has_failed and results.was_skipped(task.node or ""):
            return AttemptStatus(AttemptState.FAILED, shortfall or "")  # the output is another's
        if shortfall:
            return AttemptStatus(AttemptState.FAILED, record.with_output(shortfall))
        return AttemptStatus(AttemptState.SUCCEEDED)

    def _refusal(self, task: Task) -> str | None:
        if not (self._dbt.select or task.node):
            return "its events name no dbt model: declare `select`"
        if task.full_refresh:
            return None
        if task.mode.has_windows and task.window is None and placeholders_in(self._dbt.vars):
            return self._window_refusal(task, self._dbt.vars)
        if task.mode is WriteMode.MERGE and task.window and not self.takes_start(task.mode):
            return "dbt cannot be told where to start: declare `vars` that use {start}"
        return self._window_refusal(task, self._vars(task))

    def _describe(self, task: Task) -> str:
        return shown(self._arguments(task))

    def _job(self, task: Task, attempt: str, scratch: Path) -> tuple[Program, list[str]]:
        return self._invocation(self._arguments(task), scratch)

    def _start(self, arguments: list[str], attempt: str, tasks: int = 1) -> None:
        record = AttemptFolder(self._folder, attempt)
        if not record.has_begun:
            program, secrets = self._invocation(arguments, record.make())
            self._launch(record, [program], secrets, tasks)

    def _invocation(self, arguments: list[str], scratch: Path) -> tuple[Program, list[str]]:
        project = self._folder / expand(self._dbt.project, os.environ)
        if not (project / "dbt_project.yml").is_file():
            raise UsageError(f"there is no dbt_project.yml in {self._dbt.project}: set `project`")
        program = self._program("dbt", arguments)
        given = program["arguments"]
        if arguments[-2] == "--vars":  # a value with a quote in it must not break the JSON
            at = len(arguments) - 1
            given[at] = VARIABLE.sub(lambda name: _in_json(os.environ[name[1]]), arguments[at])
        # Runs side by side would overwrite each other's results, which dbt-ol reads as its own.
        given += ["--target-path", str(scratch / _TARGET), "--log-path", str(scratch / "logs")]
        with suppress(OSError):  # without it dbt parses the whole project, which can take minutes
            (scratch / _TARGET).mkdir(exist_ok=True)
            shutil.copy(project / _TARGET / _PARSE_CACHE, scratch / _TARGET)
        # dbt looks for profiles in its working folder, which is not its project's here.
        if (project / "profiles.yml").is_file() and "DBT_PROFILES_DIR" not in os.environ:
            given += ["--profiles-dir", str(project)]
        if os.sep in given[0]:  # dbt-ol runs the first dbt on PATH, not the one beside it
            beside = (self._folder / given[0]).parent
            program["environment"] = {"PATH": os.pathsep.join([str(beside), *os.get_exec_path()])}
        return program, secrets_in(arguments)

    def _arguments(self, task: Task, selection: Sequence[str] = (), command: str = "") -> list[str]:
        dbt, node = self._dbt, task.node or ""
        command = command or ("build" if node.startswith(("seed.", "snapshot.")) else dbt.command)
        arguments = [*self._filled(dbt.executable, task), command, "--project-dir", dbt.project]
        arguments += ["--select", *(selection or self._selection([task]))]
        if dbt.target:
            arguments += ["--target", dbt.target]
        if task.full_refresh:
            arguments.append("--full-refresh")
        elif task.window and task.mode.has_windows:
            # dbt takes no offset, and reads these as UTC.
            start, end = (f"{edge.astimezone(UTC):%Y-%m-%dT%H:%M:%S}" for edge in task.window)
            arguments += ["--event-time-start", start, "--event-time-end", end]
        if variables := self._vars(task):
            text = json.dumps(variables, ensure_ascii=False)
            arguments += ["--vars", filled(text, task.window, self._zone)]
        return arguments

    def _selection(self, tasks: Sequence[Task]) -> list[str]:
        if self._dbt.select:
            return [self._dbt.select]
        nodes = [task.node or "" for task in tasks] + [node for t in tasks for node in t.views]
        return list(map(_selector, dict.fromkeys(nodes)))

    def _vars(self, task: Task) -> dict[str, Any]:
        """A run of the whole table leaves out the vars that would narrow it to a window."""
        is_whole = task.full_refresh or task.window is None
        given = self._dbt.vars.items()
        return {name: value for name, value in given if not (is_whole and placeholders_in(value))}

    def _shortfall(self, task: Task, results: DbtResults) -> str | None:
        built = results.built
        if not built:
            return "dbt built nothing: the selection matches no enabled model"
        if task.node and task.node not in built:
            return f"dbt did not build {task.node}: the selection leaves it out"
        own = [task.node] if task.node else list(built)
        has_batches = any(built[node].get("batch_results") for node in own)
        if task.full_refresh:
            if kept := [node for node in own if results.refuses_refresh(node)]:
                return f"dbt did not refresh {kept[0]}, whose config has `full_refresh: false`"
        elif self._relies_on_batches(task) and not has_batches:
            return (
                "dbt ignored the window, since this is no microbatch model: "
                "declare `vars` that use {start} and {end}, or correct `writes`"
            )
        return None

    def _relies_on_batches(self, task: Task) -> bool:
        return bool(task.window) and task.mode.has_windows and not placeholders_in(self._dbt.vars)


def _selector(node: str) -> str:
    """Just this node. Its bare name would also select every model in a folder of that name."""
    kind, _, rest = node.partition(".")
    package, _, name = rest.partition(".")
    is_named_for_file = kind != "snapshot" and "." not in name  # `orders.v2` is a version
    return f"package:{package},{'file' if is_named_for_file else 'fqn'}:{name}"


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
