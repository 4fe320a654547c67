"""Producers. Each sends an event until it is acknowledged, and never after, so a loss shows."""

import json
import queue
import random
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import httpx

from lineage_sentinel.config.connections import BrokerSettings
from lineage_sentinel.intake.amqp_connection import Publisher
from lineage_sentinel.model.errors import UnavailableError

_PRODUCERS = 2  # of each kind


class Load:
    def __init__(self, urls, broker):
        self._urls, self._broker = urls, BrokerSettings(**broker)
        self._waiting = {"http": queue.SimpleQueue(), "broker": queue.SimpleQueue()}
        self._ended = threading.Event()
        ways = (self._post, self._publish) * _PRODUCERS
        self._threads = [threading.Thread(target=one) for one in ways]
        self.given = 0
        self.acknowledged = []  # (way, run id, event type)
        self.statuses = []  # of the HTTP answers that were not 200

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        for thread in self._threads:
            thread.join()

    def give(self, events, chance):
        """Each takes either way, so even the two events of one run may pass each other."""
        for event in events:
            self.given += 1
            self._waiting[chance.choice(list(self._waiting))].put(event)

    @property
    def is_done(self):
        return len(self.acknowledged) == self.given

    @property
    def ways(self):
        return Counter(way for way, *_ in self.acknowledged)

    def _post(self):
        def send(body):
            answer = client.post(f"{random.choice(self._urls)}/api/v1/lineage", content=body)
            if not answer.is_success:
                self.statuses.append(answer.status_code)
            answer.raise_for_status()

        with httpx.Client(trust_env=False, timeout=5) as client:
            self._produce("http", send)

    def _publish(self):
        with closing(Publisher(self._broker, self._broker.queue)) as publisher:
            self._produce("broker", publisher.publish)

    def _produce(self, way, send):
        event = None
        while not self._ended.is_set():
            with suppress(queue.Empty):
                event = event or self._waiting[way].get(timeout=0.2)
                try:
                    send(json.dumps(event).encode())
                except (httpx.HTTPError, UnavailableError):
                    time.sleep(0.1)
                else:
                    self.acknowledged.append((way, event["run"]["runId"], event["eventType"]))
                    event = None
