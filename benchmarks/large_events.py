"""What the largest bodies cost a server, those that it refuses and those that it takes.

Run from the checkout: python -m benchmarks.large_events
"""

import gzip
import json
import re
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import httpx

from benchmarks.nightly import Table, run_event
from benchmarks.processes import PATIENCE, QuietServer, cpu_seconds, family, project

MIB = 2**20
SETTLED_AFTER = 1  # seconds, by when the engine has had the event


class Case(NamedTuple):
    name: str
    bodies: list[bytes]  # sent at once
    route: str = "lineage"
    encoding: str = "identity"


def event(**more: object) -> bytes:
    now = datetime.now(UTC)
    usual = json.loads(run_event("START", Table("shop.orders", []), str(uuid.uuid4()), now, now))
    return json.dumps(usual | more, separators=(",", ":"), ensure_ascii=False).encode()


def cases() -> Iterator[Case]:
    zipped = gzip.compress(b" " * 1024 * MIB)
    yield Case("1 MB of gzip that unpacks to 1 GiB", [zipped], encoding="gzip")
    yield Case("A million `[`", [b"[" * 1_000_000])
    yield Case("An event with a string of 25 MB", [event(plan="x" * 25_000_000)])
    yield Case("An event with 20 million empty inputs, 60 MB", [event(inputs=[{}] * 20_000_000)])
    elements = json.dumps([{}] * 1_900_000).encode()
    yield Case("A batch of 1.9 million elements", [elements], route="lineage/batch")
    yield Case("16 events of 63 MiB at once", [event(plan="x" * 63 * MIB) for _ in range(16)])
    yield Case("An event of 63 MiB with an emoji in its text", [event(plan="x" * 63 * MIB + "🙂")])


def answers(server: QuietServer, case: Case) -> str:
    def post(body: bytes) -> int:
        url, headers = f"{server.url}/api/v1/{case.route}", {"Content-Encoding": case.encoding}
        return httpx.post(url, content=body, headers=headers, timeout=PATIENCE).status_code

    with ThreadPoolExecutor(len(case.bodies)) as senders:
        statuses = Counter(senders.map(post, case.bodies))
    return ", ".join(f"{count} of {status}" for status, count in sorted(statuses.items()))


def peak_mib(server: QuietServer) -> float:
    """The sum of its processes' peaks, though they need not have come at the same moment."""
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in family(server.process))
    peaks = (kib for status in statuses for kib in re.findall(r"VmHWM:\s*(\d+)", status))
    return sum(map(int, peaks)) / 1024


def main() -> None:
    with project({"sentinel.yml": {}}) as folder, QuietServer(folder, afresh=True) as server:
        time.sleep(SETTLED_AFTER)
        print(f"It began at {peak_mib(server):.0f} MiB.")
        for case in cases():
            before = cpu_seconds(server.process)
            answered = answers(server, case)
            time.sleep(SETTLED_AFTER)
            cpu = cpu_seconds(server.process) - before
            print(f"| {case.name} | {answered} | {cpu:.2f} s | {peak_mib(server):.0f} MiB |")


if __name__ == "__main__":
    main()
