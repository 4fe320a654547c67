"""The teams to whose data a person, a token or a silence is limited."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Teams:
    """Only `EVERY_TEAM` has the data that no team owns."""

    names: frozenset[str] = frozenset()
    is_limited: bool = True

    def __contains__(self, team: str | None) -> bool:
        return not self.is_limited or team in self.names

    def __bool__(self) -> bool:
        return not self.is_limited or bool(self.names)

    def __or__(self, other: "Teams") -> "Teams":
        is_limited = self.is_limited and other.is_limited
        return Teams(self.names | other.names) if is_limited else EVERY_TEAM

    def __str__(self) -> str:
        return (", ".join(sorted(self.names)) or "no team") if self.is_limited else "every team"


EVERY_TEAM, NO_TEAM = Teams(is_limited=False), Teams()
