"""The `incidents` commands."""

from collections.abc import Iterator
from datetime import tzinfo
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from lineage_sentinel.cli.options import By, IncidentId, Named, Reason, said, storable
from lineage_sentinel.cli.output import Lines, Listing, Verbatim, badge, heading, table, text
from lineage_sentinel.cli.session import Session, operator
from lineage_sentinel.model.commands import Acknowledge, Expected, Merge, Open, Resolve, Split
from lineage_sentinel.model.incidents import IncidentStatus
from lineage_sentinel.model.namesakes import Namesakes
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import show_json_time

if TYPE_CHECKING:
    from rich.text import Text
    from rich.tree import Tree

    from lineage_sentinel.queries import incidents
    from lineage_sentinel.store.view import View

_KeptReason = Annotated[
    str, Option(metavar="TEXT", callback=storable, help="Kept in its timeline.")
]
app = Typer(
    help="Read incidents, act on them, and overrule how they were grouped.", no_args_is_help=True
)


@app.command("list")
def list_(
    session: Session,
    status: Annotated[IncidentStatus | None, Option(help="Only those in this state.")] = None,
) -> None:
    """List incidents, oldest first.

    Example: lineage-sentinel incidents list --status open
    """
    from lineage_sentinel.queries.incidents import list_incidents

    session.ask_naming(lambda view: list_incidents(view, status), _render_list)


def _render_list(result: "incidents.IncidentsJson", zone: tzinfo, names: Namesakes) -> Lines:
    listing = Listing("Incident", "", "Status", "Opened", "Team", "What")
    for row in result["incidents"]:
        severity, opened = badge(row["severity"]), show_json_time(row["opened_at"], zone)
        summary = names.in_sentence(row["summary"], row["root"])
        listing.add(row["id"], severity, _status(row), opened, row["team"], summary)
    yield listing or "No incidents."


@app.command("show")
def show_(session: Session, incident: IncidentId) -> None:
    """Show an incident's root, the chain of evidence, its timeline and its deliveries.

    Example: lineage-sentinel incidents show INC-7
    """
    from lineage_sentinel.queries.incidents import show_incident

    session.ask_naming(lambda view: show_incident(view, incident), _render_incident)


def _render_incident(incident: "incidents.IncidentJson", zone: tzinfo, names: Namesakes) -> Lines:
    from lineage_sentinel.alerting.clues import CODE_LABELS

    team = text(f"team {incident['team'] or 'unknown'}")
    top = [text(incident["id"], "bold"), badge(incident["severity"]), _status(incident)]
    yield text("  ").join([*top, team])
    yield names.in_sentence(incident["summary"], incident["root"])
    if incident["warning"]:
        yield text(incident["warning"], "yellow")
    yield ""
    notes = [(part["label"], "\n".join(part["lines"])) for part in incident["sections"]]
    code = [note for note in notes if note[0] in CODE_LABELS]
    notes = [note for note in notes if note not in code]
    notes += ((label, words) for label, words in _notes(incident, zone, names) if words)
    yield table(("", ""), ((text(label, "bold"), words) for label, words in notes))
    for label, lines in code:
        yield heading(label)
        yield Verbatim(lines)
    yield _evidence(incident["breaches"], names)
    yield heading("Timeline")
    entries = (
        (show_json_time(entry["at"], zone), entry["what"], text(entry["text"]))
        for entry in incident["timeline"]
    )
    yield table(("",) * 3, entries)
    if incident["deliveries"]:
        yield heading("Deliveries")
        deliveries = (
            (sent["receiver"], sent["action"], badge(sent["state"]), text(sent["error"] or ""))
            for sent in incident["deliveries"]
        )
        yield table(("",) * 4, deliveries)


def _status(incident: "incidents.IncidentBriefJson") -> "Text":
    marks = {
        "acknowledged": incident["acknowledged_by"],
        "predicted": incident["predicted"],
        "silenced": incident["silenced"],
        "customer-impacting": incident["customer_impacting"],
    }
    return badge(incident["standing"]) + "".join(f", {mark}" for mark, on in marks.items() if on)


