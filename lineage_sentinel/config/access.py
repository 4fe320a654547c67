"""Who may do what, with which teams' data: `tokens` and `sign_in` in `sentinel.yml`."""

import ipaddress
import re
from datetime import timedelta
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from lineage_sentinel.config.values import ANY_CASE, Duration, Names, PublicUrl, Secret, Settings
from lineage_sentinel.model.teams import EVERY_TEAM, NO_TEAM, Teams
from lineage_sentinel.model.time import DAY, MINUTE

SHORTEST_TOKEN = 16
Right = Literal["send", "read", "operate"]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"  # what any other name stands for can change


def _not_empty(teams: tuple[str, ...]) -> tuple[str, ...]:
    if not teams:
        raise ValueError("names no team: leave it out to mean every team")
    return teams


class Grant(Settings):
    may: Annotated[Right, ANY_CASE]
    teams: Annotated[Names, AfterValidator(_not_empty)] | None = None
    """Limits it to [these teams' data](../guides/access.md#teams): one name or a list."""

    def teams_for(self, right: Right) -> Teams:
        """Whose data it has that right to."""
        if right != self.may and (right, self.may) != ("read", "operate"):
            return NO_TEAM
        return EVERY_TEAM if self.teams is None else Teams(frozenset(self.teams))


def _fit_for_a_header(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(rf"[!-~]{{{SHORTEST_TOKEN},}}", secret.get_secret_value()):
        raise ValueError(
            f"must be at least {SHORTEST_TOKEN} ASCII characters with no space: "
            "make one with `openssl rand -hex 24`"
        )
    return secret


class Token(Grant):
    token: Annotated[Secret, AfterValidator(_fit_for_a_header)]
    """The secret: at least 16 ASCII characters, with no space."""
    may: Annotated[Right, ANY_CASE]
    """`send` events, `read`, or read and `operate`."""

    @model_validator(mode="after")
    def _sends_for_every_team(self) -> Self:
        if self.may == "send" and self.teams:
            raise ValueError("`teams` cannot limit `send`: one event names many teams' tables")
        return self


def _distinct(tokens: dict[str, Token]) -> dict[str, Token]:
    names: dict[SecretStr, str] = {}
    for name, token in tokens.items():
        if not re.fullmatch(r"[\w.@-]{1,64}", name):
            raise ValueError("a token's name is up to 64 letters, digits and any of . @ _ -")
        if (first := names.setdefault(token.token, name)) != name:
            raise ValueError(f"{first!r} and {name!r} have the same token: give each its own")
    return tokens


# By name. The name is recorded with each action that the token is used for.
Tokens = Annotated[dict[str, Token], AfterValidator(_distinct)]


class Group(Grant):
    may: Annotated[Literal["read", "operate"], ANY_CASE]
    """`read`, or read and `operate`."""


def _issuer(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise ValueError("must start with https://, since the client's secret is sent there")
    if "/.well-known/" in url or parts.query or parts.fragment:
        raise ValueError("give the issuer alone, without /.well-known/openid-configuration")
    return url


class SignIn(Settings):
    issuer: Annotated[PublicUrl, AfterValidator(_issuer)]
    """The OpenID provider's address, below which it has `/.well-known/openid-configuration`."""
    client_id: str
    """Of this server, as it is registered there."""
    client_secret: Secret
    """That client's secret."""
    groups: Annotated[dict[str, Group], Field(min_length=1)]
    """What the members of each group may do. Someone in none of them cannot sign in."""
    groups_claim: str = "groups"
    """The claim that holds a person's groups: a list, or one value."""
    scopes: Names = ("email", "profile")
    """Asked for beside `openid`. Some providers send groups only for the scope `groups`."""
    lasts: Annotated[Duration, Field(ge=5 * MINUTE, le=30 * DAY)] = timedelta(hours=12)
    """How long a session lasts, and so how long someone who has left a group keeps its rights."""
