"""The most queries that a warehouse may be sent in a day."""

import logging
import threading
from contextlib import suppress
from zoneinfo import ZoneInfo

import msgspec

from lineage_sentinel.clock import Clock
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.warehouse.metadata import queries_for

logger = logging.getLogger(__name__)

_KEPT_FOR_CHECKS = 0.1  # of a daily budget; no search for a segment uses it
_BUDGET_FILE = ".sentinel-budget.json"

Spent = dict[str, dict[str, int]]  # by day, then by namespace


class Budget:
    """Each warehouse's daily queries, counted in a file so that a restart does not renew them."""

    def __init__(self, project: Project, clock: Clock) -> None:
        self._project = project
        self._clock = clock
        self._path = project.folder / _BUDGET_FILE
        self._lock = threading.Lock()
        self._spent: Spent = {}
        with suppress(OSError, msgspec.DecodeError):
            self._spent = msgspec.json.decode(self._path.read_bytes(), type=Spent)

    def charge(self, request: MeasureRequest) -> str | None:
        """Returns the day that it charged. Raises UsageError if too little is left."""
        namespace, zone = request.dataset.namespace, self._project.rules.timezone
        limit = self._project.warehouses[namespace].daily_queries
        if limit is None or not (cost := self._cost(request)):
            return None
        with self._lock:
            day = self._today()
            today = self._spent.get(day, {})
            spent = today.get(namespace, 0)
            if request.segments and spent + cost > limit * (1 - _KEPT_FOR_CHECKS):
                raise UsageError(f"the last of {namespace}'s daily_queries are kept for checks")
            if spent + cost > limit:
                raise UsageError(
                    f"not checked: the daily query budget of {namespace} is spent ({spent:,} of"
                    f" {limit:,} used, {cost:,} more needed); raise daily_queries,"
                    f" or wait for midnight in {zone}"
                )
            self._spent = {day: today | {namespace: spent + cost}}
            self._save()
        return day

    def settle(self, request: MeasureRequest, day: str | None, answer: list[Measurement]) -> None:
        """Puts the queries that a suite really took in place of those that it was charged.

        Held windows are charged only now, so that many of them never keep a write unchecked.
        """
        taken = refund = 0
        for whole in answer:
            if whole.queries is not None:
                taken, refund = taken + whole.queries, self._suite_cost(request)
            if whole.parts:
                asked = request.held_parts(whole.source, request.window or whole.window)
                for part, measured in zip(asked, whole.parts, strict=True):
                    taken += self._cost(part) if measured.queries is None else measured.queries
            for measurement in (whole, *whole.parts):
                measurement.queries = None
        if day is None or not (taken or refund):
            return
        with self._lock:
            now, namespace = self._today(), request.dataset.namespace
            today = self._spent.get(now, {})
            spent = today.get(namespace, 0) + taken - (refund if now == day else 0)
            self._spent = {now: today | {namespace: spent}}
            self._save()

    def _today(self) -> str:
        return self._clock().astimezone(ZoneInfo(self._project.rules.timezone)).date().isoformat()

    def _cost(self, request: MeasureRequest) -> int:
        """The queries that it will take, counted first so that no request is cut off half way."""
        cost = queries_for(request, self._project.warehouses[request.dataset.namespace])
        if request.segments is not None:
            cost += 2  # a sample of the first rows, and the scan
        if request.latest is not None:
            cost += 1
        if request.trusted is not None and request.trusted.action == "stage":
            cost += 1
        if request.partitions is not None and (request.profile or request.suite):
            cost += 1
        if profile := request.profile:
            cost += 1 + sum(rule.query is not None for rule in profile.rules)
            cost += sum(not edges for edges in profile.buckets.values())
        return cost + self._suite_cost(request)

    def _suite_cost(self, request: MeasureRequest) -> int:
        """Before it runs, nobody knows what screening will pass."""
        if request.suite is None:
            return 0
        screens = self._project.warehouses[request.dataset.namespace].screen_suites
        try:
            return len(self._project.suite(request.suite.path)["expectations"]) + int(screens)
        except UsageError:  # measuring reports it
            return 0

    def _save(self) -> None:
        draft = self._path.with_suffix(".tmp")
        try:
            draft.write_bytes(msgspec.json.encode(self._spent))
            draft.replace(self._path)
        except OSError as error:
            logger.warning("a restart would renew today's query budget: %s", error)
