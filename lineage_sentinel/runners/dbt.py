"""Runs dbt 1.9 or later, and reads its results: dbt exits with 0 when it has done nothing."""

import json
import os
from datetime import UTC
from functools import cached_property
from pathlib import Path
from typing import Any

from lineage_sentinel.config.jobs import Dbt, placeholders_in
from lineage_sentinel.config.sources import VARIABLE, expand
from lineage_sentinel.model.backfills import Task
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.writes import WriteMode
from lineage_sentinel.runners.attempts import AttemptFolder, AttemptState, AttemptStatus
from lineage_sentinel.runners.runner import STARTS, Runner, filled, secrets_in, shown
from lineage_sentinel.runners.supervisor import Program

_TARGET = "target"
_BUILT = ("model.", "seed.", "snapshot.")


class DbtRunner(Runner):
    @cached_property
    def _dbt(self) -> Dbt:
        assert self._run.dbt is not None
        return self._run.dbt

    def takes_start(self, mode: WriteMode) -> bool:
        return bool(placeholders_in(self._dbt.vars) & STARTS)

    def takes_ranges(self, mode: WriteMode) -> bool:
        return mode is WriteMode.PARTITION and not placeholders_in(self._dbt.vars)

    def look_up(self, task: Task, attempt: str) -> AttemptStatus:
        record = AttemptFolder(self._folder, attempt)
        result = record.result()
        if result.state is not AttemptState.SUCCEEDED:
            return result
        try:
            shortfall = self._shortfall(task, record.make() / _TARGET)
        except (OSError, ValueError, KeyError):
            cause = "dbt exited with status 0, but left no results to say what it built"
            return AttemptStatus(AttemptState.UNKNOWN, record.with_output(cause))
        if shortfall:
            return AttemptStatus(AttemptState.FAILED, record.with_output(shortfall))
        return result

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
        project = self._folder / expand(self._dbt.project, os.environ)
        if not (project / "dbt_project.yml").is_file():
            raise UsageError(f"there is no dbt_project.yml in {self._dbt.project}: set `project`")
        arguments = self._arguments(task)
        program = self._program("dbt", arguments)
        given = program["arguments"]
        if self._vars(task):  # a value with a quote in it must not break the JSON
            at = len(arguments) - 1
            given[at] = VARIABLE.sub(lambda name: _in_json(os.environ[name[1]]), arguments[at])
        # Runs side by side would overwrite each other's results, which dbt-ol reads as its own.
        given += ["--target-path", str(scratch / _TARGET), "--log-path", str(scratch / "logs")]
        # dbt looks for profiles in its working folder, which is not its project's here.
        if (project / "profiles.yml").is_file() and "DBT_PROFILES_DIR" not in os.environ:
            given += ["--profiles-dir", str(project)]
        if os.sep in given[0]:  # dbt-ol runs the first dbt on PATH, not the one beside it
            beside = (self._folder / given[0]).parent
            program["environment"] = {"PATH": os.pathsep.join([str(beside), *os.get_exec_path()])}
        return program, secrets_in(arguments)

    def _arguments(self, task: Task) -> list[str]:
        dbt, node = self._dbt, task.node or ""
        command = "build" if node.startswith(("seed.", "snapshot.")) else dbt.command
        arguments = [*self._filled(dbt.executable, task), command, "--project-dir", dbt.project]
        arguments += ["--select", dbt.select or _selector(node)]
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

    def _vars(self, task: Task) -> dict[str, Any]:
        """A run of the whole table leaves out the vars that would narrow it to a window."""
        is_whole = task.full_refresh or task.window is None
        given = self._dbt.vars.items()
        return {name: value for name, value in given if not (is_whole and placeholders_in(value))}

    def _shortfall(self, task: Task, target: Path) -> str | None:
        results = json.loads((target / "run_results.json").read_bytes())["results"]
        built = {row["unique_id"]: row for row in results if row["unique_id"].startswith(_BUILT)}
        if not built:
            return "dbt built nothing: the selection matches no enabled model"
        if task.node and task.node not in built:
            return f"dbt did not build {task.node}: the selection leaves it out"
        own = [task.node] if task.node else list(built)
        has_batches = any(built[node].get("batch_results") for node in own)
        if task.full_refresh:
            nodes = json.loads((target / "manifest.json").read_bytes())["nodes"]
            if kept := [node for node in own if nodes[node]["config"].get("full_refresh") is False]:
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
