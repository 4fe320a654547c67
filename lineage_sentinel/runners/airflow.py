"""Clears just the planned task instances in Airflow, and reads their real states.

Airflow's own backfills will not do: they rerun whole DAGs, and count as complete when runs fail.
"""

import json
import os
import sys
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

from pydantic import SecretStr

from lineage_sentinel.config.jobs import Airflow
from lineage_sentinel.config.sources import expand
from lineage_sentinel.model.backfills import Task
from lineage_sentinel.model.errors import NotFoundError, UnavailableError, UsageError
from lineage_sentinel.model.time import show_duration
from lineage_sentinel.runners.airflow_api import Access, AirflowApi, Document, run_path
from lineage_sentinel.runners.attempts import AttemptFolder, AttemptState, AttemptStatus, age_of
from lineage_sentinel.runners.runner import CLEANUP, Runner
from lineage_sentinel.runners.supervisor import Program

OUTAGE_GRACE = timedelta(minutes=5)
_ENDED = frozenset({"success", "failed", "upstream_failed", "skipped"})
_NOTE = "Run again by Lineage Sentinel, attempt "
_LONGEST_NOTE = 1000
_CLEAR = "/clearTaskInstances"


class AirflowRunner(Runner):
    _session: AirflowApi | None = None

    @cached_property
    def _airflow(self) -> Airflow:
        assert self._run.airflow is not None
        return self._run.airflow

    def approval(self, task: Task) -> str | None:
        dag, task_id = self._target(task)
        is_whole = dag and not (task_id and task.nominals)
        return f"it runs every task of the DAG {dag} again" if is_whole else None

    def look_up(self, task: Task, attempt: str) -> AttemptStatus:
        record = AttemptFolder(self._folder, attempt)
        request = record.result()  # how the clean-up and our requests went, not the job
        is_before_airflow = request.state in (AttemptState.RUNNING, AttemptState.NOT_STARTED)
        if is_before_airflow or request.detail.startswith(CLEANUP):
            return request
        try:
            result = self._real_state(task, attempt, request)
        except (UsageError, UnavailableError) as error:
            # Airflow's scheduler goes on while its API restarts.
            if isinstance(error, UnavailableError) and record.unanswered_for() < OUTAGE_GRACE:
                return AttemptStatus(AttemptState.RUNNING, str(error))
            return AttemptStatus(AttemptState.UNKNOWN, str(error))
        record.mark_answered()
        timeout = self._run.timeout
        if result.state is AttemptState.RUNNING and timeout and age_of(attempt) > timeout:
            late = f"not done after {show_duration(timeout)}, and Airflow may yet do it"
            return AttemptStatus(AttemptState.UNKNOWN, f"{late}: {result.detail}")
        return result

    def _refusal(self, task: Task) -> str | None:
        if self._target(task)[0] is None:
            return "its events name no Airflow task: declare `dag` and `task`"
        if task.full_refresh:
            return (
                "it needs a full refresh, which Airflow cannot be asked for: "
                "declare `dbt`, or a `command` with `full_refresh`"
            )
        if task.mode.has_windows and not task.nominals:
            return (
                "its runs had no logical date, so Airflow cannot redo an old window: "
                "declare a `command` that takes {start} and {end}"
            )
        return None

    def _describe(self, task: Task) -> str:
        dag, task_id = self._target(task)
        if not task.nominals:
            return f"Airflow: start a run of {dag}"
        dates = ", ".join(nominal.astimezone(UTC).isoformat() for nominal in task.nominals)
        return (
            f"Airflow: clear {f'task {task_id}' if task_id else 'every task'} of {dag} for {dates}"
        )

    def _job(self, task: Task, attempt: str, scratch: Path) -> tuple[Program, list[str]]:
        api = self._api(task)
        dag = api.call("GET", "")
        if dag["is_paused"]:
            raise UsageError(
                f"the DAG {dag['dag_id']} is paused, so nothing would run: unpause it in Airflow"
            )
        if dag.get("is_stale") or dag.get("is_active") is False:
            raise UsageError(f"Airflow no longer finds the file of the DAG {dag['dag_id']}")
        posts = [
            (_CLEAR, self._clearing(task, run, attempt))
            if nominal and (run := api.run_for(nominal))
            else ("/dagRuns", _new_run(task, dag, nominal, attempt))
            for nominal in _dates(task)
        ]
        creates = any(path != _CLEAR for path, _ in posts) and self.approval(task) is None
        if creates and not self._airflow.create_runs:
            raise UsageError(
                f"Airflow has no run of {dag['dag_id']} for that date, and a new one would run "
                "every task of the DAG: allow that with `create_runs: true`"
            )
        arguments = [sys.executable, "-P", "-m", AirflowApi.__module__]
        given = json.dumps([api.access, posts])
        return Program(label="the request to Airflow", arguments=arguments, input=given), []

    def _clearing(self, task: Task, run: Document, attempt: str) -> Document:
        api, task_id, run_id = self._api(task), self._target(task)[1], run["dag_run_id"]
        instances = api.instances(run, task_id)
        if not instances:
            raise UsageError(f"the Airflow run {run_id} has no task {task_id}")
        if busy := [instance for instance in instances if instance["state"] not in _ENDED]:
            raise UsageError(f"Airflow has not finished with it: {_listed(busy)}")
        noted = [run] if api.is_airflow_2 else instances
        notes = "\n".join(dict.fromkeys(item.get("note") or "" for item in noted))
        kept = [line for line in notes.splitlines() if not line.startswith(_NOTE)]
        body = {
            "dag_run_id": run_id,
            **({"task_ids": [task_id]} if task_id else {}),
            "only_failed": False,
            "reset_dag_runs": True,
            "run_on_latest_version": True,  # the old code may be what was wrong
            "prevent_running_task": True,
            "note": "\n".join([_NOTE + attempt, *kept])[:_LONGEST_NOTE],
        }
        api.call("POST", _CLEAR, body | {"dry_run": True})  # to be refused before any clean-up
        return body | {"dry_run": False}

    def _real_state(self, task: Task, attempt: str, request: AttemptStatus) -> AttemptStatus:
        api, task_id, dates = self._api(task), self._target(task)[1], _dates(task)
        was_asked = request.state is AttemptState.SUCCEEDED
        ours: list[tuple[Document, list[Document]]] = []
        for nominal in dates:
            if run := api.run_for(nominal) if nominal else _undated_run(api, attempt):
                instances = api.instances(run, task_id)
                notes = (str(item.get("note")) for item in (run, *instances))
                if was_asked or any(_NOTE + attempt in note for note in notes):
                    ours.append((run, instances))
        every = [instance for _, instances in ours for instance in instances]
        if waiting := [instance for instance in every if instance["state"] not in _ENDED]:
            for run, instances in ours:
                _requeue_if_stranded(api, run, instances)
            paused = "; its DAG is paused" if api.call("GET", "")["is_paused"] else ""
            return AttemptStatus(AttemptState.RUNNING, _listed(waiting) + paused)
        if len(ours) < len(dates) or not all(instances for _, instances in ours):
            gone = "Airflow has no record of the task in that run"
            return AttemptStatus(AttemptState.UNKNOWN, gone) if was_asked else request
        # A branch of a DAG may be skipped, but a task that was asked for must run.
        good = ("success",) if task_id else ("success", "skipped")
        if bad := [instance for instance in every if instance["state"] not in good]:
            return AttemptStatus(AttemptState.FAILED, f"{_listed(bad)}\nIts log is in Airflow")
        return AttemptStatus(AttemptState.SUCCEEDED)

    def _target(self, task: Task) -> tuple[str | None, str | None]:
        """The DAG and its task. No task means all of them."""
        dag, task_id = task.airflow or (None, None)
        if self._airflow.dag not in (None, dag):
            dag, task_id = self._airflow.dag, None
        return dag, self._airflow.task or task_id

    def _api(self, task: Task) -> AirflowApi:
        given = self._airflow
        access = Access(
            url=_value(given.url),
            dag=self._target(task)[0] or "",
            username=_value(given.username),
            password=_value(given.password),
            token=_value(given.token),
            token_command=[_value(argument) for argument in given.token_command or ()],
            token_cookie=_value(given.token_cookie),
            folder=str(self._folder),
        )
        if self._session is None or self._session.access != access:
            self._session = AirflowApi(access)
        return self._session


