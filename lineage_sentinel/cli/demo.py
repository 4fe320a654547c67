"""The `demo` command: a few words of narration around the server's own documents."""

import json
import shlex
import signal
import sys
import textwrap
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from lineage_sentinel.cli.options import Json, Port
from lineage_sentinel.cli.output import count, indented, table, text
from lineage_sentinel.cli.plans import render_notices, render_steps
from lineage_sentinel.cli.session import Session, emit, say, working
from lineage_sentinel.model.severity import Severity

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

    from lineage_sentinel.queries.documents import NotificationJson
    from lineage_sentinel.queries.incidents import IncidentJson

_PROSE_WIDTH = 76


def demo(
    keep: Annotated[
        Path | None,
        Option(metavar="DIR", help="Leave the project and its store in this new folder."),
    ] = None,
    serve: Annotated[
        bool, Option("--serve", help="Serve the web pages, with sixty days of history.")
    ] = False,
    port: Port = 0,
    as_json: Json = False,
) -> None:
    """Break a small example warehouse, and watch one page and a backfill plan come of it.

    Example: lineage-sentinel demo --keep sentinel-demo
    """
    from lineage_sentinel.demo.story import served_example

    # By default this signal skips every `finally`, which would leave the server running.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if serve:
        _serve(keep, port, as_json=as_json)
        return
    narrator = Narrator(silent=as_json)
    narrator.say(text("Lineage Sentinel demo", "bold"))
    narrator.say(_prose("Starting a server for a small payments warehouse in SQLite..."))
    with served_example(keep, port) as story:
        narrator.scene(
            "All is well",
            f"The nightly jobs send OpenLineage events to {story.server.url}. As each table lands, "
            "the day that was written is checked: by Great Expectations, and at the source by a "
            "monitor, which learns from the four weeks that are there already.",
        )
        story.load_the_past()
        for day in story.healthy_days:
            narrator.ran(story.night(day))

        narrator.scene(
            "A source goes bad",
            "The payment gateway's export leaves out the currency of one merchant's payments. "
            "Every job still succeeds, and nobody has written a check for that column.",
        )
        narrator.ran(story.night(story.bad_day, faulty=True))
        narrator.alarm(story.incident())

        narrator.scene(
            "The source is corrected",
            "The gateway sends the day again and it is loaded. The next night runs as usual.",
        )
        narrator.ran(story.correct_source())
        narrator.ran(story.night(story.next_day))
        summary = story.summary()
    narrator.plan(summary)
    narrator.closing(summary, keep)
    if as_json:
        emit(json.dumps(summary | {"project": keep and str(keep.resolve())}, indent=2))


def _serve(keep: Path | None, port: int, *, as_json: bool) -> None:
    from lineage_sentinel.demo.history import NIGHTS, live_through
    from lineage_sentinel.demo.server import check_port, serving
    from lineage_sentinel.demo.story import example_copy

    check_port(port)  # before the wait, so that one in use is refused at once
    count = len(NIGHTS)
    with example_copy(keep) as folder:
        with working(f"Running {count} nights of jobs and checks") as say:
            live_through(folder, NIGHTS, lambda night: say(f"Night {night} of {count}"))
        with serving(folder, port) as server:
            open_now = server.get("incidents?status=open")["incidents"]
            urls = [f"{server.url}/incidents/{incident['id']}" for incident in open_now]
            addresses = {"url": server.url, "incidents": urls, "project": str(folder)}
            lines = (
                text(f"A small payments warehouse, after {count} nights", "bold"),
                *(text(f"  Open now:     {url}") for url in urls),
                text(f"  Fever chart:  {server.url}/fever"),
                text("Ctrl-C stops it."),
            )
            with suppress(KeyboardInterrupt):
                Session(folder, None, as_json).show(addresses, lines)
                server.wait_until_stopped()


class Narrator:
    def __init__(self, *, silent: bool) -> None:
        self._silent = silent
        self._scenes = 0

    def ran(self, runs: dict[str, Any]) -> None:
        open_now = runs["open_incidents"]
        work = f"{runs['day']}  {count(runs['jobs'], 'job'):<6}  {count(runs['rows'], 'row')}  "
        verdict = count(open_now, "open incident") if open_now else "no open incident"
        self._indented(text(work) + text(verdict, "bold red" if open_now else "green"))

    def alarm(self, incident: "IncidentJson") -> None:
        from lineage_sentinel.checks.wording import without_band

        failures = (
            (hit["check"], hit["dataset"]["name"], hit["column"], without_band(hit["detail"]))
            for hit in incident["breaches"]
        )
        self._indented("", table(("Caught by", "Table", "Column", "Seen"), failures))
        pages = [sent for sent in incident["notifications"] if sent["kind"] == "page"]
        self.scene(
            "On-call hears of the root",
            f"{count(len(incident['affected']), 'table')} failed. That makes "
            f"{count(len(pages), 'page')}, to the team that owns the source.",
        )
        self._notifications(incident, "page", "bold red")
        self.scene("Where the fault is", "One more query finds the rows. It follows the page.")
        said = {section["label"]: section["lines"] for section in incident["sections"]}
        self._indented(*(text(line, "bold") for line in said.get("Where", ())), "")
        self._indented(*said.get("Query", ()))

    def plan(self, summary: dict[str, Any]) -> None:
        self.say("")
        self._notifications(summary["incident"], "resolve", "bold green")
        self.scene(
            "What to run again",
            "New data is good, but whatever was built on the bad day is still wrong, even in "
            "tables that passed their checks.",
        )
        self._indented(*render_steps(summary["plan"], UTC))
        self.scene("What to tell customers")
        self._indented(*render_notices(summary["plan"]))

    def closing(self, summary: dict[str, Any], kept: Path | None) -> None:
        if kept is None:
            self.say("", "To try the other commands: lineage-sentinel demo --keep sentinel-demo")
            return
        incident = summary["incident"]
        label, root = incident["id"], incident["root"]["name"]
        self.say("", "The project, its warehouse and its store are kept. Try:", "")
        self._indented(f"cd {shlex.quote(str(kept))}")
        for command in (f"incidents show {label}", f"backfill plan {label}", f"lineage {root}"):
            self._indented(f"lineage-sentinel {command}")
        self._indented("lineage-sentinel report coverage")

    def _notifications(self, incident: "IncidentJson", kind: str, style: str) -> None:
        for sent in incident["notifications"]:
            if sent["kind"] == kind:
                first, _, rest = _as_sent(sent).partition("\n")
                self._indented(text(first, style), rest)

    def scene(self, title: str, words: str = "") -> None:
        self._scenes += 1
        self.say(text(f"\n{self._scenes}. {title}", "bold cyan"))
        if words:
            self._indented(_prose(words), "")

    def _indented(self, *parts: "RenderableType") -> None:
        plain = (text(part or " ") if isinstance(part, str) else part for part in parts)
        self.say(*(indented(part, 3) for part in plain))

    def say(self, *parts: "RenderableType") -> None:
        if not self._silent:
            say(*parts)


def _prose(words: str) -> "Text":
    return text(textwrap.fill(words, _PROSE_WIDTH), "italic")


def _as_sent(document: "NotificationJson") -> str:
    from lineage_sentinel.model.notifications import Kind, Notification, Section
    from lineage_sentinel.notify.text import plain_text

    notification = Notification(
        datetime.fromisoformat(document["at"]),
        Kind(document["kind"]),
        document["summary"],
        Severity(document["severity"]),
        document["team"],
        document["incident"],
        sections=[Section(**section) for section in document["sections"]],
        runbook=document["runbook"],
    )
    return plain_text(notification)
