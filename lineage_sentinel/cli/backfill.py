"""The `backfill` commands."""

import re
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from typer import Argument, Exit, Option, Typer

from lineage_sentinel.cli import plans
from lineage_sentinel.cli.options import FORMAT, By, IncidentId, Namespace, time_option
from lineage_sentinel.cli.output import Lines, heading, text
from lineage_sentinel.cli.session import Session, emit, working
from lineage_sentinel.model.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from lineage_sentinel.queries.drafts import DraftJson, DraftsJson, NoticesJson

app = Typer(help="Plan and run the backfill that a fault needs.", no_args_is_help=True)
PlanFormat = Annotated[Literal["text", "markdown", "mermaid"], FORMAT]


class Asked(NamedTuple):
    """What is to be backfilled: an incident, or a dataset and a period."""

    incident: Annotated[
        str | None, Argument(metavar="INCIDENT", help="Such as INC-7; or give --dataset instead.")
    ] = None
    dataset: Annotated[
        str | None, Option(metavar="DATASET", help="Backfill this dataset, without an incident.")
    ] = None
    start: Annotated[str | None, time_option("The start of its bad data.", "--from")] = None
    end: Annotated[str | None, time_option("The end of it, exclusive.", "--to")] = None
    onset: Annotated[str | None, time_option("When the first bad write was made.")] = None
    restoration: Annotated[
        str | None, time_option("When the root was good again; `now` will do.")
    ] = None
    namespace: Namespace = None


class Choices(NamedTuple):
    """How to run it."""

    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and run nothing.")] = False
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False
    approve: Annotated[
        bool, Option("--approve", help="Allow full refreshes and whole-DAG reruns.")
    ] = False
    concurrency: Annotated[
        int, Option(metavar="N", min=1, help="How many steps may run at once.")
    ] = 2
    retry: Annotated[
        list[str] | None, Option(metavar="STEP", help="Run again what was rejected or is unknown.")
    ] = None
    assume_done: Annotated[
        list[str] | None, Option(metavar="STEP", help="An unknown or unchecked step went well.")
    ] = None
    by: By = None


@app.command()
def plan(session: Session, asked: Asked, format_: PlanFormat = "text") -> None:
    """Say what to run again and in what order, and draft the customer notices.

    Example: lineage-sentinel backfill plan INC-7 --format markdown
    """
    with working("Planning"), session.last_view(scratch=True) as view:
        from lineage_sentinel.cli.applying import dated_scope
        from lineage_sentinel.queries.plans import plan_document
        from lineage_sentinel.runners.work import work_for

        document = plan_document(view, work_for(view, dated_scope(view, asked)))
    if session.as_json or format_ == "text":
        steps = plans.render_steps(document, view.zone)
        session.show(document, chain(steps, plans.render_notices(document)))
    elif format_ == "markdown":
        emit(plans.markdown(document, view.zone))
    else:
        emit(plans.flowchart(document, view.zone))


@app.command()
def apply(session: Session, asked: Asked, choices: Choices) -> None:
    """Show the plan, ask, and run it. It is safe to kill and to run twice. Exits 1 if it halts.

    Example: lineage-sentinel backfill apply INC-7 --yes
    """
    from lineage_sentinel.cli.applying import run_apply

    uses = () if choices.dry_run else ("warehouses",)
    with session.view(*uses, scratch=True) as view:
        is_done = run_apply(session, view, asked, choices)
    raise Exit(0 if is_done else 1)


@app.command()
def status(
    session: Session,
    incident: Annotated[str, Argument(metavar="INCIDENT", help="Such as INC-7, or BF-3F9A1C.")],
) -> None:
    """Show what has run and what is left. Exits 1 if it has halted.

    Example: lineage-sentinel backfill status INC-7
    """
    from lineage_sentinel.queries.plans import backfill_status, scope_called

    document = session.ask(
        lambda view: backfill_status(view, scope_called(view, incident)), plans.render_status
    )
    raise Exit(1 if document["state"] == "halted" else 0)


@app.command()
def notice(
    session: Session,
    incident: IncidentId,
    consumer: Annotated[
        str | None, Option(metavar="NAME", help="Only this consumer's draft.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write each draft there, as .md and .eml.")
    ] = None,
) -> None:
    """Draft a notice for each affected customer, or once their data is right, a confirmation.

    Example: lineage-sentinel backfill notice INC-7 --out drafts
    """
    from lineage_sentinel.config.problems import did_you_mean
    from lineage_sentinel.queries.drafts import drafts_for
    from lineage_sentinel.queries.plans import scope_called
    from lineage_sentinel.runners.work import work_for

    with working("Planning"), session.view() as view:
        scope = scope_called(view, incident)
        drafts = drafts_for(view, work_for(view, scope))
    if consumer is not None:
        by_name = {draft["consumer"]: draft for draft in drafts["notices"]}
        if consumer not in by_name:
            hint = did_you_mean(consumer, by_name)
            raise NotFoundError(f"{scope.label} affects no T0 consumer {consumer!r}{hint}")
        drafts |= {"notices": [by_name[consumer]], "vendor_requests": []}
    files = list(map(str, write_drafts(scope.label, drafts, out))) if out else []
    document: NoticesJson = {"id": scope.label, **drafts, "files": files}
    session.show(document, _render_drafts(document))


def _render_drafts(drafts: "NoticesJson") -> Lines:
    yield from (text(warning, "yellow") for warning in drafts["warnings"])
    if not drafts["notices"]:
        yield f"{drafts['id']} has reached no customer-facing consumer."
    yield from plans.render_notices(drafts)
    if drafts["files"]:
        yield heading("Written")
        yield from (f"  {path}" for path in drafts["files"])


def write_drafts(label: str, drafts: "DraftsJson", folder: Path) -> list[Path]:
    """A draft that is there already may have been edited, so it is never overwritten."""
    named: list[tuple[str, DraftJson, list[str]]] = []
    for notice in drafts["notices"]:
        named.append((f"{notice['kind']}-{notice['consumer']}", notice, notice["to"]))
    for request in drafts["vendor_requests"]:
        named.append((f"vendor-{request['dataset']['name']}", request, []))
    written = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, draft, to in named:
            stem = re.sub(r"[^\w-]+", "-", f"{label}-{name}")[:80]
            written.append(_write(folder, stem, ".md", f"{draft['text']}\n".encode()))
            written.append(_write(folder, stem, ".eml", as_mail(draft, to)))
    except OSError as error:
        raise UsageError(f"cannot write drafts in {folder}: {error.strerror}") from None
    return written


def as_mail(draft: "DraftJson", to: list[str]) -> bytes:
    """An .eml file that mail programs open as a draft."""
    from email.message import EmailMessage
    from email.policy import SMTP

    mail = EmailMessage(SMTP)
    mail["X-Unsent"] = "1"
    mail["Subject"] = draft["subject"]
    if to:
        mail["To"] = ", ".join(" ".join(address.split()) for address in to)
    mail.set_content(draft["text"].partition("\n")[2].strip() + "\n")
    return mail.as_bytes()


def _write(folder: Path, stem: str, suffix: str, content: bytes) -> Path:
    path, copy = folder / f"{stem}{suffix}", 1
    while path.exists() and path.read_bytes() != content:
        copy += 1
        path = folder / f"{stem}-{copy}{suffix}"
    path.write_bytes(content)
    return path
