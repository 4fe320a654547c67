"""Whether the company's OpenID provider answers as the issuer that the project names."""

import asyncio
from collections.abc import Iterator
from functools import partial

from lineage_sentinel.config.project import Project
from lineage_sentinel.onboarding.doctor.connections import ConnectionTest
from lineage_sentinel.onboarding.doctor.findings import Diagnosis, Health
from lineage_sentinel.web.openid import Provider


def provider_tests(project: Project) -> Iterator[ConnectionTest]:
    if project.sign_in and project.rules.url:
        attempt = partial(_ask, Provider(project.sign_in, project.rules.url))
        fix = "Check `issuer` under `sign_in` in sentinel.yml."
        yield ConnectionTest("sign-in", "the OpenID provider", attempt, fix)


def _ask(provider: Provider) -> Iterator[Diagnosis]:
    """Only a person's sign-in can show that the client and its secret are right."""
    asyncio.run(provider.begin())
    summary = f"the OpenID provider answers; it must allow the redirect to {provider.callback}"
    yield Diagnosis("sign-in", Health.SOUND, summary)
