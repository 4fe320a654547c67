"""The command that finds what is set up wrong."""

from typing import Annotated

import typer

from lineage_sentinel.cli.options import HERE, Db, Json, ProjectFolder

_SHOWN = 5  # of each finding's details


def doctor(
    test_page: Annotated[
        list[str] | None,
        typer.Option(metavar="RECEIVER", help="Send it a real P1 page, then resolve that."),
    ] = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Try each connection, and find names that silently match nothing.

    It changes nothing, and sends nothing unless asked to.

    Example: lineage-sentinel doctor --test-page payments-pager
    """
    from lineage_sentinel.cli.output import show
    from lineage_sentinel.cli.render.doctor import render_examination
    from lineage_sentinel.onboarding.doctor.examination import examine
    from lineage_sentinel.onboarding.doctor.findings import exit_status

    findings = examine(project, db, test_page or ())
    document = {"findings": [one.to_json(None if as_json else _SHOWN) for one in findings]}
    show(document, render_examination, as_json=as_json)
    raise typer.Exit(exit_status(findings))
