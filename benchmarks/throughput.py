"""Events a second over HTTP and RabbitMQ, until the engine has committed the last of them."""

import os
import signal
import sqlite3
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from statistics import median
from typing import NamedTuple

import amqp
import httpx
import kombu

from benchmarks import bare
from benchmarks.nightly import Nightly, project_files
from benchmarks.processes import PATIENCE, QuietServer, cpu_seconds, family, project, running
from benchmarks.producers import post
from benchmarks.rows import Row
from tests.support.broker import AMQP
from tests.support.server import free_port, is_listening
from tests.support.waiting import wait_until

TABLES = 500
WARM_UP = 14_000  # events: two weeks, so that baselines and run times are known
ROUNDS, A_ROUND, CONNECTIONS = 5, 5_000, 64


class Speed(NamedTuple):
    rate: float  # events a second, by the clock
    cpu: float  # seconds for each event

    def __str__(self) -> str:
        return f"{self.rate:,.0f} a second, {self.cpu * 1e6:.0f} µs of CPU each"


class Sentinel(QuietServer):
    def warm_up(self, events: Iterator[bytes], size: float) -> None:
        for _ in range(round(WARM_UP * size / 1000)):
            batch = b"[%s]" % b",".join(islice(events, 1000))
            url = f"{self.url}/api/v1/lineage/batch"
            httpx.post(url, content=batch, timeout=PATIENCE, trust_env=False).raise_for_status()
        self.wait_until_idle(PATIENCE)

    def posted(self, events: list[bytes], connections: int = CONNECTIONS) -> Speed:
        send = partial(post, self.port, events, connections=connections)
        with self.judging(len(events)) as is_done:
            return timed(self.process, len(events), send, is_done)

    @contextmanager
    def judging(self, events: int) -> Iterator[Callable[[], bool]]:
        """Whether the engine has committed so many more. Asking the server would slow it down."""
        with closing(sqlite3.connect(self._project / "sentinel.db")) as store:

            def ask(query: str, *values: int) -> int:
                return store.execute(query, values).fetchone()[0]

            first = ask("SELECT position FROM log_head")
            judged = "SELECT count(*) FROM log WHERE kind = 'event' AND position BETWEEN ? AND ?"

            def is_done() -> bool:
                last = ask("SELECT position FROM progress")
                return last - first >= events and ask(judged, first + 1, last) == events

            yield is_done
            assert not ask("SELECT count(*) FROM outcomes WHERE set_aside"), "the engine failed"


def timed(
    process: subprocess.Popen, events: int, send: Callable[[], object], is_done: Callable[[], bool]
) -> Speed:
    start, used = time.perf_counter(), cpu_seconds(process)
    send()
    wait_until(is_done, "the events to be taken", seconds=PATIENCE, every=0.01)
    return Speed(events / (time.perf_counter() - start), (cpu_seconds(process) - used) / events)


def measure_http(size: float) -> list[Row]:
    events, port = Nightly(TABLES).live(), free_port()
    with (
        project(project_files()) as folder,
        Sentinel(folder) as sentinel,
        closing(bare.Store(folder / "bare.db")) as store,
        running("benchmarks.bare", "http", folder / "bare.db", port) as process,
    ):
        sentinel.warm_up(events, size)
        wait_until(partial(is_listening, port), "the bare endpoint", seconds=PATIENCE, every=0.01)

        def beside(sent: list[bytes], connections: int = CONNECTIONS) -> Speed:
            goal = store.count() + len(sent)
            send = partial(post, port, sent, connections=connections)
            return timed(process, len(sent), send, lambda: store.count() == goal)

        many = _rounds(sentinel.posted, beside, events, size)
        sides = (partial(side, connections=1) for side in (sentinel.posted, beside))
        one = _rounds(*sides, events, size / 2)
        ratio = median(ours.cpu / theirs.cpu for ours, theirs in one)
        return [
            _rate("HTTP events", many, 0.5),
            Row("CPU, one connection", *_sides(one), ratio, 2.5),
        ]


def measure_amqp(size: float) -> list[Row]:
    """Each round's events wait in the queue, so that publishing takes no CPU from the consumer."""
    events, queue = Nightly(TABLES).live(), f"sentinel-benchmark-{uuid.uuid4().hex[:12]}"
    files = project_files()
    files["sentinel.yml"]["broker"] = {"url": AMQP, "queue": queue}
    with (
        _channel(queue, f"{queue}.dead", f"{queue}.bare") as channel,
        project(files) as folder,
        Sentinel(folder) as sentinel,
        closing(bare.Store(folder / "bare.db")) as store,
        running("benchmarks.bare", "amqp", folder / "bare.db", AMQP, f"{queue}.bare") as process,
    ):
        sentinel.warm_up(events, size)

        def ours(sent: list[bytes]) -> Speed:
            with sentinel.judging(len(sent)) as is_done:
                return _drained(channel, queue, sentinel.process, sent, is_done)

        def beside(sent: list[bytes]) -> Speed:
            goal = store.count() + len(sent)
            return _drained(channel, f"{queue}.bare", process, sent, lambda: store.count() == goal)

        return [_rate("RabbitMQ events", _rounds(ours, beside, events, size), 0.25)]


def _rounds(
    ours: Callable[[list[bytes]], Speed],
    beside: Callable[[list[bytes]], Speed],
    events: Iterator[bytes],
    size: float,
) -> list[tuple[Speed, Speed]]:
    """The sides take turns at going first, and the first round is not counted."""
    pairs = []
    for number in range(1 + ROUNDS):
        sent = list(islice(events, round(A_ROUND * size)))
        speeds = {side: side(sent) for side in ((ours, beside) if number % 2 else (beside, ours))}
        pairs += [(speeds[ours], speeds[beside])] if number else []
    return pairs


def _rate(measure: str, pairs: list[tuple[Speed, Speed]], target: float) -> Row:
    ratio = median(ours.rate / theirs.rate for ours, theirs in pairs)
    return Row(measure, *_sides(pairs), ratio, target, at_least=True)


def _sides(pairs: list[tuple[Speed, Speed]]) -> tuple[str, str]:
    ours, theirs = (
        Speed(*map(median, zip(*side, strict=True))) for side in zip(*pairs, strict=True)
    )
    return str(ours), f"bare: {theirs}"


def _drained(
    channel: amqp.Channel,
    queue: str,
    consumer: subprocess.Popen,
    events: list[bytes],
    is_done: Callable[[], bool],
) -> Speed:
    wait_until(
        lambda: channel.queue_declare(queue, passive=True).consumer_count,
        "a consumer",
        seconds=PATIENCE,
        every=0.01,
    )
    pids = family(consumer)

    def send_signal(number: int) -> None:
        for pid in pids:
            os.kill(pid, number)

    send_signal(signal.SIGSTOP)
    try:
        for event in events:
            channel.basic_publish(amqp.Message(event, delivery_mode=2), routing_key=queue)
        channel.tx_commit()
        return timed(consumer, len(events), partial(send_signal, signal.SIGCONT), is_done)
    finally:
        send_signal(signal.SIGCONT)


@contextmanager
def _channel(*queues: str) -> Iterator[amqp.Channel]:
    with kombu.Connection(AMQP) as connection:
        channel = connection.default_channel
        try:
            for queue in queues:
                channel.queue_declare(queue, durable=True, auto_delete=False)
            channel.tx_select()  # a commit returns once the broker has them all on disk
            yield channel
        finally:
            for queue in queues:
                channel.queue_delete(queue)
