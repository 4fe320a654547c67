"""Whether the catalogue answers, and takes what the server sends it. Neither stops a page."""

from collections.abc import Iterator

from lineage_sentinel.config.project import CatalogueSettings
from lineage_sentinel.model.time import MINUTE, show_duration
from lineage_sentinel.notify import http
from lineage_sentinel.notify.receiver import CallRefusedError, RetryError
from lineage_sentinel.onboarding.doctor.findings import Diagnosis, Health
from lineage_sentinel.store.catalogue_outbox import CatalogueOutbox
from lineage_sentinel.store.view import View

_STUCK_AFTER = 10 * MINUTE


def reach(settings: CatalogueSettings) -> Iterator[Diagnosis]:
    """An event would stay in the catalogue, so none is sent, and the token is not tried."""
    try:
        http.reach(settings.endpoint)
    except (RetryError, CallRefusedError):
        fix = "Check `catalogue` in sentinel.yml. Pages do not depend on it."
        yield Diagnosis("catalogue", Health.DOUBTFUL, "the catalogue does not answer", fix=fix)
    else:
        yield Diagnosis(
            "catalogue", Health.SOUND, "the catalogue's host answers; no event was sent"
        )


def backlog(view: View) -> Iterator[Diagnosis]:
    count, oldest = CatalogueOutbox(view.database).backlog()
    if view.project.has_catalogue and oldest and view.now - oldest > _STUCK_AFTER:
        waited = show_duration(view.now - oldest)
        summary = f"the catalogue is behind: {count:,} reports waiting, the oldest for {waited}"
        fix = "The server's log gives the cause, after `the catalogue failed`."
        yield Diagnosis("catalogue", Health.DOUBTFUL, summary, fix=fix)
