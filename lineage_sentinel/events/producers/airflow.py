"""Airflow, through its OpenLineage provider."""

import re

from lineage_sentinel.events import limits
from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.names import job_name, owners
from lineage_sentinel.events.producers.base import Producer
from lineage_sentinel.events.values import at, count, facet, label, mapping, word
from lineage_sentinel.model.events import EventType, Role
from lineage_sentinel.model.names import Name

# A backfill puts it in a URL, where `~` would mean every DAG and `..` another route.
_ID = re.compile(r"(?!\.+$)[\w.-]+")


def _refine(draft: EventDraft) -> None:
    event = draft.event
    if event.owner == "airflow":  # the default, which names nobody
        named = (name for name in owners(facet(draft.job, "ownership")) if name != "airflow")
        event.owner = next(named, None)
    if draft.job_type == "dag" or (not draft.job_type and "airflowDagRun" in draft.run):
        event.role = Role.WORKFLOW
        # A task's FAIL does not say whether it will be retried. Its DAG's FAIL is final.
        event.last_try = event.type is EventType.FAIL
        event.skipped = _skipped_tasks(draft)
        return
    details = facet(draft.run, "airflow")
    event.copy = count(at(details, "taskInstance", "map_index"))  # -1 if it is not mapped
    dag, task = label(at(details, "dag", "dag_id")), label(at(details, "task", "task_id"))
    if not (dag and task):
        dag, _, task = str(event.job).partition(".")
    if _ID.fullmatch(dag) and _ID.fullmatch(task):
        event.task = (dag, task)


def _skipped_tasks(draft: EventDraft) -> tuple[Name, ...]:
    """A task that skips itself sends COMPLETE, with its usual outputs. Only its DAG tells."""
    dag, states = draft.event.job, mapping(facet(draft.run, "airflowState").get("tasksState"))
    tasks = [task for task, state in states.items() if word(state) == "skipped"]
    limits.check_count(len(tasks), limits.MOST_DATASETS, "skipped tasks")
    names = (job_name(dag.namespace, f"{dag.name}.{task}") for task in tasks) if dag else ()
    return tuple(sorted(filter(None, names)))


PRODUCER = Producer(refine=_refine)
