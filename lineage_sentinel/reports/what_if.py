"""The pages that a change of project would take away, add or move."""

from collections import Counter
from collections.abc import Callable
from typing import TypedDict

from lineage_sentinel.model.incidents import incident_number
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.model.notifications import Kind, Notification
from lineage_sentinel.model.time import DAY, HOUR, SECOND, show_duration, show_time
from lineage_sentinel.reports.changes import AlertRefJson
from lineage_sentinel.reports.report import Cell, HeaderJson, Report, ReportContext

Pair = tuple[Notification, Notification]
_Match = Callable[[Notification, Notification], bool]
_PLACE = ("When", "Root", "Team")


PageJson = TypedDict(
    "PageJson", {"at": str, "root": NameJson | None, "team": str | None, "summary": str}
)
MovedJson = TypedDict("MovedJson", {"before": PageJson, "after": PageJson})
HeldJson = TypedDict("HeldJson", {"dataset": NameJson, "before": int, "after": int})
TicketsJson = TypedDict("TicketsJson", {"before": int, "after": int})


class MissedJson(PageJson):
    instead: str


class WhatIfJson(HeaderJson):
    before: list[PageJson]
    after: list[PageJson]
    unchanged: int
    gone: list[PageJson]
    new: list[PageJson]
    moved: list[MovedJson]
    missed: list[MissedJson]
    unknown: list[AlertRefJson]
    tickets: TicketsJson
    held: list[HeldJson] | None


def what_if_report(
    context: ReportContext,
    before: list[Notification],
    after: list[Notification],
    unknown: set[tuple[Name, str]],
    is_recorded: bool,
    held: tuple[Counter[Name], Counter[Name]] | None,
) -> Report[WhatIfJson]:
    """`is_recorded`: `before` is what was really sent, rather than a run of today's project.

    `held` counts the writes held under each project, where both were run.
    """
    old, new = _pages(context, before), _pages(context, after)
    gone, added = list(old), list(new)
    same = _paired(gone, added, lambda a, b: (a.at, a.root, a.team) == (b.at, b.root, b.team))
    moved = _paired(gone, added, lambda a, b: a.root == b.root and abs(a.at - b.at) < DAY)
    moved += _paired(gone, added, lambda a, b: _is_same_fault(context, a, b))
    if context.team is not None:
        old, new, gone, added = (
            [page for page in pages if context.is_for(page.team)]
            for pages in (old, new, gone, added)
        )
        same = [pair for pair in same if any(context.is_for(page.team) for page in pair)]
        moved = [pair for pair in moved if any(context.is_for(page.team) for page in pair)]
    missed = [page for page in gone if _was_real(context, page)]
    unjudged = sorted(pair for pair in unknown if context.concerns(pair[0]))
    document: WhatIfJson = {
        **context.header(),
        "before": list(map(_page, old)),
        "after": list(map(_page, new)),
        "unchanged": len(same),
        "gone": list(map(_page, gone)),
        "new": list(map(_page, added)),
        "moved": [{"before": _page(a), "after": _page(b)} for a, b in moved],
        "missed": [{**_page(page), "instead": _instead(page, after)} for page in missed],
        "unknown": [{"dataset": name.to_json(), "check": check} for name, check in unjudged],
        "tickets": {"before": _tickets(context, before), "after": _tickets(context, after)},
        "held": _held(context, *held) if held else None,
    }
    report = Report(f"What if, since {show_time(context.period.start, context.zone)}", document)
    counts = report.facts()
    counts.add("Pages sent" if is_recorded else "Pages under today's project", len(old))
    counts.add("Under the other project", len(new))
    counts.add("Unchanged", len(same))
    counts.add("Tickets", "{before:,}, and {after:,} under the other".format(**document["tickets"]))
    for name, title, pages in (("gone", "Would go", gone), ("new", "Would appear", added)):
        table = report.table(name, title, (*_PLACE, "Page"))
        table.rows = [_row(context, page, page.summary) for page in pages]
    table = report.table("moved", "Would move", (*_PLACE, "How"))
    table.rows = [_row(context, page, _move(page, moved_to)) for page, moved_to in moved]
    title = "Real incidents that would have paged nobody"
    table = report.table("missed", title, (*_PLACE, "Instead"))
    table.rows = [_row(context, page, _instead(page, after)) for page in missed]
    title = "Unknown: nothing was recorded for these checks to judge"
    table = report.table("unknown", title, ("Dataset", "Check"))
    table.rows = [(context.names.shown(dataset), check) for dataset, check in unjudged]
    if document["held"] is not None:
        table = report.table("held", "Writes held", ("Dataset", "Today", "Under the other"))
        table.if_empty = "The same number of each dataset."
        table.rows = [
            (context.names.shown(row["dataset"]), row["before"], row["after"])
            for row in document["held"]
        ]
    return report


