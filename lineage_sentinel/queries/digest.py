"""The digests as they would read if they went out now."""

from lineage_sentinel.alerting.digest import digests
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.queries.documents import Document, notification_document
from lineage_sentinel.store.view import View


def preview_digests(view: View, team: str | None) -> Document:
    catalog = view.snapshot.catalog
    found = digests(catalog, view.now)
    teams = {*catalog.rules.teams, *(one.team for one in found if one.team)}
    if team is not None and team not in teams:
        known = f"; there are {', '.join(sorted(teams))}" if teams else ""
        raise NotFoundError(f"there is no team {team}{known}")
    return {"digests": [notification_document(one) for one in found if team in (None, one.team)]}
