"""Records each decision, and queues its deliveries unless this is a replay or shadow mode."""

from collections.abc import Iterable
from datetime import datetime

from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.incidents import Alert
from lineage_sentinel.model.notifications import Action, Delivery, Notification


class Sender:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._state = catalog.state

    @property
    def is_sending(self) -> bool:
        return self._state.head.live and not self._state.head.shadow

    def trigger(
        self,
        notification: Notification,
        key: str,
        receivers: Iterable[str],
        fallbacks: tuple[str, ...] = (),
    ) -> list[Alert]:
        alerts = [Alert(name, key, notification.team, self.is_sending) for name in receivers]
        self._record(notification)
        self._state.effects.deliveries += (
            Delivery(alert.receiver, key, Action.TRIGGER, notification, fallbacks=fallbacks)
            for alert in alerts
            if alert.sent
        )
        return alerts

    def follow_up(
        self,
        notification: Notification,
        action: Action,
        alerts: list[Alert],
        after: str | None = None,
    ) -> None:
        """Whatever was really triggered hears the rest, even once shadow mode has begun."""
        self._record(notification)
        for alert in alerts:
            if alert.sent:
                delivery = Delivery(alert.receiver, alert.key, action, notification, after)
                self._state.effects.deliveries.append(delivery)

    def inform(self, notification: Notification, topic: str, receivers: Iterable[str]) -> None:
        self._record(notification)
        self.copy(notification, topic, receivers)

    def copy(self, notification: Notification, topic: str, receivers: Iterable[str]) -> None:
        """For those who should know of a decision, but are not to be woken by it."""
        key = self.key(topic, self._state.now)
        if self.is_sending:
            for receiver in dict.fromkeys(receivers):
                delivery = Delivery(receiver, key, Action.INFORM, notification)
                self._state.effects.deliveries.append(delivery)

    def key(self, topic: str, at: datetime) -> str:
        return f"{self._catalog.rules.name[:100]}/{topic[:100]}/{at:%Y%m%dT%H%M%S}"

    def _record(self, notification: Notification) -> None:
        notification.shadow = self._state.head.shadow
        self._state.effects.notifications.append(notification)
