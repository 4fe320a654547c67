"""Prometheus Alertmanager, which keeps alerts only in memory and knows each by its labels.

A key's memo has its alerts as they should be now, and they are all posted again each minute. An
alert's labels never change once it is open: what needs others is a new alert, and ends the old.
"""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.receivers import AlertmanagerSettings
from lineage_sentinel.model.notifications import Action, Delivery, Notification
from lineage_sentinel.model.time import HOUR, MINUTE
from lineage_sentinel.notify import alerts as common
from lineage_sentinel.notify.deadline import within
from lineage_sentinel.notify.http import bearer, call, json_object, post, url_secrets
from lineage_sentinel.notify.receiver import (
    CallRefusedError,
    ForgetfulReceiver,
    NoAnswerError,
    NotNeededError,
    RetryError,
)
from lineage_sentinel.notify.text import cut, fitted, heading, is_web_address, one_line
from lineage_sentinel.store.outbox import Memo

_PATH = "/api/v2/alerts"
_BATCH = 64  # as Prometheus sends them
_CALL_SECONDS = 5.0  # too low fails a busy instance; too high lets a hung one delay a page
_DESCRIPTION = 8_000
# One that ends before `group_wait` or `group_interval` is up reaches nobody.
_NOTICE_LASTS, _TEST_LASTS = HOUR, 10 * MINUTE
# An end that is in the future by Alertmanager's clock ends nothing, and ours may be ahead.
_CLOCK_SKEW = MINUTE
_LAPSES = "This lapses by itself, which says nothing about the data."
_MENTION = re.compile(r"<(?=[!@])")  # its templates pass text on to Slack unescaped


class _Alert(msgspec.Struct):
    labels: dict[str, str]
    annotations: dict[str, str]
    starts: datetime
    link: str | None = None
    ends: datetime | None = None  # None while it fires


class Alertmanager(ForgetfulReceiver):
    wakes = True

    def __init__(self, settings: AlertmanagerSettings) -> None:
        urls = [url.get_secret_value() for url in settings.url]
        token = settings.token.get_secret_value() if settings.token else ""
        self._instances = list(dict.fromkeys(url.rstrip("/").removesuffix(_PATH) for url in urls))
        self._headers = bearer(token)
        self._labels = settings.labels
        self._failing: set[str] = set()
        self.secrets = [token, *(secret for url in urls for secret in url_secrets(url))]

    def send(self, delivery: Delivery, memo: Memo | None) -> Memo | None:
        """One instance is enough for now: `resend` brings the others up to date."""
        if delivery.action is Action.INFORM:
            self._post_to_any([self._notice(delivery, common.INFORM_LEVEL, _NOTICE_LASTS)])
            return None
        memo = self.memo_after(delivery, memo)
        if memo is None:
            raise NotNeededError("its alert is not open")
        self._post_to_any(_read(memo))
        return memo

    def memo_after(self, delivery: Delivery, memo: Memo | None) -> Memo | None:
        key, notification = delivery.key, delivery.notification
        known = _read(memo) if memo else []
        firing = [alert for alert in known if alert.ends is None]  # the page, and then its news
        if delivery.action is Action.TRIGGER:
            page = self._alert(key, notification, common.LEVELS[notification.severity])
            _end(firing, common.as_replaced(notification))
            known = [page, *(alert for alert in known if alert.labels != page.labels)]
        elif not firing:
            return memo if known and delivery.action is Action.RESOLVE else None
        elif delivery.action is Action.UPDATE:
            firing[0].annotations |= _annotations(notification)
            if common.is_news(notification, firing[0].labels["severity"]):
                _end(firing[1:], common.as_replaced(notification))
                news = common.news_key(key, len(known)), common.as_news(notification)
                known.append(self._alert(*news, common.NEWS_LEVEL))
        elif delivery.action is Action.ACKNOWLEDGE:
            for alert in firing:
                alert.annotations["acknowledged"] = _summary(notification)
        else:
            _end(firing, notification)
        return Memo(notes={"alerts": msgspec.json.encode(known).decode()})

    def resend(self, memos: Sequence[Memo]) -> None:
        alerts = [alert for memo in memos for alert in _read(memo)]
        self._on_every(partial(self._post, alerts))

    def send_test(self, page: Delivery) -> str:
        alert = self._notice(page, common.LEVELS[page.notification.severity], _TEST_LASTS)
        self._on_every(partial(self._post, [alert]))
        return f"it took a test page, which ends by itself in {_TEST_LASTS // MINUTE} minutes"

    def probe(self) -> str:
        peers: list[int] = []

        def ask(instance: str) -> None:
            answer = call("GET", f"{instance}/api/v2/status", headers=self._headers)
            peers.append(len(json_object(answer)["cluster"].get("peers") or ()))

        self._on_every(ask)
        if max(peers) > len(self._instances):
            listed = f"`url` lists {len(self._instances)}"
            raise CallRefusedError(f"its cluster has {max(peers)} instances, and {listed}")
        return "every instance answers; its routes are untried"

    def _alert(self, key: str, notification: Notification, level: str) -> _Alert:
        own = {
            "alertname": "LineageSentinel",
            "severity": level,
            "kind": notification.kind.value,
            "team": notification.team,
            "incident": notification.incident,
            "key": common.dedup_key(key),
        }
        labels = {name: _text(value, 255) for name, value in own.items() if value}
        link = notification.link if is_web_address(notification.link or "") else None
        starts = min(notification.at, utc_now())
        return _Alert(self._labels | labels, _annotations(notification), starts, link)

    def _notice(self, delivery: Delivery, level: str, lasts: timedelta) -> _Alert:
        alert = self._alert(f"{delivery.key}/inform", delivery.notification, level)
        annotations = alert.annotations | {"note": _LAPSES}
        return replace(alert, annotations=annotations, ends=utc_now() + lasts)

    def _post_to_any(self, alerts: list[_Alert]) -> None:
        """Nobody waits for an instance that is known to fail, unless all the rest fail too."""
        step = partial(self._post, alerts)
        sound = [instance for instance in self._instances if instance not in self._failing]
        errors: list[Exception] = []
        for group in (sound, [instance for instance in self._instances if instance not in sound]):
            failed = self._on_each(group, step)
            if len(failed) < len(group):
                return
            errors += failed
        raise _as_one(errors)

    def _on_every(self, step: Callable[[str], None]) -> None:
        if errors := self._on_each(self._instances, step):
            raise _as_one(errors)

    def _on_each(self, instances: list[str], step: Callable[[str], None]) -> list[Exception]:
        """All at once. Returns the errors, each of which names its instance."""
        errors: list[Exception] = []
        with ThreadPoolExecutor(len(self._instances), "alertmanager") as pool:
            tries = {instance: pool.submit(step, instance) for instance in instances}
        for instance, tried in tries.items():
            try:
                tried.result()
                self._failing.discard(instance)
            except (RetryError, CallRefusedError) as error:
                self._failing.add(instance)
                error.args = (f"{urlsplit(instance).netloc.rpartition('@')[2]}: {error}",)
                errors.append(error)
        return errors

    def _post(self, alerts: list[_Alert], instance: str) -> None:
        """A refused batch keeps no other back."""
        refusal, open_until = None, utc_now() + self.holds_for
        for start in range(0, len(alerts), _BATCH):
            batch = [_document(alert, open_until) for alert in alerts[start : start + _BATCH]]
            try:
                with within(_CALL_SECONDS):
                    post(f"{instance}{_PATH}", batch, self._headers)
            except CallRefusedError as error:
                refusal = error
        if refusal:
            raise refusal


