"""How much a served store grows, beside the bytes of the events that were sent to it."""

from contextlib import closing
from datetime import UTC, datetime
from itertools import islice

from benchmarks.monitored import bytes_in_use
from benchmarks.nightly import Nightly, project_files
from benchmarks.processes import project
from benchmarks.rows import Row
from lineage_sentinel.config.loader import load_project
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.model.log import Payload, RulesLoaded, Served
from lineage_sentinel.model.time import DAY
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.driver import Driver
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log

TABLES, TARGET = 500, 1.2
WARM_UP, COUNTED = 21, 14  # nights; after three weeks, each job has as many tries as it keeps
_FIRST_END = datetime(2026, 1, 5, 11, tzinfo=UTC)
_AT_ONCE = 1_000  # events to a commit


def measure(size: float) -> list[Row]:
    nightly = Nightly(round(TABLES * size))
    with project(project_files()) as folder:
        loaded, store = load_project(folder), folder / "sentinel.db"
        with closing(Database(loaded.database)) as database:
            server = _Server(database)
            server.enter([(_FIRST_END - DAY, RulesLoaded(loaded.rules.document))])
            server.enter([(_FIRST_END - DAY, Served())])
            server.take_nights(nightly, 0, WARM_UP)
            before = bytes_in_use(store)
            events, sent = server.take_nights(nightly, WARM_UP, COUNTED)
            added = bytes_in_use(store) - before
    ours, beside = f"{added / events:,.0f} bytes an event", f"sent: {sent / events:,.0f}"
    return [Row("growth of a served store", ours, beside, added / sent, TARGET)]


class _Server:
    def __init__(self, database: Database) -> None:
        lease = Lease(database, lambda: _FIRST_END)
        lease.take()
        self._log, self._driver = Log(database), Driver(database, lease)

    def take_nights(self, nightly: Nightly, first: int, nights: int) -> tuple[int, int]:
        """Returns the events and the bytes that were sent, without those that were sent twice."""
        sent = dict.fromkeys(nightly.history(nights, _FIRST_END + (first + nights - 1) * DAY))
        events = map(parse_event, sent)
        while batch := list(islice(events, _AT_ONCE)):
            self.enter([(event.time, event) for event in batch])
        return len(sent), sum(map(len, sent))

    def enter(self, items: list[tuple[datetime, Payload]]) -> None:
        self._driver.apply(list(filter(None, self._log.append(items))))
