"""Whether the company's OpenID provider answers as the issuer that the project names."""

import asyncio
from collections.abc import Iterator

from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.onboarding.doctor.findings import Diagnosis, Health
from lineage_sentinel.web.openid import Provider


def try_provider(project: Project) -> Iterator[Diagnosis]:
    """Only a person's sign-in can show that the client and its secret are right."""
    if project.sign_in is None or project.rules.url is None:
        return
    provider = Provider(project.sign_in, project.rules.url)
    try:
        asyncio.run(provider.begin())
    except UnavailableError as error:
        fix = "Check `issuer` under `sign_in` in sentinel.yml."
        yield Diagnosis("sign-in", Health.UNREACHABLE, str(error), fix=fix)
    else:
        summary = f"the provider answers; its client must allow the redirect to {provider.callback}"
        yield Diagnosis("sign-in", Health.SOUND, summary)
