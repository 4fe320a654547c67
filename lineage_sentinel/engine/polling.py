"""Freshness from `max(column)`, for tables whose writes no event reports in time."""

from dataclasses import dataclass
from datetime import datetime

from lineage_sentinel.checks.freshness import why_unusable
from lineage_sentinel.checks.requests import stored_as
from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.engine.sources import Sources
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.lineage.updater import LineageUpdater
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.measurements import LATEST, LatestTask, MeasureRequest, Poll
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.model.tracking import Timer

POLL = "poll"


@dataclass
class Polling(UsesSnapshot):
    _updater: LineageUpdater
    _judging: Judging
    _sources: Sources

    def watch(self, dataset: Name) -> None:
        promise = self._catalog.contract(dataset).freshness
        polled = promise is not None and promise.check_every and self._state.head.live
        self._state.timers.set(Timer(POLL, dataset), self._state.now if polled else None)

    def due(self, dataset: Name) -> None:
        promise = self._catalog.contract(dataset).freshness
        if promise is not None and promise.check_every:
            self.ask(dataset)  # the timer goes on without a warehouse, since one may be added
            self._state.timers.set(Timer(POLL, dataset), self._state.now + promise.check_every)

    def ask(self, dataset: Name, *, urgent: bool = False) -> bool:
        """Returns whether an answer will come."""
        contract, stored = self._catalog.contract(dataset), stored_as(dataset, self._catalog)
        column = contract.freshness and contract.freshness.column
        if not column or stored is None or not self._state.head.live:
            return False
        poll = self._state.polls.save(dataset, self._state.polls.get(dataset) or Poll())
        if poll.request is None:
            request = MeasureRequest(0, 0, stored, contract.table, urgent=urgent)
            request.timezone = self._catalog.rules.timezone
            request.latest = LatestTask(column, contract.format_of(column))
            poll.request = self._state.ask(request)
        return True

    def answered(self, answer: Measured) -> Name | None:
        """Returns the dataset that was asked about."""
        polls = self._state.polls
        dataset = next((name for name in polls if polls[name].request == answer.request), None)
        if dataset is None:
            return None
        poll = polls.save(dataset, polls[dataset])
        poll.request = None
        for measurement in answer.measurements:
            if error := why_unusable(measurement, self._state.now):
                finding = Finding("freshness", Status.ERROR, detail=error, source=LATEST)
                self._state.add_to_digest(dataset, finding, measurement.at, key=LATEST)
            elif measurement.latest is not None and measurement.latest > (poll.latest or EPOCH):
                self._advanced(dataset, min(measurement.latest, self._state.now), poll)
                poll.latest = measurement.latest
        poll.answered_at = self._state.now
        return dataset

    def _advanced(self, dataset: Name, latest: datetime, poll: Poll) -> None:
        promise = self._catalog.contract(dataset).freshness
        # A column of dates never reaches today. That it has moved on shows that data has landed.
        has_moved = poll.latest is not None and promise is not None and promise.max_age is None
        seen_lately = poll.answered_at is not None and promise is not None and promise.check_every
        self._updater.declare(dataset)
        facts = self._state.datasets.save(dataset, self._state.datasets[dataset])
        landed = self._state.now if has_moved and seen_lately else latest
        facts.fresh_at = max(landed, facts.fresh_at or EPOCH)
        if self._sources.has_looked_at(dataset):
            # A look may have measured these very rows already.
            self._sources.look(dataset, poll.answered_at or latest)
        elif not self._graph.writers(dataset):
            write = self._judging.imply(dataset, poll.answered_at or latest, None)
            self._judging.request(write)
            self._judging.judge(write)
