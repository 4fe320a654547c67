"""Whether the work follows the change, in each of the awkward shapes, and its slowest entry."""

import json
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.awkward import FIRST_NIGHT, RULES, SHAPES, Arrivals
from benchmarks.rows import Row
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.engine.engine import Engine
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.model.log import Payload, RulesLoaded, Tick
from lineage_sentinel.store.database import Database, chunks
from lineage_sentinel.store.driver import BATCH, Driver
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.records import collecting_rarely

LARGE = 2_000

Entries = list[tuple[datetime, Payload]]


class Cost(NamedTuple):
    """In seconds of CPU."""

    total: float
    slowest: float  # of one entry, or of the timers of one moment


def entries_of(arrivals: Arrivals) -> Entries:
    entries: Entries = [(FIRST_NIGHT, RulesLoaded(Rules.from_document(RULES).document))]
    for arrival in arrivals:
        if isinstance(arrival, dict):
            event = parse_event(json.dumps(arrival).encode(), False)
            arrival = event.time, event
        entries.append((max(arrival[0], entries[-1][0]), arrival[1]))
    return entries


def feed(database: Database, entries: Entries) -> Engine:
    log, lease = Log(database), Lease(database, lambda: FIRST_NIGHT)
    lease.take()
    driver = Driver(database, lease)
    for batch in chunks(entries, BATCH):
        if driver.apply(list(filter(None, log.append(batch)))).faults:
            raise RuntimeError("the engine set an entry aside")
    return driver.engine


def measure(size: float) -> list[Row]:
    return list(_rows(round(LARGE * size)))


def _rows(large: int) -> Iterator[Row]:
    for name, shape in SHAPES.items():
        few, many = (_cost(entries_of(shape(count))) for count in (large // 10, large))
        ours = f"{many.total:.3g} s at {large:,}; slowest entry {many.slowest * 1e3:.0f} ms"
        beside = f"{few.total:.3g} s at {large // 10:,}"
        yield Row(f"{name}, ten times the size", ours, beside, many.total / few.total, 15)


def _cost(entries: Entries) -> Cost:
    apply, seconds = Engine.apply, []

    def timed(engine, entry, skip_timers=()):
        # As in a server, where a tick comes for each timer that falls due between two entries.
        while True:
            due, start = engine.next_timer, time.process_time()
            is_tick = due is not None and due < entry.at
            tick = entry._replace(at=due, position=engine.state.head.position, payload=Tick())
            apply(engine, tick if is_tick else entry, skip_timers)
            seconds.append(time.process_time() - start)
            if not is_tick:
                return

    with (
        TemporaryDirectory() as folder,
        closing(Database(f"sqlite:///{folder}/store.db")) as database,
        patch.object(Engine, "apply", timed),
        collecting_rarely(),
    ):
        start = time.process_time()
        feed(database, entries)
        return Cost(time.process_time() - start, max(seconds))