def _value(setting: str | SecretStr | None) -> str:
    text = setting.get_secret_value() if isinstance(setting, SecretStr) else setting
    return expand(text or "", os.environ).strip()


def _dates(task: Task) -> list[datetime | None]:
    return [*sorted(set(task.nominals))] or [None]


def _new_run(task: Task, dag: Document, nominal: datetime | None, attempt: str) -> Document:
    body = {
        "dag_run_id": _run_id(attempt, nominal),
        "logical_date": nominal and nominal.isoformat(),
        "note": _NOTE + attempt,
    }
    if nominal:
        # Left to itself, Airflow gives a manual run the interval before its logical date.
        edges = [dag.get(f"next_dagrun_data_interval_{edge}") for edge in ("start", "end")]
        start, end = (datetime.fromisoformat(edge) if edge else nominal for edge in edges)
        width = end - start
        # A DAG that has passed its end date has no next interval to go by.
        if (width or not any(edges)) and task.window and task.nominals == [task.window.start]:
            width = task.window.width  # months differ in length, and so do some days
        body["data_interval_start"] = nominal.isoformat()
        body["data_interval_end"] = (nominal + width).isoformat()
    return body


def _run_id(attempt: str, nominal: datetime | None = None) -> str:
    stem = f"sentinel__{attempt.partition('@')[0]}"
    return f"{stem}__{nominal.astimezone(UTC).isoformat()}" if nominal else stem


def _undated_run(api: AirflowApi, attempt: str) -> Document | None:
    try:
        return api.call("GET", run_path({"dag_run_id": _run_id(attempt)}))
    except NotFoundError:
        return None


def _requeue_if_stranded(api: AirflowApi, run: Document, instances: list[Document]) -> None:
    """A task that is cleared just as the scheduler closes its run would otherwise wait for ever."""
    if run["state"] in _ENDED and any(instance["state"] is None for instance in instances):
        api.call("PATCH", run_path(run), {"state": "queued"})


def _listed(instances: list[Document]) -> str:
    shown = [
        f"{instance['task_id']} in {instance['dag_run_id']} is {instance['state'] or 'waiting'}"
        for instance in instances[:3]
    ]
    return ", ".join(shown) + (f", and {len(instances) - 3} more" if len(instances) > 3 else "")
