"""Whose data the request in hand may read.

The web server's guard sets it, and every view that the service gives out is limited by it. So a
route is limited without asking to be. A thread that works for a request must copy its context.
"""

from contextvars import ContextVar

from lineage_sentinel.model.teams import EVERY_TEAM, Teams

ASKERS_TEAMS: ContextVar[Teams] = ContextVar("askers_teams", default=EVERY_TEAM)
