"""From an event's acknowledgement to the page's request, at half the sustained rate."""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from statistics import median

from benchmarks.nightly import Nightly, Table, project_files, run_event
from benchmarks.processes import PATIENCE, project
from benchmarks.producers import post
from benchmarks.rows import Row, percentile
from benchmarks.throughput import A_ROUND, TABLES, Sentinel
from lineage_sentinel.model.time import DAY
from tests.support.waiting import wait_until

PAGES, SECONDS = 200, 20
TARGET = 1.0


@contextmanager
def pager() -> Iterator[tuple[str, dict[str, float]]]:
    """A webhook's URL, and when each root's page came."""
    paged: dict[str, float] = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if body["kind"] == "page":
                paged.setdefault(body["root"]["name"], time.perf_counter())
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", paged
        finally:
            server.shutdown()


def files_with(sources: list[Table], url: str) -> dict[str, dict]:
    """A source's page is never held. Each has its own team, or they would fold into a storm."""
    files = project_files()
    routing = files["routing/routing.yml"]
    routing["receivers"]["pager"] = {"type": "webhook", "url": url, "secret": uuid.uuid4().hex}
    routing["consumers"].append({"name": "feed", "tier": "T0", "reads": ["raw.*"]})
    for number, table in enumerate(sources):
        routing["teams"][f"team-{number}"] = {"page": "pager", "ticket": "console"}
        files["expectations/all.yml"]["datasets"].append(
            {"name": table.name, "owner": f"team-{number}", "volume": {"expected": table.rows}}
        )
    return files


def measure(size: float) -> list[Row]:
    healthy = Nightly(TABLES).live()
    sources = [Table(f"raw.source_{number}", []) for number in range(round(PAGES * size))]
    with (
        pager() as (url, paged),
        project(files_with(sources, url)) as folder,
        Sentinel(folder) as sentinel,
    ):
        sentinel.warm_up(healthy, size)
        rounds = (list(islice(healthy, round(A_ROUND * size))) for _ in range(3))
        rate = median(sentinel.posted(events).rate for events in rounds) / 2
        events, places, now = [], {}, datetime.now(UTC)
        for table in sources:
            events += islice(healthy, round(rate * SECONDS / PAGES) - 1)
            places[table.name] = len(events)
            short = table.rows // 10
            events.append(run_event("COMPLETE", table, str(uuid.uuid4()), now, now - DAY, short))
        acknowledged = post(sentinel.port, events, rate)
        wait_until(lambda: paged.keys() >= places.keys(), "the pages", seconds=PATIENCE, every=0.01)
    delays = [paged[name] - acknowledged[place] for name, place in places.items()]
    reached = len(events) / (max(acknowledged.values()) - min(acknowledged.values()))
    ours = f"{len(delays)} pages: median {median(delays):.2f} s, worst {max(delays):.2f} s"
    beside = f"{reached:,.0f} events a second, of {2 * rate:,.0f} sustained"
    return [Row("event to page, 99%", ours, beside, percentile(delays, 99), TARGET, unit=" s")]
