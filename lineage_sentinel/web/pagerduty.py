"""PagerDuty's V3 webhook: acknowledging an alert there acknowledges its incident here."""

import asyncio
import hmac
import logging
import threading
from collections import deque
from typing import TypedDict

import msgspec
from fastapi import APIRouter, HTTPException, Request

from lineage_sentinel.config.receivers import PagerDutySettings
from lineage_sentinel.model.commands import Acknowledge
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.notifications import incident_in_key
from lineage_sentinel.notify.alerts import dedup_key, page_key
from lineage_sentinel.notify.receiver import CallRefusedError, RetryError
from lineage_sentinel.notify.receivers.pagerduty import alert_keys
from lineage_sentinel.notify.text import cut, one_line
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.api import DocumentRouter
from lineage_sentinel.web.paths import WEBHOOK_PATH

logger = logging.getLogger(__name__)

DEADLINE = 4.0  # seconds; PagerDuty waits for five, and sends again after a 503
_REMEMBERED = 1_000
AcknowledgedJson = TypedDict("AcknowledgedJson", {"acknowledged": list[str]})


class _Agent(msgspec.Struct):
    summary: str | None = None


class _Subject(msgspec.Struct):
    id: str | None = None
    incident_key: str | None = None


class _WebhookEvent(msgspec.Struct):
    id: str
    event_type: str
    agent: _Agent | None = None
    data: _Subject | None = None


class _Body(msgspec.Struct):
    event: _WebhookEvent


def pagerduty_routes(service: Service) -> APIRouter:
    routes = DocumentRouter(tags=["incidents"])
    routes.post(WEBHOOK_PATH)(_Webhook(service).pagerduty_webhook)
    return routes


class _Webhook:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._handled: deque[str] = deque(maxlen=_REMEMBERED)
        self._lock = threading.Lock()

    @property
    def _secrets(self) -> list[tuple[PagerDutySettings, bytes]]:
        return [
            (receiver, receiver.webhook_secret.get_secret_value().encode())
            for receiver in self._service.project.receivers.values()
            if isinstance(receiver, PagerDutySettings) and receiver.webhook_secret
        ]

    async def pagerduty_webhook(self, request: Request) -> AcknowledgedJson:
        """Takes a V3 webhook that is signed with a PagerDuty receiver's `webhook_secret`."""
        if not self._secrets:
            raise HTTPException(404, "no PagerDuty receiver has a webhook_secret")
        try:
            async with asyncio.timeout(DEADLINE):
                body = await request.body()
                signers = self._signers(body, request.headers.get("X-PagerDuty-Signature", ""))
                event = _event(body)
                if event.event_type != "incident.acknowledged":
                    return {"acknowledged": []}
                return {"acknowledged": await asyncio.to_thread(self._acknowledge, event, signers)}
        except TimeoutError:
            raise UnavailableError("it could not be recorded in time") from None

    def _signers(self, body: bytes, header: str) -> list[PagerDutySettings]:
        given = [part.strip().encode() for part in header.split(",")]
        signers = []
        for receiver, secret in self._secrets:
            expected = f"v1={hmac.digest(secret, body, 'sha256').hex()}".encode()
            if any(hmac.compare_digest(expected, signature) for signature in given):
                signers.append(receiver)
        if not signers:
            raise HTTPException(401, "X-PagerDuty-Signature matches no webhook_secret")
        return signers

    def _acknowledge(self, event: _WebhookEvent, signers: list[PagerDutySettings]) -> list[str]:
        keys = set(map(page_key, _keys(event.data or _Subject(), signers)))
        name = cut(one_line((event.agent and event.agent.summary) or ""), 180)
        by = f"{name} (PagerDuty)" if name else "PagerDuty"
        with self._lock:
            # Repeats are known by the event's id, which is signed. X-Webhook-Id is not.
            if event.id in self._handled:
                return []
            labels = self._waiting_on(keys)
            if labels:
                self._service.appender.append([Acknowledge(by, label) for label in labels]).result()
                self._handled.append(event.id)
            elif named := sorted(filter(None, map(incident_in_key, keys))):
                logger.info("PagerDuty acknowledged an alert of %s that awaits none", named[0])
        return labels

    def _waiting_on(self, keys: set[str]) -> list[str]:
        """Not only the incident that a key names: a storm shares its key, and a merge moves it."""
        with self._service.view() as view:
            return [
                incident.label
                for incident in view.state.incidents.live.values()
                if any(dedup_key(alert.key) in keys for alert in incident.alerts)
                and incident.acknowledged_by is None
            ]


def _keys(subject: _Subject, signers: list[PagerDutySettings]) -> set[str]:
    if subject.incident_key:
        return {subject.incident_key}
    cause = "the receiver has no api_token"
    for receiver in signers:
        if receiver.api_token and subject.id:
            token = receiver.api_token.get_secret_value()
            try:
                return alert_keys(receiver.url, token, subject.id)
            except RetryError:
                raise UnavailableError("PagerDuty's REST API is out of reach") from None
            except CallRefusedError as error:
                cause = cut(one_line(str(error).replace(token, "***")), 200)
    # Still a 200: PagerDuty switches a subscription off after three refusals.
    logger.error("an acknowledgement in PagerDuty has no incident_key, and is lost: %s", cause)
    return set()


def _event(body: bytes) -> _WebhookEvent:
    try:
        return msgspec.json.decode(body, type=_Body).event
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"not a PagerDuty V3 webhook: {error}") from None
