"""A Slack bot: one thread for each incident."""

from typing import Any

from lineage_sentinel.model.notifications import Delivery, Kind
from lineage_sentinel.model.time import SECOND
from lineage_sentinel.notify.http import DEFAULT_PAUSE, json_object, post, url_secrets
from lineage_sentinel.notify.rate_limit import Limit
from lineage_sentinel.notify.receiver import BusyError, Receiver, RefusedError, RetryError
from lineage_sentinel.notify.slack_message import message
from lineage_sentinel.store.outbox import Memo

_BUSY = ("ratelimited", "rate_limited")
_PASSING = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_THREAD_GONE = ("thread_not_found", "cannot_reply_to_message", "restricted_action_thread_locked")


class SlackBot(Receiver):
    threads = True

    def __init__(self, api: str, token: str, channel: str) -> None:
        self._api = api.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}"}
        self._channel = channel
        self.secrets = [token, *url_secrets(api)]
        self.limit = Limit(f"{api} {channel}", interval=SECOND, burst=3)

    def send(self, delivery: Delivery, memo: Memo | None) -> Memo:
        body = {**message(delivery.notification), "channel": self._channel}
        if memo and memo.notes.get("channel") == self._channel:
            # Only those who follow a thread see its replies.
            broadcast = delivery.notification.kind is not Kind.UPDATE
            answer = self._post(
                {**body, "thread_ts": memo.notes["ts"], "reply_broadcast": broadcast}
            )
            if answer.get("error") not in _THREAD_GONE:
                _timestamp(answer)
                return memo
        return Memo(notes={"channel": self._channel, "ts": _timestamp(self._post(body))})

    def probe(self) -> str:
        _accepted(self._post({}, "auth.test"))
        return "its token is accepted; the channel is untried"

    def _post(self, body: dict[str, object], method: str = "chat.postMessage") -> dict[str, Any]:
        return json_object(post(f"{self._api}/{method}", body, self._headers))


def _timestamp(answer: dict[str, Any]) -> str:
    """Slack's id for the message."""
    return str(_accepted(answer)["ts"])


def _accepted(answer: dict[str, Any]) -> dict[str, Any]:
    """Slack's errors arrive as HTTP 200, and are raised here."""
    if answer.get("ok"):
        return answer
    error = answer.get("error")
    cause = f"Slack answered {error}"
    if error in _BUSY:
        raise BusyError(cause, DEFAULT_PAUSE)
    raise RetryError(cause) if error in _PASSING else RefusedError(cause)
