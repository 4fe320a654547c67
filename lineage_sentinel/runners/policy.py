"""Which plans may run with nobody watching. A plan is made from events, which are claims."""

from collections.abc import Iterator
from datetime import timedelta

from msgspec.structs import replace

from lineage_sentinel.backfill.steps import Step
from lineage_sentinel.config.rules import AutoBackfill
from lineage_sentinel.lineage.catalog import job_names
from lineage_sentinel.lineage.reads import behind
from lineage_sentinel.model.backfills import Task
from lineage_sentinel.model.facts import JobFacts
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, show_duration
from lineage_sentinel.runners.runner import Runner
from lineage_sentinel.runners.work import Work, WorkPlan
from lineage_sentinel.store.view import View

POLICY = "auto_backfill"
_EDGES_SEEN_WITHIN = 100 * DAY  # before the taint, so that a quarterly job's count too


def objection_to_start(view: View, planned: WorkPlan) -> str | None:
    """Why a plan may not start by itself; None if it may."""
    policy, plan = view.project.rules.auto_backfill, planned.plan
    runs = sum(len(work.tasks) for work in planned.work)
    if policy and (tier := view.catalog.tier(plan.root)) not in policy.tiers:
        return f"the policy does not cover {tier}"
    if policy and runs > policy.max_runs:
        return f"it takes {runs} runs, and the policy allows {policy.max_runs}"
    if plan.prerequisites or plan.bounds.restoration is None:
        return "a person must do something first"
    return objection_to_steps(view, planned)


def objection_to_steps(view: View, planned: WorkPlan) -> str | None:
    """Asked again before each round, since new events can add steps to a plan that has started."""
    policy = view.project.rules.auto_backfill
    if policy is None or view.state.head.shadow:
        return f"no `{POLICY}` policy is in force"
    for work in planned.work:
        if objection := _objection(view, work, policy):
            return f"the step of {work.step.job.name.name} {objection}"
    return None


def _objection(view: View, work: Work, policy: AutoBackfill) -> str | None:
    step = work.step
    if work.refusal or work.approval or work.runner is None:
        return "is refused, or needs approval"
    for dataset in tables_written(view, work.tasks[0], work.runner):
        if (tier := view.catalog.tier(dataset)) not in policy.tiers:
            return f"writes {dataset.name}, and the policy does not cover {tier}"
    if (span := sum((window.width for window in step.windows), timedelta(0))) > policy.max_window:
        allowed = show_duration(policy.max_window)
        return f"covers {show_duration(span)}, and the policy allows {allowed}"
    if any(map(work.runner.cleans_up, work.tasks)):
        return "runs a `cleanup`, which needs approval"
    return _edge_seen_once(view, step)


def tables_written(view: View, task: Task, runner: Runner) -> list[Name]:
    """Its command writes what it always writes, whichever job and table an event has named."""
    jobs = _jobs_run_by(view, task, runner)
    known = (view.graph.canonical(output.dataset) for job in jobs for output in job.outputs)
    return sorted({*task.outputs, *known})


def _jobs_run_by(view: View, task: Task, runner: Runner) -> Iterator[JobFacts]:
    """Each for which the same would be run, such as the job's namesake in another namespace."""
    run = view.project.job(job_names(view.state.jobs[task.job])).run
    for job in view.state.jobs.values():
        if view.project.job(job_names(job)).run == run:
            theirs = replace(task, job=job.key, name=job.name, node=job.node, airflow=job.task)
            if not runner.refusal(theirs) and runner.describe(theirs) == runner.describe(task):
                yield job


def _edge_seen_once(view: View, step: Step) -> str | None:
    """A backfill's own runs are no evidence."""
    history = view.snapshot.write_history
    since = min(tainted.since for tainted in step.ranges) - _EDGES_SEEN_WITHIN
    sources = {tainted.source for tainted in step.ranges if tainted.source} - set(step.outputs)
    readers: dict[Name, set[str | None]] = {source: set() for source in sources}
    for output in step.outputs:
        writes = [
            w for w in history.since(output, since) if w.job == step.job.key and not w.backfill
        ]
        if len({write.run_id for write in writes}) < 2:
            return f"needs approval, as fewer than two of its runs wrote {output.name}"
        for write in writes:
            read = (name for one in history.inputs(write) for name in behind(one, view.graph))
            for source in sources.intersection(read):
                readers[source].add(write.run_id)
    if rare := sorted(source for source, runs in readers.items() if len(runs) < 2):
        return f"needs approval, as fewer than two of its runs read {rare[0].name}"
    return None
