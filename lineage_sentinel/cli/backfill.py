"""The `backfill` commands."""

import re
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from lineage_sentinel.cli import plans
from lineage_sentinel.cli.options import By, IncidentId, Namespace
from lineage_sentinel.cli.output import Lines, emit, heading, text, working
from lineage_sentinel.cli.session import Session, operator
from lineage_sentinel.model.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from lineage_sentinel.queries.drafts import DraftJson, DraftsJson, NoticesJson

app = Typer(help="Plan and run the backfill that a fault needs.", no_args_is_help=True)

Subject = Annotated[
    str | None, Argument(metavar="INCIDENT", help="Such as INC-7; or give --dataset instead.")
]
Dataset = Annotated[
    str | None, Option(metavar="DATASET", help="Repair this dataset, without an incident.")
]
From = Annotated[str | None, Option("--from", metavar="TIME", help="The start of its bad data.")]
To = Annotated[str | None, Option("--to", metavar="TIME", help="The end of it, exclusive.")]
Onset = Annotated[str | None, Option(metavar="TIME", help="When the first bad write was made.")]
Restoration = Annotated[
    str | None, Option(metavar="TIME", help="When the root was good again; `now` will do.")
]


class PlanFormat(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    MERMAID = "mermaid"


@app.command()
def plan(
    session: Session,
    incident: Subject = None,
    dataset: Dataset = None,
    start: From = None,
    end: To = None,
    onset: Onset = None,
    restoration: Restoration = None,
    format_: Annotated[PlanFormat, Option("--format", help="How to print it.")] = PlanFormat.TEXT,
    namespace: Namespace = None,
) -> None:
    """Say what to run again and in what order, and draft the customer notices.

    Example: lineage-sentinel backfill plan INC-7 --format markdown
    """
    from lineage_sentinel.cli.applying import Asked
    from lineage_sentinel.queries.plans import plan_document
    from lineage_sentinel.runners.work import work_for
    from lineage_sentinel.store.records import collector_paused

    asked = Asked(incident, dataset, namespace, start, end, onset, restoration)
    with working("Planning"), collector_paused(), session.view(scratch=True) as view:
        document = plan_document(view, work_for(view, asked.dated_scope(view)))
    if session.as_json or format_ is PlanFormat.TEXT:
        steps = plans.render_steps(document, view.zone)
        session.show(document, chain(steps, plans.render_notices(document)))
    elif format_ is PlanFormat.MARKDOWN:
        emit(plans.markdown(document, view.zone))
    else:
        emit(plans.flowchart(document, view.zone))


@app.command()
def apply(
    session: Session,
    incident: Subject = None,
    dataset: Dataset = None,
    start: From = None,
    end: To = None,
    onset: Onset = None,
    restoration: Restoration = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and run nothing.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    approve: Annotated[
        bool, Option("--approve", help="Allow full refreshes and whole-DAG reruns.")
    ] = False,
    concurrency: Annotated[
        int, Option(metavar="N", min=1, help="How many steps may run at once.")
    ] = 2,
    retry: Annotated[
        list[str] | None, Option(metavar="STEP", help="Run again what was rejected or is unknown.")
    ] = None,
    assume_done: Annotated[
        list[str] | None, Option(metavar="STEP", help="An unknown or unchecked step went well.")
    ] = None,
    by: By = None,
    namespace: Namespace = None,
) -> None:
    """Show the plan, ask, and run it. It is safe to kill and to run twice. Exits 1 if it halts.

    Example: lineage-sentinel backfill apply INC-7 --yes
    """
    from lineage_sentinel.cli.applying import Asked, Choices, run_apply
    from lineage_sentinel.runners.steps import ApplyOptions

    asked = Asked(incident, dataset, namespace, start, end, onset, restoration)
    options = ApplyOptions(operator(by), concurrency)
    options.retry, options.assume_done = frozenset(retry or ()), frozenset(assume_done or ())
    uses = () if dry_run else ("warehouses",)
    with session.view(*uses, scratch=True) as view:
        is_done = run_apply(session, view, asked, options, Choices(dry_run, yes, approve))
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
    named: list[tuple[str, DraftJson, list[str]]] = [
        (f"{draft['kind']}-{draft['consumer']}", draft, draft["to"]) for draft in drafts["notices"]
    ]
    named += [
        (f"vendor-{draft['dataset']['name']}", draft, []) for draft in drafts["vendor_requests"]
    ]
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
