"""Who is asking, by a token or a session's cookie, and what the project lets them do."""

import hashlib
import hmac
from collections.abc import Iterable
from typing import NamedTuple

from lineage_sentinel.config.access import Grant, Right, SignIn, Token, Tokens
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.teams import NO_TEAM, Teams
from lineage_sentinel.store.sessions import Session

SESSION_COOKIE = "sentinel_session"


class Identity(NamedTuple):
    name: str | None  # None where the server does not know
    grants: tuple[Grant, ...]

    def teams_for(self, right: Right) -> Teams:
        teams = NO_TEAM
        for grant in self.grants:
            teams |= grant.teams_for(right)
        return teams


NOBODY = Identity(None, ())
ANYBODY = Identity(None, (Grant(may="send"), Grant(may="operate")))  # on a server with no guard


class Keyring:
    """Finds whose a token is, in a time that gives no token away."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        # Digests are all of one length, so not even a token's length shows.
        self._digests = [(hashlib.sha256(_secret(tokens[name])).digest(), name) for name in tokens]

    def name_of(self, given: bytes) -> str | None:
        digest = hashlib.sha256(given).digest()
        found = [name for known, name in self._digests if hmac.compare_digest(known, digest)]
        return found[0] if found else None


def token_session(cookie: str, name: str, token: Token) -> Session:
    return Session(name, _proof(cookie, _secret(token)))


def company_session(cookie: str, name: str, groups: Iterable[str], sign_in: SignIn) -> Session:
    return Session(name, _proof(cookie, _client(sign_in)), sorted(groups))


def identity_of(cookie: str, session: Session, project: Project) -> Identity:
    """By today's project, so that a change to a token or a group takes effect at once."""
    name, groups = session.name, session.groups
    if groups is None:
        token = project.tokens.get(name)
        if token and token.teams_for("read") and token_session(cookie, name, token) == session:
            return Identity(name, (token,))
    elif (sign_in := project.sign_in) and session.proof == _proof(cookie, _client(sign_in)):
        return Identity(name, grants_of(groups, sign_in))
    return NOBODY


def grants_of(groups: Iterable[str], sign_in: SignIn) -> tuple[Grant, ...]:
    return tuple(sign_in.groups[group] for group in groups if group in sign_in.groups)


def _secret(token: Token) -> bytes:
    return token.token.get_secret_value().encode()


def _client(sign_in: SignIn) -> bytes:
    """With its secret, so that a new one signs everybody out."""
    secret = sign_in.client_secret.get_secret_value()
    return f"{sign_in.issuer} {sign_in.client_id} {sign_in.groups_claim} {secret}".encode()


def _proof(cookie: str, secret: bytes) -> str:
    return hmac.digest(secret, cookie.encode(), "sha256").hex()
