"""`team`: who answers for a contract's tables."""

import re
from collections.abc import Collection

from lineage_sentinel.clock import utc_now
from lineage_sentinel.events.names import owner_name
from lineage_sentinel.onboarding.imported_files import is_text
from lineage_sentinel.onboarding.odcs.nodes import Node, UnusableError


def owner_of(team: Node, teams: Collection[str]) -> str | None:
    """The team's name, or else its owner's, as `routing/` spells it if it is there."""
    if not team:
        return None
    team.settle()
    with team.attempt("team"):
        is_list = isinstance(team.value, list)  # as 3.0 has it
        stated = "" if is_list else team["name"].text()
        members = (team if is_list else team["members"]).items()
        names = [stated, *(member["username"].text() for member in filter(_is_owner, members))]
        usable = [name for name in map(owner_name, names) if name and is_text(name)]
        if not usable:
            raise UnusableError("it has no plain `name`, and no present member whose role is owner")
        known = {_folded(name): name for name in teams}
        routed = (name if name in teams else known.get(_folded(name)) for name in usable)
        return next(filter(None, routed), usable[0])
    return None


def _is_owner(member: Node) -> bool:
    has_left = "" < member["dateOut"].text() <= utc_now().date().isoformat()
    return "owner" in member["role"].word() and not has_left


def _folded(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())
