"""When the store was watching. Any other time is unknown, and must not be shown as a quiet one."""

from datetime import datetime

import sqlalchemy as sa

from lineage_sentinel.model.log import Downtime
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import EPOCH, Window
from lineage_sentinel.store import tables
from lineage_sentinel.store.history import HistoryQueries
from lineage_sentinel.store.retention import HISTORY, LOG, PruneMarks
from lineage_sentinel.store.view import View

_log = tables.log.c


def watched_since(view: View) -> datetime:
    """When the store began, or from when retention has kept its history."""
    marks = PruneMarks(view.database)
    # A replay loads its project before any event has set the clock.
    first = sa.select(_log.at).where(_log.at > EPOCH).order_by(_log.position).limit(1)
    starts = [at for (at,) in view.database.rows(first)]
    if marks.of(LOG).at > EPOCH:  # the writes outlive the log
        starts += (at for (at,) in view.database.rows(sa.select(sa.func.min(tables.writes.c.at))))
    return max(min(filter(None, starts), default=view.now), marks.of(HISTORY).at)


def first_seen(view: View, dataset: Name) -> datetime | None:
    """Its first write; for a source, the first write of a table that reads it."""
    graph = view.graph
    for tables_to_ask in ([dataset], graph.children(dataset)):
        outputs = (output for name in tables_to_ask for _, output in graph.writers_ever(name))
        if firsts := [output.first_write for output in outputs if output.first_write]:
            return min(firsts)
    return None


def outages(view: View, since: datetime) -> list[Window]:
    """The times with no server up, as far back as the log is kept."""
    since = max(since, PruneMarks(view.database).of(LOG).at)
    found: list[Window] = []
    for position, end, _ in HistoryQueries(view.database).entries(Downtime):
        if end > since:
            before = sa.select(_log.at).where(_log.position < position)
            last = view.database.rows(before.order_by(_log.position.desc()).limit(1))
            found += (Window(max(start, since), end) for (start,) in last)
    return found
