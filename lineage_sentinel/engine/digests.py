"""Sends each team its digest, once a day."""

from datetime import UTC, datetime

from lineage_sentinel.alerting.digest import digests
from lineage_sentinel.alerting.routing import CONSOLE, routes
from lineage_sentinel.engine.parts import Parts
from lineage_sentinel.model.time import DAY
from lineage_sentinel.model.tracking import Timer

DIGEST = Timer("digest")


class Digests:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._state = parts.state

    def schedule(self) -> None:
        rules, now = self._parts.catalog.rules, self._state.now
        today = now.astimezone(rules.zone).date()
        times = (datetime.combine(day, rules.digest_at, rules.zone) for day in (today, today + DAY))
        self._state.timers.set(DIGEST, next(at.astimezone(UTC) for at in times if at > now))

    def send(self) -> None:
        catalog, sender = self._parts.catalog, self._parts.board.lifecycle.pager.sender
        for digest in digests(catalog, self._state.now):
            team = routes(digest.team, catalog.rules)
            sender.inform(digest, f"digest/{digest.team}", team.digest or team.ticket or (CONSOLE,))
        for key in list(self._state.digest_items):
            self._state.digest_items.drop(key)
        self.schedule()
