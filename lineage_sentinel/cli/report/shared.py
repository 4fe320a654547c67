"""The options that every report takes, and how one is printed."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from lineage_sentinel.model.errors import UsageError

if TYPE_CHECKING:
    from lineage_sentinel.reports.report import Report
    from lineage_sentinel.store.view import View


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    CSV = "csv"


Since = Annotated[str | None, Option(metavar="TIME", help="A time, or how long ago, as in 30d.")]
Until = Annotated[str | None, Option(metavar="TIME", help="The period's end, if not now.")]
Team = Annotated[str | None, Option(metavar="NAME", help="Only what this team owns.")]
As = Annotated[Format, Option("--format", help="How to print it.")]
TableName = Annotated[
    str | None,
    Option("--table", metavar="NAME", help="The table to give as CSV, if not the first."),
]


@contextmanager
def report_view(folder: Path, db: str | None) -> Iterator["View"]:
    """The process ends with the report, so the collector never needs to look at the state."""
    from lineage_sentinel.cli.output import working
    from lineage_sentinel.cli.session import open_view
    from lineage_sentinel.store.records import collector_paused

    with working("Reading the history"), collector_paused(), open_view(folder, db) as view:
        yield view
        gc.freeze()


def print_report(report: "Report", format_: Format, table: str | None, *, as_json: bool) -> None:
    from lineage_sentinel.cli.output import emit, show
    from lineage_sentinel.cli.render.report import render_report
    from lineage_sentinel.reports.formats import as_csv, as_markdown

    if table is not None and (as_json or format_ is Format.MARKDOWN):
        raise UsageError("--table picks the table of --format csv; other formats hold them all")
    if as_json or (format_ is Format.TEXT and table is None):
        show(report.document, lambda *_: render_report(report), as_json=as_json)
    else:
        emit(as_markdown(report) if format_ is Format.MARKDOWN else as_csv(report, table))
