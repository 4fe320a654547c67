"""Each warehouse's daily allowance of queries."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec

from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import MeasureRequest

log = logging.getLogger(__name__)

FILE = ".sentinel-budget.json"

Spent = dict[str, dict[str, int]]  # by day, then by namespace


class Budget:
    """The count is kept in the project folder, so that a restart does not renew it."""

    def __init__(self, project: Project, clock: Callable[[], datetime]) -> None:
        self._project = project
        self._clock = clock
        self._path = project.folder / FILE
        self._lock = threading.Lock()
        self._spent: Spent = {}
        with suppress(OSError, msgspec.DecodeError):
            self._spent = msgspec.json.decode(self._path.read_bytes(), type=Spent)

    def charge(self, request: MeasureRequest) -> None:
        """Raises UsageError, and charges nothing, if too little is left."""
        namespace, zone = request.dataset.namespace, self._project.rules.timezone
        limit = self._project.warehouses[namespace].daily_queries
        if limit is None or not (cost := self._cost(request)):
            return
        with self._lock:
            day = self._clock().astimezone(ZoneInfo(zone)).date().isoformat()
            today = self._spent.get(day, {})
            spent = today.get(namespace, 0)
            if spent + cost > limit:
                raise UsageError(
                    f"not checked: the daily query budget of {namespace} is spent ({spent:,} of"
                    f" {limit:,} used, {cost:,} more needed); raise daily_queries,"
                    f" or wait for midnight in {zone}"
                )
            self._spent = {day: today | {namespace: spent + cost}}
            self._save()

    def _cost(self, request: MeasureRequest) -> int:
        """Known beforehand, so that a request is never cut off half way."""
        cost = sum(
            [
                request.latest is not None,
                request.trusted is not None and request.trusted.action == "stage",
                request.partitions is not None and bool(request.profile or request.suite),
            ]
        )
        if profile := request.profile:
            cost += 1 + sum(rule.query is not None for rule in profile.rules)
            cost += sum(not edges for edges in profile.buckets.values())
        if request.suite:
            with suppress(UsageError):  # measuring reports it
                cost += len(self._project.suite(request.suite.path)["expectations"])
        return cost

    def _save(self) -> None:
        draft = self._path.with_suffix(".tmp")
        try:
            draft.write_bytes(msgspec.json.encode(self._spent))
            draft.replace(self._path)
        except OSError as error:
            log.warning("a restart would renew today's query budget: %s", error)
