"""Another team's pages and gate, while a live server takes in each awkward shape of work."""

import json
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http.client import HTTPConnection
from itertools import chain
from typing import NamedTuple

from benchmarks import awkward
from benchmarks.latency import pager
from benchmarks.nightly import Table, run_event
from benchmarks.processes import PATIENCE, QuietServer, project
from benchmarks.rows import Row, percentile
from lineage_sentinel.model.time import DAY
from lineage_sentinel.store.database import chunks
from tests.support.waiting import wait_until

SIZE, A_BATCH = 2_000, 500
# Those that are made of events alone: a live server's clock cannot be moved.
SHAPES = ("bad hub", "bad hub mended", "bad line", "bad layers", "bad inputs", "many roots")
SHAPES += ("many outputs", "many writers", "bad for days", "bad columns", "new paths")
SHAPES += ("one off jobs", "one off tables")
PAGE_EVERY, GATE_EVERY, TEAMS = 0.25, 0.02, 400
PAGE_TARGET, GATE_TARGET = 1.0, 200
_OTHERS = [Table(f"other.source_{number}", []) for number in range(TEAMS)]
_GATED = Table("other.gated", [])


class Delays(NamedTuple):
    pages: list[float]  # seconds
    gates: list[float]  # milliseconds


def measure(size: float) -> list[Row]:
    shapes = {name: awkward.SHAPES[name](round(SIZE * size)) for name in SHAPES}
    return measure_shapes(shapes, awkward.RULES)


def measure_shapes(shapes: dict[str, Iterable[object]], rules: dict) -> list[Row]:
    delays = {}
    for name, arrivals in shapes.items():
        events = [json.dumps(one).encode() for one in arrivals if isinstance(one, dict)]
        pages, gates = delays[name] = _beside(events, rules)
        print(f"  {name}: {_summary(pages, gates)}", file=sys.stderr)

    def row(what: str, field: str, target: float, unit: str) -> Row:
        each = {name: getattr(taken, field) for name, taken in delays.items()}
        worst, every = max(each, key=lambda name: max(each[name])), [*chain(*each.values())]
        ours = f"{len(every):,} {field}: median {percentile(every, 50):.3g}{unit}"
        beside = f"worst {max(every):.3g}{unit}, in {worst}"
        return Row(f"{what}, 99%", ours, beside, percentile(every, 99), target, unit=unit)

    return [
        row("another team's page in a storm", "pages", PAGE_TARGET, " s"),
        row("the gate in a storm", "gates", GATE_TARGET, " ms"),
    ]


def _beside(events: list[bytes], rules: dict) -> Delays:
    sent: dict[str, float] = {}
    gates: list[float] = []
    is_over, unsent = threading.Event(), iter(_OTHERS)

    def page(line: HTTPConnection) -> None:
        if table := next(unsent, None):
            sent[table.name] = time.perf_counter()
            _ask(line, "POST", "/api/v1/lineage", _landed(table, table.rows // 10))

    def gate(line: HTTPConnection) -> None:
        asked, answer = time.perf_counter(), {"pending": True}
        while answer["pending"]:  # the engine is too far behind to say, so a caller asks again
            answer = json.loads(_ask(line, "GET", f"/api/v1/gate?name={_GATED.name}"))
        gates.append(1000 * (time.perf_counter() - asked))
        assert answer["open"], answer

    def repeat(ask: Callable[[HTTPConnection], None], every: float) -> None:
        line = HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)
        ask(line)
        while not is_over.wait(every):
            ask(line)

    with (
        pager() as (url, paged),
        project(_files(rules, url)) as folder,
        QuietServer(folder) as server,
        ThreadPoolExecutor() as pool,
    ):
        line = HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)
        _ask(line, "POST", "/api/v1/lineage", _landed(_GATED, _GATED.rows))
        page(line)  # the first of each loads code
        gate(line)
        wait_until(lambda: paged, "the first page", every=0.01)
        sent.clear()
        gates.clear()
        others = pool.submit(repeat, page, PAGE_EVERY), pool.submit(repeat, gate, GATE_EVERY)
        try:
            for batch in chunks(events, A_BATCH):
                _ask(line, "POST", "/api/v1/lineage/batch", b"[%s]" % b",".join(batch))
            server.wait_until_idle(PATIENCE)
        finally:
            is_over.set()
        for other in others:
            other.result()
        wait_until(lambda: paged.keys() >= sent.keys(), "the pages", seconds=PATIENCE, every=0.01)
    return Delays([paged[name] - at for name, at in sent.items()], gates)


def _landed(table: Table, rows: int) -> bytes:
    now = datetime.now(UTC)
    return run_event("COMPLETE", table, str(uuid.uuid4()), now, now - DAY, rows)


def _ask(line: HTTPConnection, method: str, path: str, body: bytes | None = None) -> bytes:
    line.request(method, path, body)
    answer = line.getresponse()
    text = answer.read()
    assert answer.status == 200, text
    return text


def _files(rules: dict, url: str) -> dict[str, dict]:
    """Each of the other sources has its own team, or their pages would fold into a storm."""
    hook = {"type": "webhook", "url": url, "secret": uuid.uuid4().hex}
    teams = {table.name: {"page": "pager", "ticket": "console"} for table in (*_OTHERS, _GATED)}
    contracts = [
        {"name": table.name, "owner": table.name, "volume": {"expected": table.rows}}
        for table in (*_OTHERS, _GATED)
    ]
    return {
        "expectations/all.yml": {"datasets": [*rules["datasets"], *contracts]},
        "routing/routing.yml": {
            "receivers": rules["receivers"] | {"pager": hook},
            "teams": rules["teams"] | teams,
            "consumers": [*rules["consumers"], {"name": "feed", "tier": "T0", "reads": "other.*"}],
        },
    }


def _summary(pages: list[float], gates: list[float]) -> str:
    gate = f"median {percentile(gates, 50):.0f} ms, worst {max(gates):.0f} ms"
    return f"{len(pages)} pages, worst {max(pages):.2f} s; {len(gates)} gates, {gate}"
