"""What the services that keep alerts have in common.

They tell nobody when an open alert changes. So an update that matters opens a *news* alert of low
urgency beside the page. It replaces the news before it, and ends with the page.
"""

import re
from abc import abstractmethod

from msgspec.structs import replace

from lineage_sentinel.model.notifications import Action, Delivery, Kind, Notification
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.notify.receiver import NotNeededError, Receiver
from lineage_sentinel.notify.text import cut, one_line
from lineage_sentinel.store.database import digest
from lineage_sentinel.store.outbox import Memo

LEVELS = {Severity.P1: "critical", Severity.P2: "warning", Severity.P3: "info"}
NEWS_LEVEL, INFORM_LEVEL = "warning", "info"
NOT_OPEN = "the alert is not open, and an update would open one"


def dedup_key(key: str) -> str:
    if cut(one_line(key), 255) == key:
        return key
    return cut(one_line(key), 220) + digest(key).hex()


def news_key(key: str, number: int) -> str:
    return f"{dedup_key(key)}/news-{number}"


def page_key(key: str) -> str:
    """That of the page beside which a news alert was opened. Any other key is its own."""
    return re.sub(r"/news-\d+$", "", key)


def is_news(update: Notification, level: str) -> bool:
    """Not for the ticket of an incident that has since paged: the page has the news."""
    return update.matters and level == LEVELS[update.severity]


def as_news(update: Notification) -> Notification:
    return replace(update, summary=f"Update on {update.incident}: {update.summary}")


def as_replaced(update: Notification) -> Notification:
    return replace(
        update, kind=Kind.RESOLVE, moved=True, summary="Not over: newer news replaces this"
    )


class AlertService(Receiver):
    """One that opens and closes an alert by its key, with a call for each."""

    wakes = True

    @abstractmethod
    def open(self, key: str, notification: Notification, level: str) -> None:
        """If the key is open already, this adds to its alert and tells nobody."""

    @abstractmethod
    def acknowledge(self, key: str) -> None: ...

    @abstractmethod
    def close(self, key: str, notification: Notification) -> None: ...

    @abstractmethod
    def new_memo(self) -> Memo:
        """What says where an alert was opened."""

    def calls(self, delivery: Delivery, memo: Memo | None) -> int:
        if delivery.action is Action.UPDATE:
            return 3 if delivery.notification.matters else 1
        return 2 if delivery.action is Action.INFORM or (memo and "news" in memo.notes) else 1

    def send(self, delivery: Delivery, memo: Memo | None) -> Memo | None:
        key, notification = delivery.key, delivery.notification
        news = int(memo.notes.get("news", 0)) if memo else 0
        keys = [key, news_key(key, news)] if news else [key]
        match delivery.action:
            case Action.TRIGGER:
                level = LEVELS[notification.severity]
                self.open(key, notification, level)
                return self._memo(level, news)
            case Action.UPDATE:
                return self._update(delivery, memo, news)
            case Action.ACKNOWLEDGE:
                for open_key in keys:
                    self.acknowledge(open_key)
            case Action.RESOLVE:
                for open_key in keys:
                    self.close(open_key, notification)
            case Action.INFORM:
                own_key = f"{key}/inform"  # it must not close an alert that is open on the key
                self.open(own_key, notification, INFORM_LEVEL)
                self.close(own_key, notification)
        return None

    def _update(self, delivery: Delivery, memo: Memo | None, news: int) -> Memo | None:
        key, update = delivery.key, delivery.notification
        level = memo.notes.get("severity") if memo else None
        if memo is None or level is None or memo != self._memo(level, news):
            raise NotNeededError(NOT_OPEN)
        self.open(key, update, level)
        if not is_news(update, level):
            return None
        self.open(news_key(key, news + 1), as_news(update), NEWS_LEVEL)
        if news:
            self.close(news_key(key, news), as_replaced(update))
        return self._memo(level, news + 1)

    def _memo(self, level: str, news: int) -> Memo:
        memo = self.new_memo()
        memo.notes |= {"severity": level, **({"news": str(news)} if news else {})}
        return memo