def _notes(
    incident: "incidents.IncidentJson", zone: tzinfo, names: Namesakes
) -> Iterator[tuple[str, str | None]]:
    reached = ", ".join(incident["impacted"])
    contained = "contained: no bad data is known to have reached a T0 consumer"
    if incident["unconfirmed"]:
        contained = "unknown, as the root is unconfirmed: the plan lists what it may have reached"
    yield "Runbook", incident["runbook"]
    yield "Impact", f"bad data has reached {reached}" if reached else contained
    yield "Found by", incident["found_by"]
    yield "Common cause", incident["common_cause"]
    breaches = [(names.shown(breach["dataset"]), breach) for breach in incident["breaches"]]
    silenced = (
        f"{name}, by {breach['silenced_by']}" for name, breach in breaches if breach["silenced_by"]
    )
    yield "Silenced", "\n".join(dict.fromkeys(silenced))
    predicted = (
        f"{name} will miss its deadline"
        + (f"; fix by {show_json_time(breach['fix_by'], zone)}" if breach["fix_by"] else "")
        for name, breach in breaches
        if breach["predicted"]
    )
    yield "Predicted", "\n".join(predicted)


def _evidence(breaches: list["incidents.BreachJson"], names: Namesakes) -> "Tree":
    """The chains from the root to each breach, drawn as one tree."""
    from rich.tree import Tree

    tree = Tree(heading("Evidence, from the root down"))
    drawn: dict[tuple[tuple[str, str], ...], Tree] = {(): tree}
    for breach in breaches:
        path: tuple[tuple[str, str], ...] = ()
        for link in breach["evidence"]:
            above, path = drawn[path], (*path, (names.shown(link["dataset"]), link["note"]))
            if path not in drawn:
                drawn[path] = above.add(text(path[-1][0]) + text(f"  {link['note']}", "dim"))
    return tree


@app.command()
def ack(session: Session, incident: IncidentId, by: By = None) -> None:
    """Say that you are on it. That stops its escalation, and acknowledges it in PagerDuty.

    Example: lineage-sentinel incidents ack INC-7
    """
    session.operate(Acknowledge(operator(by), incident))


@app.command()
def resolve(
    session: Session,
    incident: IncidentId,
    reason: _KeptReason = "",
    by: By = None,
) -> None:
    """Close an incident and its page. It pages again if still broken after 30 minutes.

    Example: lineage-sentinel incidents resolve INC-7 --reason "rebuilt by hand"
    """
    session.operate(Resolve(operator(by), incident, reason))


@app.command()
def expected(session: Session, incident: IncidentId, reason: Reason, by: By = None) -> None:
    """Say that the data was right. Its writes are released, and the bands widen for the like.

    Example: lineage-sentinel incidents expected INC-7 --reason "Black Friday"
    """
    session.operate(Expected(operator(by), incident, reason))


@app.command("open")
def open_(
    session: Session,
    named: Named,
    reason: Reason,
    found_by: Annotated[
        str, Option(metavar="WHO", callback=said, help="Such as customer or audit.")
    ] = "person",
    since: Annotated[
        str | None, Option(metavar="TIME", help="When it went wrong: a time, or how long ago.")
    ] = None,
    severity: Annotated[Severity, Option(case_sensitive=False, help="P1 pages.")] = Severity.P2,
    by: By = None,
) -> None:
    """Record a fault that no check found. It stays open until someone resolves it.

    Example: lineage-sentinel incidents open shop.public.payouts --found-by audit --reason "no fees"
    """
    from lineage_sentinel.queries.times import read_since

    def command(view: "View") -> Open:
        began = None if since is None else read_since(since, view.zone, view.now)
        found = view.dataset(*named)
        return Open(operator(by), found, reason, found_by, severity, began)

    session.operate(command)


@app.command()
def split(session: Session, incident: IncidentId, named: Named, by: By = None) -> None:
    """Make one of an incident's datasets the root of an incident of its own.

    Example: lineage-sentinel incidents split INC-7 shop.public.payouts
    """
    session.operate(lambda view: Split(operator(by), incident, view.dataset(*named)))


@app.command()
def merge(
    session: Session,
    incident: IncidentId,
    into: Annotated[str, Argument(metavar="INTO", callback=storable, help="The one that stays.")],
    reason: _KeptReason = "",
    by: By = None,
) -> None:
    """Make one open incident part of another.

    Example: lineage-sentinel incidents merge INC-8 INC-7
    """
    session.operate(Merge(operator(by), incident, into, reason))
