"""`report retro`."""

from lineage_sentinel.cli.options import HERE, Db, IncidentId, Json, ProjectFolder
from lineage_sentinel.cli.report.shared import As, Format, TableName, print_report, report_view


def retro(
    incident: IncidentId,
    format_: As = Format.TEXT,
    table: TableName = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show what caught an incident, how late, whom it reached, and the check to add.

    Example: lineage-sentinel report retro INC-7 --format markdown
    """
    from lineage_sentinel.model.time import DAY
    from lineage_sentinel.reports import retro as looking_back
    from lineage_sentinel.reports.report import report_context

    with report_view(project, db) as view:
        report = looking_back.retro(report_context(view, DAY), view.incident(incident))
    print_report(report, format_, table, as_json=as_json)
