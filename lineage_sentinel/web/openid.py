"""Asks the company's OpenID provider who a person is: the code flow with PKCE, by Authlib."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from lineage_sentinel.config.access import SignIn
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.notify.text import cut, one_line

logger = logging.getLogger(__name__)
_TIMEOUT = 10  # seconds
_NAME_CLAIMS = ("email", "preferred_username", "sub")


class Attempt(NamedTuple):
    """What the browser keeps while it is at the provider."""

    state: str
    nonce: str
    verifier: str


class Person(NamedTuple):
    name: str
    groups: list[str] | None  # None if the provider did not send the claim


class Provider:
    """Make one for each call. It then follows the provider's keys and the project's settings."""

    def __init__(self, settings: SignIn, own_url: str) -> None:
        # Only a server with company sign-in should wait for Authlib and its cryptography.
        from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App

        self._settings, self.callback = settings, f"{own_url}/signed-in"
        scope = " ".join(dict.fromkeys(("openid", *settings.scopes)))
        self._client = StarletteOAuth2App(
            StarletteIntegration("company"),
            client_id=settings.client_id,
            client_secret=settings.client_secret.get_secret_value(),
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": scope, "code_challenge_method": "S256", "timeout": _TIMEOUT},
        )

    async def begin(self) -> tuple[str, Attempt]:
        """Where to send the browser. Raises UnavailableError."""
        with self._asking():
            made = await self._client.create_authorization_url(self.callback)
        return made["url"], Attempt(made["state"], made["nonce"], made["code_verifier"])

    async def finish(self, attempt: Attempt, code: str) -> Person:
        """Raises UnavailableError, also for an answer that is not to be believed."""
        client, groups_claim = self._client, self._settings.groups_claim
        with self._asking():
            token = await client.fetch_access_token(
                self.callback, code=code, code_verifier=attempt.verifier
            )
            claims = await client.parse_id_token(token, nonce=attempt.nonce)
            if claims is None:
                raise ValueError("it sent no ID token")
            if groups_claim not in claims and "userinfo_endpoint" in client.server_metadata:
                token["userinfo"] = claims  # Authlib checks that both are of one person
                return _person({**await client.userinfo(token=token), **claims}, groups_claim)
        return _person(dict(claims), groups_claim)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Authlib passes on whatever a malformed answer causes
            secret = self._settings.client_secret.get_secret_value()
            cause = cut(one_line((str(error) or type(error).__name__).replace(secret, "***")), 300)
            logger.warning("sign-in at %s failed: %s", self._settings.issuer, cause)
            raise UnavailableError(f"Company sign-in failed: {cause}") from None


def _person(claims: dict[str, Any], groups_claim: str) -> Person:
    if claims.get("email_verified") in (False, "false"):
        claims.pop("email", None)  # anyone could have typed it
    name = next(str(claims[claim]) for claim in _NAME_CLAIMS if claims.get(claim))
    given = claims.get(groups_claim)
    groups = [given] if isinstance(given, str) else given
    listed = list(map(str, groups)) if isinstance(groups, list) else None
    return Person(cut(one_line(name), 200), listed)
