"""Finds whose a bearer token or a sign-in cookie is, in a time that gives no token away."""

import hashlib
import hmac
from datetime import datetime, timedelta
from typing import NamedTuple

from lineage_sentinel.config.project import Token, Tokens

# Too low asks on-call to sign in at night; too high helps a thief.
SIGNED_IN_FOR = timedelta(days=7)


class Holder(NamedTuple):
    name: str
    token: Token

    @property
    def secret(self) -> bytes:
        return self.token.token.get_secret_value().encode()

    def cookie(self, now: datetime) -> str:
        """Signed with the token: every server can check it, and it is void without that token."""
        lapses = str(int((now + SIGNED_IN_FOR).timestamp()))
        return f"{lapses}.{self.signature(lapses)}"

    def signature(self, lapses: str) -> str:
        return hmac.digest(self.secret, f"sign-in {self.name} {lapses}".encode(), "sha256").hex()


class Keyring:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        holders = [Holder(name, token) for name, token in tokens.items()]
        # Digests are all of one length, so not even a token's length shows.
        self._digests = [(hashlib.sha256(one.secret).digest(), one) for one in holders]
        self._readers = [one for one in holders if one.token.allows("read")]

    def holder_of_token(self, given: bytes) -> Holder | None:
        digest = hashlib.sha256(given).digest()
        found = [one for known, one in self._digests if hmac.compare_digest(known, digest)]
        return found[0] if found else None

    def holder_of_cookie(self, cookie: str, now: datetime) -> Holder | None:
        if not cookie.isascii():
            return None
        lapses, _, signed = cookie.partition(".")
        found = [one for one in self._readers if hmac.compare_digest(one.signature(lapses), signed)]
        if found and lapses.isdigit() and now.timestamp() < float(lapses):
            return found[0]
        return None
