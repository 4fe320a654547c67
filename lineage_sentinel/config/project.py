"""A loaded project folder: the rules, and the secrets and server settings kept out of them."""

import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, SecretStr, model_validator

from lineage_sentinel.config import spelling
from lineage_sentinel.config.access import SignIn, Tokens
from lineage_sentinel.config.connections import BrokerSettings, KafkaSettings, WarehouseSettings
from lineage_sentinel.config.jobs import JobEntry, JobRule
from lineage_sentinel.config.matching import Merger
from lineage_sentinel.config.problems import Problem
from lineage_sentinel.config.receivers import ReceiverSettings
from lineage_sentinel.config.rules import HISTORY_KEPT, Rules
from lineage_sentinel.config.values import Secret, SecretUrl, Settings, is_word
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY

DEFAULT_DATABASE = "sqlite:///sentinel.db"
FOREVER = timedelta.max


def _at_least(days: int, why: str) -> BeforeValidator:
    def read(value: object) -> timedelta:
        if is_word(value, "forever"):
            return FOREVER
        try:
            span = spelling.read_duration(value)
        except ValueError as error:
            raise ValueError(f"{error}; or write forever") from None
        if span < days * DAY:
            raise ValueError(f"must be at least {days}d, {why}")
        return span

    return BeforeValidator(read)


class Retention(Settings):
    events: Annotated[timedelta, _at_least(7, "for which a run may stay open")] = 45 * DAY
    """For events and runs: a duration, or `forever`."""
    history: Annotated[timedelta, _at_least(100, "to cover a quarter's audit")] = HISTORY_KEPT
    """For writes, measurements and resolved incidents: a duration, or `forever`."""

    @model_validator(mode="after")
    def _history_outlasts_events(self) -> Self:
        if "history" in self.model_fields_set and self.history < self.events:
            raise ValueError("history must be kept for at least as long as events")
        return self


def _one_word(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]+", secret.get_secret_value()):
        raise ValueError("must be ASCII with no space: give the token alone, without `Bearer`")
    return secret


class CatalogueSettings(Settings):
    """Its URL alone will do."""

    url: SecretUrl
    """Where it takes OpenLineage events. A URL with no path gets `/api/v1/lineage`."""
    token: Annotated[Secret, AfterValidator(_one_word)] | None = None
    """Sent as `Authorization: Bearer`."""

    @classmethod
    def _prepare(cls, given: object) -> object:
        return super()._prepare({"url": given} if isinstance(given, str) else given)

    @property
    def endpoint(self) -> str:
        parts = urlsplit(self.url.get_secret_value())
        return (parts if parts.path.strip("/") else parts._replace(path="/api/v1/lineage")).geturl()


@dataclass(frozen=True)
class Project:
    """The loader makes `folder` and every SQLite path absolute."""

    folder: Path
    rules: Rules = field(default_factory=Rules)
    database: str = field(default=DEFAULT_DATABASE, repr=False)
    broker: BrokerSettings | None = None
    kafka: KafkaSettings | None = None
    tokens: Tokens = field(default_factory=dict)
    heartbeat: SecretStr | None = None
    retention: Retention = field(default_factory=Retention)
    warehouses: dict[str, WarehouseSettings] = field(default_factory=dict)
    receivers: dict[str, ReceiverSettings] = field(default_factory=dict)
    jobs: tuple[JobEntry, ...] = field(default=(), repr=False)  # as in the rules, but with `run`
    suites: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)  # by their paths
    warnings: list[Problem] = field(default_factory=list)
    catalogue: CatalogueSettings | None = None
    has_catalogue: bool = False  # even where its settings were left out for want of a variable
    sign_in: SignIn | None = None

    @property
    def is_guarded(self) -> bool:
        """Whether the server asks who is there."""
        return bool(self.tokens or self.sign_in)

    def job(self, names: Sequence[Name]) -> JobRule:
        """The job's rule, with its runner."""
        return self._job_rules.merged(names)

    def suite(self, path: str) -> dict[str, Any]:
        """A copy of the suite as it was loaded, whatever its file holds by now."""
        if path not in self.suites:
            raise UsageError(f"the project no longer names the suite {path}")
        return deepcopy(self.suites[path])

    @cached_property
    def _job_rules(self) -> Merger[JobRule]:
        return Merger(JobRule, self.jobs or self.rules.jobs, self.rules.aliases)
