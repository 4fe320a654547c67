"""Calls a dead man's switch once a minute, as long as a page could be decided and delivered."""

import logging
import re
from collections.abc import Callable

from pydantic import SecretStr

from lineage_sentinel.background import Repeater, report
from lineage_sentinel.clock import Clock
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.time import EPOCH, MINUTE, show_duration
from lineage_sentinel.notify.http import call
from lineage_sentinel.notify.receiver import CallRefusedError, RetryError
from lineage_sentinel.server.engine_loop import EngineLoop
from lineage_sentinel.server.health import Health
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.outbox import Outbox

logger = logging.getLogger(__name__)
UNDELIVERED_FOR = 5 * MINUTE  # too low takes a pager's hiccup for a failure; too high hides one
_LOOK_EVERY = 1  # seconds
_HTTP_BODY = re.compile(r"(?<=^HTTP \d{3}).*", re.DOTALL)  # it may repeat the secret URL


class Heartbeat(Repeater):
    def __init__(
        self,
        url: Callable[[], SecretStr | None],
        loop: EngineLoop,
        health: Health,
        database: Database,
        clock: Clock,
    ) -> None:
        super().__init__(
            "heartbeat",
            self.beat_if_due,
            _LOOK_EVERY,
            on_error=lambda error: report("no heartbeat is sent", error),
        )
        self._url = url
        self._loop = loop
        self._health = health
        self._outbox = Outbox(database)
        self._clock = clock
        self._tried_at = EPOCH

    def beat_if_due(self) -> None:
        """A standby never beats: it would hide that no engine runs."""
        url, now = self._url(), self._clock()
        if not url or not self._loop.leader_tasks or not self._loop.lease.is_held:
            return
        if self._tried_at <= now < self._tried_at + MINUTE or self._loop.worked_at == EPOCH:
            return
        self._tried_at = now
        try:
            if stalls := self._health.stalls():
                raise UnavailableError("; ".join(stalls.values()))
            if (since := self._outbox.oldest_page()) and now - since > UNDELIVERED_FOR:
                waited = show_duration(now - since)
                raise UnavailableError(f"a page has gone undelivered for {waited}")
            call("POST", url.get_secret_value())
        except UnavailableError as error:
            logger.error("no heartbeat is sent: %s", error)
        except (CallRefusedError, RetryError) as error:
            logger.warning("the heartbeat did not arrive: %s", _HTTP_BODY.sub("", str(error)))
