"""The on-call commands."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option, Typer

from lineage_sentinel.cli.options import (
    HERE,
    By,
    DatasetName,
    Db,
    IncidentId,
    Json,
    Namespace,
    ProjectFolder,
    Reason,
    said,
    storable,
)
from lineage_sentinel.model.severity import Severity

app = Typer(
    help="Read incidents, act on them, and overrule how they were grouped.", no_args_is_help=True
)


class Status(StrEnum):
    OPEN = "open"
    RESTORED = "restored"
    RESOLVED = "resolved"


@app.command("list")
def list_(
    status: Annotated[Status | None, Option(help="Only those in this state.")] = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List incidents, oldest first.

    Example: lineage-sentinel incidents list --status open
    """
    from lineage_sentinel.cli.render.incidents import render_list
    from lineage_sentinel.cli.session import ask
    from lineage_sentinel.model.incidents import IncidentStatus
    from lineage_sentinel.queries.incidents import list_incidents

    ask(
        project,
        db,
        lambda view: list_incidents(view, IncidentStatus(status) if status else None),
        render_list,
        as_json=as_json,
    )


@app.command("show")
def show_(
    incident: IncidentId, project: ProjectFolder = HERE, db: Db = None, as_json: Json = False
) -> None:
    """Show an incident's root, the chain of evidence, its timeline and its deliveries.

    Example: lineage-sentinel incidents show INC-7
    """
    from lineage_sentinel.cli.render.incidents import render_incident
    from lineage_sentinel.cli.session import ask
    from lineage_sentinel.queries.incidents import show_incident

    ask(project, db, lambda view: show_incident(view, incident), render_incident, as_json=as_json)


@app.command()
def ack(
    incident: IncidentId,
    by: By = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Say that you are on it. That stops its escalation, and acknowledges it in PagerDuty.

    Example: lineage-sentinel incidents ack INC-7
    """
    from lineage_sentinel.cli.session import operate, operator
    from lineage_sentinel.model.commands import Acknowledge

    operate(project, db, Acknowledge(operator(by), incident), as_json=as_json)


@app.command()
def resolve(
    incident: IncidentId,
    reason: Annotated[
        str, Option(metavar="TEXT", callback=storable, help="Kept in its timeline.")
    ] = "",
    by: By = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Close an incident and its page. It pages again if still broken after 30 minutes.

    Example: lineage-sentinel incidents resolve INC-7 --reason "rebuilt by hand"
    """
    from lineage_sentinel.cli.session import operate, operator
    from lineage_sentinel.model.commands import Resolve

    operate(project, db, Resolve(operator(by), incident, reason), as_json=as_json)


@app.command("open")
def open_(
    dataset: DatasetName,
    reason: Reason,
    found_by: Annotated[
        str, Option(metavar="WHO", callback=said, help="Such as customer or audit.")
    ] = "person",
    since: Annotated[
        str | None, Option(metavar="TIME", help="When it went wrong: a time, or how long ago.")
    ] = None,
    severity: Annotated[Severity, Option(case_sensitive=False, help="P1 pages.")] = Severity.P2,
    by: By = None,
    namespace: Namespace = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Record a fault that no check found. It stays open until someone resolves it.

    Example: lineage-sentinel incidents open shop.public.payouts --found-by audit --reason "no fees"
    """
    from lineage_sentinel.cli.session import operate, operator
    from lineage_sentinel.model.commands import Open
    from lineage_sentinel.queries.times import read_since
    from lineage_sentinel.store.view import View

    def command(view: View) -> Open:
        began = None if since is None else read_since(since, view.project.rules.zone, view.now)
        found = view.dataset(dataset, namespace)
        return Open(operator(by), found, reason, found_by, severity, began)

    operate(project, db, command, as_json=as_json)


@app.command()
def split(
    incident: IncidentId,
    dataset: DatasetName,
    by: By = None,
    namespace: Namespace = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Make one of an incident's datasets the root of an incident of its own.

    Example: lineage-sentinel incidents split INC-7 shop.public.payouts
    """
    from lineage_sentinel.cli.session import operate, operator
    from lineage_sentinel.model.commands import Split
    from lineage_sentinel.store.view import View

    def command(view: View) -> Split:
        return Split(operator(by), incident, view.dataset(dataset, namespace))

    operate(project, db, command, as_json=as_json)


@app.command()
def merge(
    incident: IncidentId,
    into: Annotated[str, Argument(metavar="INTO", callback=storable, help="The one that stays.")],
    by: By = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Make one open incident part of another.

    Example: lineage-sentinel incidents merge INC-8 INC-7
    """
    from lineage_sentinel.cli.session import operate, operator
    from lineage_sentinel.model.commands import Merge

    operate(project, db, Merge(operator(by), incident, into), as_json=as_json)
