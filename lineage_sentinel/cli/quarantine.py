"""The commands about held writes: `gate` and `quarantine`."""

import time
from contextlib import nullcontext
from datetime import tzinfo
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from lineage_sentinel.cli.checks import check_name
from lineage_sentinel.cli.options import By, Named, Reason, not_empty
from lineage_sentinel.cli.output import Lines, Listing, one_line, text
from lineage_sentinel.cli.session import Session, carry_out, operator, warn, working
from lineage_sentinel.model.commands import Release, TurnedAway
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.namesakes import Namesakes
from lineage_sentinel.model.time import SECOND, show_duration, show_json_time, show_json_window

if TYPE_CHECKING:
    from lineage_sentinel.queries.quarantine import GateJson, QuarantinesJson
    from lineage_sentinel.store.view import View

app = Typer(help="See which writes are held, and vouch for them.", no_args_is_help=True)


def gate(
    session: Session,
    named: Named,
    window: Annotated[
        str | None, Option(metavar="START/END", help="The data to be read. END is exclusive.")
    ] = None,
    run: Annotated[
        str | None,
        Option(metavar="ID", callback=not_empty, help="Closed until this run has written it."),
    ] = None,
    wait: Annotated[
        str, Option(metavar="DURATION", help="How long to wait for a pending verdict.")
    ] = "0s",
) -> None:
    """Tell a job whether it may read a dataset. Exits 0 if so, 1 if not, 3 if nobody can say.

    Example: lineage-sentinel gate shop.public.payments --window 2026-03-01/2026-03-02 --wait 10m
    """
    from lineage_sentinel.config.values import parse_duration
    from lineage_sentinel.queries.quarantine import GateRequest, Question
    from lineage_sentinel.store.log import Log
    from lineage_sentinel.store.view import View

    if not named.dataset.strip():
        raise UsageError("the dataset's name is empty")
    question = Question(*named, window, run, parse_duration(wait))
    with working("Waiting for the verdict"), session.store() as (loaded, database):

        def record(refusal: TurnedAway) -> None:
            try:
                carry_out(loaded, database, refusal)
            except UnavailableError as error:  # a caller might go on to read after exit 3
                warn(f"on-call may not hear that a reader was turned away: {error}")

        def view() -> nullcontext[View]:
            return nullcontext(View.load(loaded, database, as_served=True))

        gate_request = GateRequest(question, Log(database), view, record)
        while (document := gate_request.poll()) is None:
            time.sleep(gate_request.pause)
    session.show(document, _render_gate(document, loaded.rules.zone))
    raise Exit(0 if document["open"] else 1)


def _render_gate(answer: "GateJson", zone: tzinfo) -> Lines:
    verdict = text("open", "green") if answer["open"] else text("closed", "bold red")
    yield verdict + (" for now" if answer["pending"] else "") + text(f": {answer['reason']}")
    if answer["incident"]:
        yield f"Incident: {answer['incident']}"
    if good := answer["last_good"]:
        window = f", of {show_json_window(good['window'], zone)}" if good["window"] else ""
        yield f"Last good write: {show_json_time(good['at'], zone)}{window}"


@app.command("list")
def list_(session: Session) -> None:
    """List the held writes, oldest first, with what was seen and what was expected.

    Example: lineage-sentinel quarantine list
    """
    from lineage_sentinel.queries.quarantine import list_quarantines

    session.ask_naming(list_quarantines, _render_quarantines)


def _render_quarantines(result: "QuarantinesJson", zone: tzinfo, names: Namesakes) -> Lines:
    listing = Listing("Dataset", "Window", "Age", "Incident", "Check", "Seen")
    for hold in result["quarantines"]:
        name = one_line(names.shown(hold["dataset"]))
        age = show_duration(hold["age_seconds"] * SECOND)
        rows = ", ".join(show_json_window(window, zone) for window in hold["windows"]) or "all rows"
        for finding in hold["findings"]:
            check = check_name(finding) + (f" on {finding['column']}" if finding["column"] else "")
            listing.add(name, rows, age, hold["incident"], check, finding["detail"])
    yield listing or "Nothing is in quarantine."


@app.command()
def release(
    session: Session,
    named: Named,
    reason: Reason,
    window: Annotated[
        str | None, Option(metavar="START/END", help="Only the writes that touch this window.")
    ] = None,
    by: By = None,
) -> None:
    """Let readers have a dataset's held writes as they are. Its baselines do not change.

    Example: lineage-sentinel quarantine release shop.public.payments --reason "a quiet holiday"
    """
    from lineage_sentinel.queries.times import read_window

    def command(view: "View") -> Release:
        touching = read_window(window, view.zone)
        return Release(operator(by), view.dataset(*named), reason, touching)

    session.operate(command)
