"""What the doctor says: one finding for each kind of trouble, however many things share it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import islice
from typing import Any, NamedTuple

import yaml


class Health(Enum):
    """Each with its status and its exit status. The first that occurs decides."""

    MISCONFIGURED = ("error", 2)
    UNREACHABLE = ("error", 3)
    BROKEN = ("error", 1)
    DOUBTFUL = ("warn", 0)
    UNTRIED = ("skipped", 0)
    SOUND = ("ok", 0)


class Paste(NamedTuple):
    """What to put under one key of the project's files."""

    home: str
    key: str
    value: list[dict[str, Any]] | dict[str, Any]

    def text(self, at_most: int | None) -> str:
        value = self.value
        some = value[:at_most] if isinstance(value, list) else dict(islice(value.items(), at_most))
        return yaml.safe_dump({self.key: some}, sort_keys=False, allow_unicode=True, width=1000)


@dataclass(frozen=True)
class Diagnosis:
    check: str
    health: Health
    summary: str
    details: Sequence[str] = ()  # the most pressing first
    fix: str | None = None
    paste: Paste | None = None

    def to_json(self, at_most: int | None = None) -> dict[str, Any]:
        details = list(self.details[:at_most])
        if more := len(self.details) - len(details):
            details.append(f"and {more:,} more, which --json lists")
        return {
            "check": self.check,
            "status": self.health.value[0],
            "summary": self.summary,
            "details": details,
            "fix": self.fix,
            "paste": self.paste and {"into": self.paste.home, "yaml": self.paste.text(at_most)},
        }


def exit_status(findings: Sequence[Diagnosis]) -> int:
    found = {finding.health for finding in findings}
    return next((health.value[1] for health in Health if health in found), 0)


def such_as(names: Sequence[object]) -> str:
    return f"{names[0]} and {len(names) - 1:,} more" if len(names) > 1 else str(names[0])
