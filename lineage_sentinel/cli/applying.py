"""The conversation around `backfill apply`: what to run, whether to, and how it is going."""

import sys
from contextlib import nullcontext, redirect_stdout
from datetime import datetime
from functools import cache

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from typer import Exit

from lineage_sentinel.backfill.limits import check_year
from lineage_sentinel.backfill.scope import named_scope
from lineage_sentinel.cli.backfill import Asked, Choices
from lineage_sentinel.cli.output import badge, count, one_line, text
from lineage_sentinel.cli.plans import render_status, render_steps
from lineage_sentinel.cli.session import Session, console, operator, say, warn, working
from lineage_sentinel.config.values import parse_instant
from lineage_sentinel.model.backfills import Scope, Task
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window, show_window
from lineage_sentinel.queries.plans import backfill_status, plan_document, scope_called
from lineage_sentinel.runners.applying import Applier, ApplyContext, HaltedError
from lineage_sentinel.runners.retesting import datasets_of, retests_on
from lineage_sentinel.runners.steps import ApplyOptions
from lineage_sentinel.runners.verifying import date_fault
from lineage_sentinel.runners.work import WorkPlan, just_after, work_for
from lineage_sentinel.server.operator import Operator
from lineage_sentinel.store.view import View


def _scope(view: View, asked: Asked) -> Scope:
    def instant(given: str | None) -> datetime | None:
        if given is None or given.strip().lower() == "now":
            return just_after(view) if given else None
        at = parse_instant(given, view.zone)
        check_year(at, given)
        return at

    start, end = instant(asked.start), instant(asked.end)
    if asked.incident is not None and not (asked.dataset or start or end):
        return scope_called(view, asked.incident, instant(asked.onset), instant(asked.restoration))
    if asked.incident or asked.onset or asked.restoration or not (asked.dataset and start and end):
        raise UsageError("give an INCIDENT, or else all of --dataset, --from and --to")
    if end <= start:
        raise UsageError("--to is exclusive and must come after --from: one day ends on the next")
    dataset = view.dataset(asked.dataset, asked.namespace)
    return named_scope(dataset, Window(start, end), view.state, just_after(view))


def dated_scope(view: View, asked: Asked) -> Scope:
    """Measures old partitions first, while the warehouse still shows the fault.

    What it finds is saved in the view, which must be a scratch one.
    """
    scope = _scope(view, asked)
    with redirect_stdout(sys.stderr):  # with no server up, a console receiver prints from here
        date_fault(view, scope, Operator(view.project, view.database, warn).carry_out)
    return scope


def run_apply(session: Session, view: View, asked: Asked, choices: Choices) -> bool:
    """Returns whether nothing is left to do."""
    options = ApplyOptions(operator(choices.by), choices.concurrency)
    options.retry = frozenset(choices.retry or ())
    options.assume_done = frozenset(choices.assume_done or ())
    with working("Planning"):
        scope, zone = dated_scope(view, asked), view.zone
        planned = work_for(view, scope)
    if choices.dry_run:
        plan = plan_document(view, planned)
        session.show(plan, render_steps(plan, zone))
        return True
    _check_step_names(view, planned, options)
    status = backfill_status(view, scope)
    begun = view.state.backfills.get(scope.label)
    has_new_restoration = scope.restoration != (begun.scope.restoration if begun else None)
    has_retests = bool(retests_on(view, datasets_of(planned.plan.incident, view)))
    if status["state"] != "done" or has_new_restoration or has_retests:
        with redirect_stdout(sys.stderr if session.as_json else sys.stdout):
            if not (session.as_json and choices.yes):
                say(*render_steps(plan_document(view, planned), zone))
            approved = _consent(planned, choices)
        halted: str | None = "the answer was no, so nothing was run"
        if approved is not None:
            options.approved = lambda job: choices.approve or job in approved
            halted = _run(view, scope, options)
        view = View.load(view.project, view.database)
        begun = view.state.backfills.get(scope.label)
        scope = begun.scope if begun and not halted else scope
        status = backfill_status(view, scope, options.approved)
        if halted:
            status["state"], status["reason"] = "halted", halted
    session.show(status, render_status(status, zone))
    return status["state"] == "done"


def _check_step_names(view: View, planned: WorkPlan, options: ApplyOptions) -> None:
    begun = view.state.backfills.get(planned.plan.scope.label)
    known = {work.step.id for work in planned.work}
    if begun:
        known.update(attempt.task.step for attempt in begun.attempts.values())
    if unknown := sorted((options.retry | options.assume_done) - known):
        raise UsageError(f"this backfill has no step {unknown[0]}; see `backfill status`")


def _consent(planned: WorkPlan, choices: Choices) -> set[Name] | None:
    """The jobs whose steps were approved one by one. None if the answer is no."""
    if choices.yes:
        return set()
    if not sys.stdin.isatty():
        raise UsageError("there is no terminal to ask on; say --yes, or --dry-run")
    if not _agrees("Run this plan?"):
        return None
    return {
        work.step.job.key
        for work in planned.work
        if work.approval and not work.refusal and not choices.approve
        if _agrees(f"For {work.step.job.name}, {work.approval}. Approve that?")
    }


def _agrees(question: str) -> bool:
    try:
        return typer.confirm(f"\n{one_line(question).plain}", err=True)
    except typer.Abort:
        raise Exit(1) from None


def _run(view: View, scope: Scope, options: ApplyOptions) -> str | None:
    """Returns why it could not go on, if it was stopped as a whole."""
    project, database, zone = view.project, view.database, view.zone
    screen = console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    progress = Progress(*columns, console=screen, transient=True, disable=not sys.stderr.isatty())
    bar = progress.add_task("", total=0)

    def planned(tasks: int, extends: bool) -> None:
        if extends:
            more = count(tasks, "more run")
            screen.print(text(f"New runs have tainted more meanwhile. The plan now has {more}."))
        progress.update(bar, total=progress.tasks[0].completed + tasks)

    def tell(what: str, task: Task, detail: str) -> None:
        window = f" for {show_window(task.window, zone)}" if task.window else ""
        line = f"{' ' * (10 - len(what))}{task.name}{window}" + (f": {detail}" if detail else "")
        screen.print(badge(what) + text(line))
        if what == "done":
            progress.advance(bar)

    def testing(tests: list[str]) -> None:
        screen.print(text(f"Running {count(len(tests), 'failed test')} again."))

    send = Operator(project, database, cache(warn)).carry_out
    context = ApplyContext(lambda: nullcontext(View.load(project, database)), send, tell, planned)
    context = context._replace(testing=testing)
    # With no server up, a console receiver prints from this process.
    with redirect_stdout(sys.stderr), progress:
        try:
            Applier(scope, context, options).apply()
        except HaltedError as error:
            return str(error)
        except KeyboardInterrupt:
            return "interrupted: the runs that had begun go on, and the next apply takes them up"
    return None
