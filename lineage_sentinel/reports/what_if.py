"""The pages that a change of project would take away, add or move."""

from collections.abc import Callable

from lineage_sentinel.model.incidents import incident_number
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Kind, Notification
from lineage_sentinel.model.time import DAY, HOUR, SECOND, show_duration, show_time
from lineage_sentinel.reports.report import Cell, Document, Facts, Report, ReportContext, Table

Pair = tuple[Notification, Notification]
_COLUMNS = ("When", "Root", "Team", "Page")


def what_if_report(
    context: ReportContext,
    before: list[Notification],
    after: list[Notification],
    unknown: set[tuple[Name, str]],
    is_recorded: bool,
) -> Report:
    """`is_recorded`: `before` is what was really sent, rather than a run of today's project."""
    old, new = _pages(context, before), _pages(context, after)
    gone, added = list(old), list(new)
    same = _paired(gone, added, lambda a, b: (a.at, a.root, a.team) == (b.at, b.root, b.team))
    moved = _paired(gone, added, lambda a, b: a.root == b.root and abs(a.at - b.at) < DAY)
    moved += _paired(gone, added, lambda a, b: _is_same_fault(context, a, b))
    if context.team is not None:
        old, new, gone, added = (
            [one for one in some if one.team == context.team] for some in (old, new, gone, added)
        )
        same, moved = ([p for p in some if context.team in _teams(p)] for some in (same, moved))
    missed = [one for one in gone if _was_real(context, one)]
    unjudged = sorted(pair for pair in unknown if context.concerns(pair[0]))
    document = context.header() | {
        "before": list(map(_page, old)),
        "after": list(map(_page, new)),
        "unchanged": len(same),
        "gone": list(map(_page, gone)),
        "new": list(map(_page, added)),
        "moved": [{"before": _page(a), "after": _page(b)} for a, b in moved],
        "missed": [_page(one) | {"instead": _instead(one, after)} for one in missed],
        "unknown": [{"dataset": name.to_json(), "check": check} for name, check in unjudged],
    }
    first = "Pages sent" if is_recorded else "Pages under today's project"
    counts: list[tuple[str, Cell]] = [(first, len(old)), ("Under the other project", len(new))]
    blocks = [
        Table("gone", "Would go", _COLUMNS, [_row(context, one) for one in gone]),
        Table("new", "Would appear", _COLUMNS, [_row(context, one) for one in added]),
        Table(
            "moved",
            "Would move",
            (*_COLUMNS[:3], "How"),
            [(*_row(context, a)[:3], _move(a, b)) for a, b in moved],
        ),
        Table(
            "missed",
            "Real incidents that would have paged nobody",
            (*_COLUMNS[:3], "Instead"),
            [(*_row(context, one)[:3], _instead(one, after)) for one in missed],
        ),
        Table(
            "unknown",
            "Unknown: nothing was recorded for these checks to judge",
            ("Dataset", "Check"),
            [(name.name, check) for name, check in unjudged],
        ),
    ]
    title = f"What if, since {show_time(context.period.start, context.zone)}"
    return Report(title, document, [Facts("", [*counts, ("Unchanged", len(same))]), *blocks])


def _pages(context: ReportContext, notifications: list[Notification]) -> list[Notification]:
    start, end = context.period
    return [one for one in notifications if one.kind is Kind.PAGE and start <= one.at <= end]


def _paired(
    old: list[Notification],
    new: list[Notification],
    matches: Callable[[Notification, Notification], bool],
) -> list[Pair]:
    """Takes each pair out of the two lists."""
    pairs = []
    for before in list(old):
        candidates = (after for after in new if matches(before, after))
        if after := min(candidates, key=lambda one: abs(one.at - before.at), default=None):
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
    tickets = (one for one in after if one.kind is Kind.TICKET and one.root == page.root)
    return "a ticket" if any(abs(one.at - page.at) < DAY for one in tickets) else "no ticket either"


def _move(before: Notification, after: Notification) -> str:
    changes = [f"root {after.root}"] * (before.root != after.root)
    changes += [f"to team {after.team}"] * (before.team != after.team)
    if before.at != after.at:
        shift = show_duration(max(abs(after.at - before.at), SECOND))
        changes.append(f"{shift} {'later' if after.at > before.at else 'earlier'}")
    return ", ".join(changes)


def _teams(pair: Pair) -> tuple[str | None, str | None]:
    return pair[0].team, pair[1].team


def _page(page: Notification) -> Document:
    root = page.root.to_json() if page.root else None
    return {"at": page.at.isoformat(), "root": root, "team": page.team, "summary": page.summary}


def _row(context: ReportContext, page: Notification) -> tuple[Cell, ...]:
    return show_time(page.at, context.zone), str(page.root), page.team, page.summary
