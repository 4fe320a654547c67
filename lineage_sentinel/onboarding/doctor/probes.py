"""Tries connections side by side, so that the slowest sets the wait."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from lineage_sentinel.events.secrets import MASK
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.onboarding.doctor.findings import Finding, Verdict
from lineage_sentinel.warehouse.failures import brief, cause_of

PATIENCE = 25.0  # seconds; longer than each client's own limit, whose error says more


class Probe(NamedTuple):
    check: str
    subject: str
    attempt: Callable[[], list[Finding]]
    fix: str  # for when it is out of reach
    secrets: Sequence[str] = ()
    rounds: int = 1  # of patience

    def run(self) -> list[Finding]:
        try:
            return self.attempt()
        except UsageError as error:
            return [self.failed(Verdict.MISCONFIGURED, str(error))]
        except Exception as error:  # each driver has its own
            return [self.failed(Verdict.UNREACHABLE, cause_of(error))]

    def failed(self, verdict: Verdict, cause: str) -> Finding:
        for secret in sorted(filter(None, self.secrets), key=len, reverse=True):
            cause = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, cause)
        fix = self.fix if verdict is Verdict.UNREACHABLE else None
        return Finding(self.check, verdict, f"{self.subject}: {brief(cause)}", fix=fix)


def side_by_side(probes: Sequence[Probe]) -> list[Finding]:
    answers: dict[int, list[Finding]] = {}

    def run(number: int) -> None:
        answers[number] = probes[number].run()

    # Not a pool, which would wait at exit for a driver that hangs.
    threads = [threading.Thread(target=run, args=(n,), daemon=True) for n in range(len(probes))]
    started = time.monotonic()
    for thread in threads:
        thread.start()
    found = []
    for number, probe in enumerate(probes):
        limit = PATIENCE * probe.rounds
        threads[number].join(max(0, started + limit - time.monotonic()))
        late = probe.failed(Verdict.UNREACHABLE, f"no answer within {limit:g} s")
        found += answers.get(number, [late])
    return found


def passwords_in(url: str) -> list[str]:
    """With its pieces: after a bare `@`, the rest passes for the host, which errors name."""
    password = url.partition("://")[2].rpartition("@")[0].partition(":")[2]
    return [password, unquote(password), *re.split(r"[@/?#]", password)]