def _tickets(context: ReportContext, notifications: list[Notification]) -> int:
    start, end = context.period
    tickets = (sent for sent in notifications if sent.kind is Kind.TICKET and sent.incident)
    return sum(start <= sent.at <= end and context.team in (None, sent.team) for sent in tickets)


def _held(context: ReportContext, before: Counter[Name], after: Counter[Name]) -> list[HeldJson]:
    return [
        {"dataset": dataset.to_json(), "before": before[dataset], "after": after[dataset]}
        for dataset in sorted(filter(context.concerns, before | after))
        if before[dataset] != after[dataset]
    ]


def _pages(context: ReportContext, notifications: list[Notification]) -> list[Notification]:
    start, end = context.period
    return [sent for sent in notifications if sent.kind is Kind.PAGE and start <= sent.at <= end]


def _paired(old: list[Notification], new: list[Notification], matches: _Match) -> list[Pair]:
    """Matches pages with the nearest in time, and removes each pair from the two lists."""
    pairs = []
    for before in list(old):
        candidates = (after for after in new if matches(before, after))
        if after := min(candidates, key=lambda page: abs(page.at - before.at), default=None):
            old.remove(before)
            new.remove(after)
            pairs.append((before, after))
    return pairs


def _is_same_fault(context: ReportContext, before: Notification, after: Notification) -> bool:
    if before.root is None or after.root is None or abs(before.at - after.at) > HOUR:
        return False
    graph = context.graph
    return after.root in graph.upstream(before.root) | graph.downstream(before.root)


def _was_real(context: ReportContext, page: Notification) -> bool:
    """A page counts as real until a review says that it needed no action."""
    sent = context.history.notifications(since=page.at)
    recorded = next((n for n in sent if n.root == page.root and n.at - page.at < DAY), None)
    number = incident_number(recorded.incident or "") if recorded else None
    incident = context.history.incident(number) if number else None
    return incident is not None and not incident.was_false_alarm


def _instead(page: Notification, after: list[Notification]) -> str:
    tickets = (sent for sent in after if sent.kind is Kind.TICKET and sent.root == page.root)
    is_ticketed = any(abs(ticket.at - page.at) < DAY for ticket in tickets)
    return "a ticket" if is_ticketed else "no ticket either"


def _move(before: Notification, after: Notification) -> str:
    changes = []
    if before.root != after.root:
        changes.append(f"root {after.root}")
    if before.team != after.team:
        changes.append(f"to team {after.team}")
    if before.at != after.at:
        shift = show_duration(max(abs(after.at - before.at), SECOND))
        changes.append(f"{shift} {'later' if after.at > before.at else 'earlier'}")
    return ", ".join(changes)


def _page(page: Notification) -> PageJson:
    root = page.root.to_json() if page.root else None
    return {"at": page.at.isoformat(), "root": root, "team": page.team, "summary": page.summary}


def _row(context: ReportContext, page: Notification, words: str) -> tuple[Cell, ...]:
    root = context.names.shown(page.root) if page.root else None
    return show_time(page.at, context.zone), root, page.team, words
