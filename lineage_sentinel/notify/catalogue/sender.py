"""Delivers the catalogue's outbox in order, at least once, on a thread that nothing waits for."""

import logging
from collections.abc import Callable
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING

from lineage_sentinel.background import Repeater
from lineage_sentinel.config.project import CatalogueSettings
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.store.catalogue_outbox import CatalogueOutbox, Waiting

if TYPE_CHECKING:
    from openlineage.client.transport.http import HttpTransport

logger = logging.getLogger(__name__)
POLL = 1.0  # seconds between looks at an empty outbox
TIMEOUT = 10.0  # seconds
LONGEST_BACK_OFF = 60  # seconds
# A 500 may be about this one event, which must not hold up all the others for ever.
MOST_SERVER_ERRORS = 10
_ABOUT_THE_EVENT = (400, 409, 413, 422)  # a wrong token or path can be put right, so those wait


class CatalogueSender(Repeater):
    def __init__(
        self,
        outbox: CatalogueOutbox,
        settings: CatalogueSettings,
        may_send: Callable[[], bool] = lambda: True,
        count: Callable[[str], None] = lambda result: None,
    ) -> None:
        super().__init__(
            "catalogue", self.send_next, on_error=_report, retry_after=POLL, report_once=True
        )
        self._outbox = outbox
        self._settings = settings
        self._may_send = may_send
        self._count = count
        self._failures = 0  # in a row
        self._server_errors = 0  # of the first report
        self._taken: tuple[Waiting | None, int] = None, 0  # how many of its events have gone

    def send_next(self) -> float:
        """Tries the oldest report. Returns the seconds to wait before the next try."""
        row = self._outbox.first()
        if row is None:
            return POLL
        try:
            if not self._send(row):
                return POLL
        except Exception as error:
            return self._failed(row, error)
        if self._failures:
            logger.info("the catalogue takes events again")
        self._failures = 0
        return self._finish(row, "sent")

    def _send(self, row: Waiting) -> bool:
        from lineage_sentinel.notify.catalogue.events import events_of

        taken = self._taken[1] if self._taken[0] == row else 0
        for number, event in enumerate(events_of(row.report)[taken:], taken + 1):
            if self.is_stopping() or not self._may_send():
                return False
            self._transport.emit(event)
            self._taken = row, number
        return True

    def _failed(self, row: Waiting, error: Exception) -> float:
        # Only the kind of failure is told: its text has the URL, and an answer may have the token.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__
        self._server_errors += status == HTTPStatus.INTERNAL_SERVER_ERROR
        is_hopeless = status in _ABOUT_THE_EVENT or self._server_errors >= MOST_SERVER_ERRORS
        if is_hopeless or not isinstance(error, OSError):  # the client's errors are all OSErrors
            job = row.report.run.job.name
            logger.warning("the catalogue will not get a run of %s: %s", job, cause)
            return self._finish(row, "refused")
        wait = min(2.0 ** min(self._failures, 16), LONGEST_BACK_OFF)
        self._failures += 1
        self._count("retried")
        logger.warning("the catalogue failed, and is tried again in %.0f s: %s", wait, cause)
        return wait

    def _finish(self, row: Waiting, result: str) -> float:
        self._outbox.remove(row)
        self._server_errors = 0
        self._count(result)
        return 0

    @cached_property
    def _transport(self) -> "HttpTransport":
        from openlineage.client.transport import http

        settings = self._settings
        config = http.HttpConfig(
            settings.endpoint, endpoint="", timeout=TIMEOUT, retry={"total": 0}
        )
        if settings.token:
            config.auth = http.ApiKeyTokenProvider({"api_key": settings.token.get_secret_value()})
        transport = http.HttpTransport(config)
        # A redirect would turn the POST into a GET, and a sign-in page's 200 into a delivery.
        transport.session.max_redirects = 0
        return transport


def _report(error: Exception) -> None:
    cause = error if isinstance(error, UnavailableError) else type(error).__name__
    logger.warning("reports for the catalogue are waiting, and will be tried again: %s", cause)
