"""Turns a plan's steps into tasks for their runners, and says which may not simply be run."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, cached_property, partial
from operator import attrgetter
from pathlib import Path

from lineage_sentinel.backfill.limits import past_the_limits
from lineage_sentinel.backfill.plan import Plan, plan_for
from lineage_sentinel.backfill.steps import Step
from lineage_sentinel.config.jobs import JobRule
from lineage_sentinel.lineage.builds import startup_times
from lineage_sentinel.lineage.catalog import job_names
from lineage_sentinel.lineage.reads import readers_through_views
from lineage_sentinel.lineage.schedule import durations
from lineage_sentinel.model.backfills import Scope, Task
from lineage_sentinel.model.facts import JobFacts
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.writes import WriteMode
from lineage_sentinel.runners.airflow import AirflowRunner
from lineage_sentinel.runners.command import CommandRunner
from lineage_sentinel.runners.dbt import DbtRunner
from lineage_sentinel.runners.invocations import Invocations
from lineage_sentinel.runners.runner import Runner
from lineage_sentinel.runners.verifying import requests_after
from lineage_sentinel.store.view import View

_RUNNERS: dict[str, type[Runner]] = {
    "command": CommandRunner,
    "dbt": DbtRunner,
    "airflow": AirflowRunner,
}


@dataclass
class Work:
    """One step of a plan, with its runner and its tasks."""

    step: Step
    runner: Runner | None
    tasks: list[Task]
    refusal: str | None  # why `apply` will not run it
    approval: str | None  # why `apply` runs it only with --approve
    estimate: timedelta | None  # with its tool's start, unless an earlier step shares that
    first: Step  # of the steps that one invocation runs, which is most often just itself
    startup: timedelta = timedelta(0)


@dataclass
class WorkPlan:
    plan: Plan
    work: list[Work]

    @property
    def estimate(self) -> timedelta | None:
        """Along the critical path. None if no step's run time is known."""
        return max(self.repaired_after.values(), default=timedelta(0)) or None

    @cached_property
    def repaired_after(self) -> dict[Name, timedelta]:
        """How long after the start the last step that writes each table can have ended."""
        repaired: dict[Name, timedelta] = {}
        ends: dict[Step, timedelta] = {}
        under_way: dict[Step, timedelta] = {}  # when each invocation's tool has started
        for work in self.work:
            begins = max((ends[other] for other in work.step.after), default=timedelta(0))
            begins = max(begins, under_way.get(work.first, begins))
            under_way.setdefault(work.first, begins + work.startup)
            end = ends[work.step] = begins + (work.estimate or timedelta(0))
            for name in work.step.outputs:
                repaired[name] = max(end, repaired.get(name, end))
        return repaired


def work_for(view: View, scope: Scope) -> WorkPlan:
    runners = cache(lambda job: runner_of(view, view.state.jobs[job]))

    def takes_windows(step: Step) -> bool:
        return _takes_windows(view, step, runners(step.job.key))

    plan = plan_for(scope, view.snapshot.write_history, takes_windows)
    work = [_work(view, step, runners(step.job.key)) for step in plan.steps]
    _share_invocations(view, work)
    _count_startups(view, work)
    return WorkPlan(plan, work)


def just_after(view: View) -> datetime:
    """A "now" that comes after every write in the store, even where its clock stands still."""
    return view.now + timedelta.resolution


def runner_of(view: View, job: JobFacts) -> Runner | None:
    project = view.project
    return runner_for(project.job(job_names(job)), project.folder, project.rules.zone)


def _takes_windows(view: View, step: Step, runner: Runner | None) -> bool:
    if step.mode is WriteMode.MERGE:
        return runner is not None and runner.takes_start(step.mode)
    # dbt reports a batch size only for microbatch, and not for insert_overwrite.
    facts = view.graph.facts(step.outputs[0])
    is_overwrite = facts.mode is WriteMode.PARTITION and facts.grain is None
    return runner is None or runner.takes_windows(in_batches=not is_overwrite)