def _as_one(errors: list[Exception]) -> Exception:
    cause = "; ".join(map(str, errors))
    if all(isinstance(error, CallRefusedError) for error in errors):
        return CallRefusedError(cause)
    is_slow = any(isinstance(error, NoAnswerError) for error in errors)
    return NoAnswerError(cause) if is_slow else RetryError(cause)


def _read(memo: Memo) -> list[_Alert]:
    """None in the memo of a receiver that had this name and another type."""
    return msgspec.json.decode(memo.notes.get("alerts", "[]"), type=list[_Alert])


def _end(alerts: list[_Alert], why: Notification) -> None:
    for alert in alerts:
        alert.annotations, alert.ends = {"summary": _summary(why)}, utc_now() - _CLOCK_SKEW


def _document(alert: _Alert, open_until: datetime) -> dict[str, object]:
    ends = alert.ends or open_until
    return {
        "labels": alert.labels,
        "annotations": alert.annotations,
        "startsAt": min(alert.starts, ends).isoformat(),
        "endsAt": ends.isoformat(),
        **({"generatorURL": alert.link} if alert.link else {}),
    }


def _annotations(notification: Notification) -> dict[str, str]:
    sections = fitted(notification.sections, total=_DESCRIPTION, each=_DESCRIPTION // 2)
    description = "\n\n".join("\n".join([f"{part.label}:", *part.lines]) for part in sections)
    root, runbook = notification.root, notification.runbook or ""
    annotations = {
        "summary": _summary(notification),
        "description": _MENTION.sub("< ", description),
        "dataset": root and _text(root.name, 1_000),
        "namespace": root and _text(root.namespace, 1_000),
        "runbook_url" if is_web_address(runbook) else "runbook": _text(runbook, 1_100),
    }
    return {name: text for name, text in annotations.items() if text}


def _summary(notification: Notification) -> str:
    return _text(notification.summary or heading(notification), 1_000)


def _text(text: str, limit: int) -> str:
    return cut(_MENTION.sub("< ", one_line(text)), limit)


RECEIVER = Alertmanager
