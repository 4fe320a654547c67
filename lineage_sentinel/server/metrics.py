"""What this process has counted since it started."""

from collections.abc import Mapping, Sequence

from prometheus_client import CollectorRegistry, Counter, ProcessCollector, disable_created_metrics

from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.notifications import Kind
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.state import Effects

disable_created_metrics()  # type: ignore[no-untyped-call]
_ALERTS = (Kind.PAGE, Kind.ESCALATION, Kind.TICKET)
_UNREAD = (401, 403, 415, 503)  # any other refusal is kept in the store, as a rejection


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._evaluated = self._counter("alerts_evaluated", "Verdicts of checks", "check", "status")
        self._fired = self._counter(
            "alerts_fired", "Pages, escalations and tickets decided", "kind", "severity"
        )
        self._failures = self._counter(
            "alert_evaluation_failures",
            "Checks that could not run (cause=check), and entries set aside (cause=engine)",
            "cause",
        )
        self._events = self._counter("sentinel_events", "Usable events taken in", "result")
        self._turned_away = self._counter(
            "sentinel_intake_refusals", "Requests with events that were turned away", "status"
        )
        self._deliveries = self._counter(
            "sentinel_deliveries", "Attempts to deliver, by what came of each", "receiver", "result"
        )
        self._catalogue = self._counter(
            "sentinel_catalogue_reports",
            "Reports for the catalogue, by what came of each",
            "result",
        )
        # Prometheus sees no increase in a series whose first sample is 1.
        for cause in ("check", "engine"):
            self._failures.labels(cause)
        for result in ("sent", "retried", "refused", "dropped"):
            self._catalogue.labels(result)
        for status in _UNREAD:
            self._turned_away.labels(status)
        for kind in _ALERTS:
            for severity in Severity:
                self._fired.labels(kind.value, severity.value)
        self.took({"accepted": 0, "duplicate": 0})

    def took(self, events: Mapping[str, int]) -> None:
        for result, count in events.items():
            self._events.labels(result).inc(count)

    def turned_away(self, status: int, requests: int = 1) -> None:
        if status in _UNREAD:
            self._turned_away.labels(status).inc(requests)

    def committed(self, effects: Effects) -> None:
        for (check, status), count in effects.evaluated.items():
            self._evaluated.labels(check, status.value).inc(count)
            if status is Status.ERROR:
                self._failures.labels("check").inc(count)
        self._failures.labels("engine").inc(effects.faults)
        for decided in effects.notifications:
            if decided.kind in _ALERTS and not decided.shadow:
                self._fired.labels(decided.kind.value, decided.severity.value).inc()

    def expect_deliveries(self, receivers: Sequence[str]) -> None:
        for receiver in receivers:
            for result in ("sent", "retried", "refused", "expired"):
                self._deliveries.labels(receiver, result)

    def tried_delivery(self, receiver: str, result: str) -> None:
        self._deliveries.labels(receiver, result).inc()

    def told_catalogue(self, result: str, reports: int = 1) -> None:
        self._catalogue.labels(result).inc(reports)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, registry=self.registry)