def _share_invocations(view: View, planned: list[Work]) -> None:
    invocations = Invocations()
    for work in planned:
        runner, step, task = work.runner, work.step, work.tasks[0]
        shares = runner is not None and runner.can_share(task) and not work.refusal
        # By its events: a table that is only declared `full` may have rows that a refresh loses.
        is_replaced = shares and view.graph.facts(step.outputs[0]).mode is WriteMode.FULL
        work.first = invocations.add(
            step,
            runner.settings if runner and shares else None,
            full_refresh=None if is_replaced and not task.full_refresh else task.full_refresh,
            is_checked=shares and _is_checked(view, task),
        )


def _is_checked(view: View, task: Task) -> bool:
    has_volume = any(view.catalog.contract(name).volume for name in task.outputs)
    return has_volume or bool(requests_after(view, task))


def _count_startups(view: View, planned: list[Work]) -> None:
    known = startup_times(view.state)
    for work in planned:
        guess = work.runner.startup if work.runner else None
        if guess is not None and work.first is work.step:
            work.startup = known.get(work.step.job.key) or guess
            work.estimate = (work.estimate or timedelta(0)) + len(work.tasks) * work.startup


def _work(view: View, step: Step, runner: Runner | None) -> Work:
    tasks = _tasks(step, joins=runner is not None and runner.takes_ranges(step.mode))
    if runner and step.job.node and (step.is_full_refresh or step.mode is WriteMode.FULL):
        tasks[0].views = _views_on(view, step, runner)
    refusal: str | None = "declare its `run` under backfill/, or run it by hand"
    if runner is not None:
        refusal = _may_append(view, step) or runner.first_refusal(tasks)
    elif step.mode is WriteMode.APPEND:
        refusal = "it appends, so a plain rerun counts rows twice: declare its `run` and `cleanup`"
    refusal = past_the_limits(step.ranges, step.windows) or refusal
    return Work(step, runner, tasks, refusal, approval_for(tasks, runner), _estimate(step), step)


def _views_on(view: View, step: Step, runner: Runner) -> list[str]:
    """PostgreSQL and Redshift drop a table's views with it, so dbt must make them again."""
    graph = view.graph
    readers = (name for output in step.outputs for name in readers_through_views(output, graph))
    jobs = (graph.producer(name) for name in readers if graph.facts(name).is_view)
    return sorted(
        job.node
        for job in jobs
        if job and job.node and job.key.namespace == step.job.key.namespace
        if runner.also_builds(runner_of(view, job))
    )


def approval_for(tasks: list[Task], runner: Runner | None) -> str | None:
    if any(map(attrgetter("full_refresh"), tasks)):
        return "it is a full refresh"
    return next(filter(None, map(runner.approval, tasks)), None) if runner else None


def _may_append(view: View, step: Step) -> str | None:
    """In events, a job that adds to a running total looks just like one that is safe to repeat."""
    is_declared = view.catalog.job_rule(step.job.key).writes is not None
    reads_itself = step.mode is WriteMode.MERGE and not (step.job.node or step.is_full_refresh)
    if is_declared or not (step.assumed or reads_itself):
        return None
    return "if it appends, a second run would count its rows twice: declare its `writes`"


def _tasks(step: Step, *, joins: bool) -> list[Task]:
    """One for each run that is redone, unless the runner takes a range of windows at once."""
    job = step.job
    task = partial(Task, step.id, job.key, job.name, step.outputs, step.mode)
    if not step.pieces:
        # A whole table is rebuilt as its latest scheduled run built it.
        latest = sorted({run.nominal for run in job.tries if run.nominal})[-1:]
        return [task(None, latest, None, step.is_full_refresh, job.node, job.task)]
    tasks: list[Task] = []
    for piece in step.pieces:
        nominals = [piece.nominal] if piece.nominal else []
        if joins and tasks and (before := tasks[-1].window) and before.end >= piece.window.start:
            tasks[-1].window, tasks[-1].slot = Window(before.start, piece.window.end), piece.slot
            tasks[-1].nominals += nominals
        else:
            tasks.append(task(piece.window, nominals, piece.slot, False, job.node, job.task))
    return tasks


def _estimate(step: Step) -> timedelta | None:
    took = durations(step.job)
    return took[len(took) // 2] * max(len(step.pieces), 1) if took else None


def runner_for(rule: JobRule, folder: Path, zone: tzinfo = UTC) -> Runner | None:
    """`zone` is the project's, in which `{first_day}` and its like are counted."""
    if rule.run is None:
        return None
    return _RUNNERS[rule.run.kinds[0]](rule.run, rule.cleanup, folder, zone)
