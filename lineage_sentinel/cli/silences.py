"""The `silence` commands."""

from datetime import tzinfo
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from lineage_sentinel.cli.options import By, Reason, said, storable, time_option
from lineage_sentinel.cli.output import Lines, Listing, count, one_line
from lineage_sentinel.cli.session import Session, operator
from lineage_sentinel.model.commands import AddSilence, EndSilence
from lineage_sentinel.model.time import show_json_time

if TYPE_CHECKING:
    from lineage_sentinel.queries.silences import SilencesJson
    from lineage_sentinel.store.view import View

app = Typer(help="Keep some breaches from telling anyone, for a time.", no_args_is_help=True)


@app.command()
def add(
    session: Session,
    pattern: Annotated[
        str, Argument(metavar="PATTERN", callback=said, help="A dataset's name, or a glob.")
    ],
    reason: Reason,
    duration: Annotated[
        str | None, Option("--for", metavar="DURATION", help="How long it lasts, from its start.")
    ] = None,
    until: Annotated[str | None, time_option("Or when it ends.")] = None,
    start: Annotated[str | None, time_option("When it starts, if not now.", "--from")] = None,
    downstream: Annotated[
        bool, Option("--downstream", help="Cover all that is built from them too.")
    ] = False,
    by: By = None,
    namespace: Annotated[
        str | None, Option(metavar="NAME", callback=storable, help="Only in this namespace.")
    ] = None,
) -> None:
    """Silence some datasets. Whatever is still broken when it ends pages then.

    Example: lineage-sentinel silence add 'shop.raw.*' --for 2h --downstream --reason migration
    """
    from lineage_sentinel.queries.silences import period

    def command(view: "View") -> AddSilence:
        begins, ends = period(view, start, duration, until)
        return AddSilence(operator(by), pattern, reason, ends, begins, namespace, downstream)

    session.operate(command)


@app.command("list")
def list_(session: Session) -> None:
    """List the silences that are in force or still to start.

    Example: lineage-sentinel silence list
    """
    from lineage_sentinel.queries.silences import list_silences

    session.ask(list_silences, _render_silences)


def _render_silences(result: "SilencesJson", zone: tzinfo) -> Lines:
    listing = Listing("Silence", "On", "Covers", "From", "Until", "Why")
    for silence in result["silences"]:
        on = one_line(silence["scope"])
        start = "now" if silence["active"] else show_json_time(silence["start"], zone)
        until, why = show_json_time(silence["end"], zone), f"{silence['by']}: {silence['reason']}"
        listing.add(silence["id"], on, count(len(silence["covers"]), "dataset"), start, until, why)
    yield listing or "No silences."


@app.command()
def end(
    session: Session,
    silence: Annotated[str, Argument(metavar="SILENCE", callback=said, help="Such as SIL-3.")],
    by: By = None,
) -> None:
    """End a silence now. Whatever is still broken under it pages.

    Example: lineage-sentinel silence end SIL-3
    """
    session.operate(EndSilence(operator(by), silence))
