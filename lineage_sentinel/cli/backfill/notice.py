"""`backfill notice`: the drafts for customers and suppliers."""

from pathlib import Path
from typing import Annotated

from typer import Option

from lineage_sentinel.cli.options import HERE, Db, IncidentId, Json, ProjectFolder


def notice(
    incident: IncidentId,
    consumer: Annotated[
        str | None, Option(metavar="NAME", help="Only this consumer's draft.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write each draft there, as .md and .eml.")
    ] = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Draft a notice for each affected customer, or once their data is right, a confirmation.

    Example: lineage-sentinel backfill notice INC-7 --out drafts
    """
    from lineage_sentinel.cli.backfill.draft_files import write_drafts
    from lineage_sentinel.cli.output import show, working
    from lineage_sentinel.cli.render.drafts import render_drafts
    from lineage_sentinel.cli.session import open_view
    from lineage_sentinel.config.problems import did_you_mean
    from lineage_sentinel.model.errors import NotFoundError
    from lineage_sentinel.queries.drafts import drafts_for
    from lineage_sentinel.queries.plans import scope_called
    from lineage_sentinel.runners.work import work_for

    with working("Planning"), open_view(project, db) as view:
        scope = scope_called(view, incident)
        drafts = {"id": scope.label, **drafts_for(view, work_for(view, scope))}
    if consumer is not None:
        by_name = {one["consumer"]: one for one in drafts["notices"]}
        if consumer not in by_name:
            hint = did_you_mean(consumer, by_name)
            raise NotFoundError(f"{scope.label} affects no T0 consumer {consumer!r}{hint}")
        drafts |= {"notices": [by_name[consumer]], "vendor_requests": []}
    drafts["files"] = list(map(str, write_drafts(drafts, out))) if out else []
    show(drafts, render_drafts, as_json=as_json)
