"""The settings that the engine follows. They are stored in the log, so they contain no secret."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, time, timedelta
from functools import cached_property
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, available_timezones

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from lineage_sentinel.config import values
from lineage_sentinel.config.contracts import Contract, DatasetEntry
from lineage_sentinel.config.jobs import JobEntry, JobRule
from lineage_sentinel.config.matching import Index, Merger, Scoped
from lineage_sentinel.config.problems import describe, did_you_mean, unknown_key
from lineage_sentinel.config.routing import Consumer, Ignored, ReceiverKind, Team
from lineage_sentinel.config.values import AnyCaseTier, Count, Names, Namespace, Settings
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import AlertClass, Tier

HISTORY_KEPT = timedelta(days=400)


def _known_zone(key: str) -> str:
    # `EST` is a zone, but one with no summer time, and the nearest name to `IST` is `MST`.
    if re.fullmatch(r"[A-Z]{1,2}[SD]T|(?:UTC|GMT)?\s*[+-]0?[1-9].*", key.upper()):
        raise ValueError(f"{key!r} is ambiguous: name the zone by a city, as in Europe/Paris")
    try:
        return ZoneInfo(key).key
    except (KeyError, ValueError, OSError):
        known = {zone.casefold(): zone for zone in available_timezones()}
    if key.casefold() not in known:
        hint = did_you_mean(key, known.values()) or "; write one such as Europe/Paris"
        raise ValueError(f"unknown time zone {key!r}{hint}")
    return known[key.casefold()]


def _follow_chains(aliases: dict[str, str]) -> dict[str, str]:
    resolved = {}
    for start in sorted(aliases):
        chain = [start]
        while chain[-1] in aliases:
            chain.append(aliases[chain[-1]])
            if chain[-1] in chain[:-1]:
                raise ValueError(f"these go round in a circle: {' -> '.join(chain)}")
        resolved[start] = chain[-1]
    return resolved


_Aliases = Annotated[dict[Namespace, Namespace], AfterValidator(_follow_chains)]
_SORTED = pydantic.PlainSerializer(lambda names: sorted(names))


def _switch_or_day(given: object) -> object:
    if values.is_word(given, "true") or values.is_word(given, "false") or values.is_switch(given):
        return str(given).strip()
    try:
        return date.fromisoformat(str(given).strip())
    except ValueError:
        raise ValueError("expected true, false, or the date that it ends, as 2026-12-25") from None


def _by_class(given: object) -> object:
    """One pattern alone serves every class."""
    patterns = {"default": given} if isinstance(given, str) else given
    known = [*AlertClass, "default"]
    if isinstance(patterns, dict) and (unknown := [key for key in patterns if key not in known]):
        raise ValueError(unknown_key(str(unknown[0]), known))
    return patterns


class AutoBackfill(Settings):
    """Which plans may start by themselves, once their root is restored."""

    tiers: Annotated[tuple[AnyCaseTier, ...], BeforeValidator(values.one_or_many)]
    """The tiers that the root, and every table that a step's job writes, must be of."""
    max_runs: Count = 20
    """The most runs that such a plan may have, extensions included."""
    max_window: values.Duration = timedelta(days=31)
    """The most data time that one step may cover."""


class WebBackfill(Settings):
    """Which plans a person may approve and start from a page, or over the API."""

    tiers: Annotated[tuple[AnyCaseTier, ...], BeforeValidator(values.one_or_many)]
    """The tiers that the root, and every table that a step's job writes, must be of."""
    max_runs: Count = 200
    """The most runs that such a plan may have."""
    without_sign_in: bool = False
    """`true` lets anyone who can reach a server that asks for no sign-in start one."""


class General(Settings):
    """The keys of `sentinel.yml` that go into the rules as they are."""

    name: str = "sentinel"
    """Part of every delivery's key. Projects that share a receiver need different names."""
    timezone: Annotated[str, AfterValidator(_known_zone)] = "UTC"
    """The IANA zone of deadlines, schedules and days, such as `Europe/Paris`."""
    url: Annotated[values.PublicUrl, AfterValidator(lambda url: url.rstrip("/"))] | None = None
    """This server's public address, for links in notifications."""
    default_tier: AnyCaseTier = Tier.T2
    """The tier of a dataset that only undeclared readers use."""
    holidays: values.Dates = frozenset()
    """Dates such as `2026-12-25`. Nothing is due on them, and their row counts are compared only
    with each other."""
    shadow: Annotated[date | bool, BeforeValidator(_switch_or_day)] = False
    """`true`, or the date on which [shadow mode](../start/shadow-mode.md) ends."""
    ignore: Ignored = Ignored()
    """Globs under `datasets`, `jobs` and `namespaces` for what is kept out altogether."""
    fallback_team: str | None = None
    """Answers for datasets with no owner, and hears of the sentinel's own faults. With only one
    team, it is that one."""
    customer_impact: Names = ()
    """The receivers that are [informed](../guides/on-call.md#routing) when bad data reaches a T0
    consumer."""
    common_cause: Annotated[Count, Field(ge=2)] = 5
    """How many roots that [fail alike](../concepts/roots.md) are one incident. At least 2."""
    auto_backfill: AutoBackfill | None = None
    """Which plans may [start by themselves](../guides/backfills.md)."""
    web_backfill: WebBackfill | None = None
    """Which plans may be [started from a page](../guides/backfills.md#from-a-page)."""
    digest_at: values.Clock = time(9, 5)
    """The local time of the [digest](../guides/on-call.md#the-digest)."""
    runbooks: Annotated[dict[str, str], BeforeValidator(_by_class)] = Field(default_factory=dict)
    """A link with `{class}` and `{dataset}` in it; or one for each
    [class](../guides/on-call.md#severity), and `default`."""
    keep_sql: bool = False
    """`true` stores each version of a job's SQL, so that an incident can show
    [what changed in it](../guides/where-and-why.md#the-jobs-sql)."""
    aliases: _Aliases = Field(default_factory=dict)
    """Other spellings of a namespace, each with the one it stands for. Chains are followed."""


class Rules(General):
    """Its methods take every known spelling of one dataset or job."""

    warehouses: Annotated[frozenset[Namespace], _SORTED] = frozenset()
    receivers: dict[str, ReceiverKind] = Field(default_factory=dict)
    teams: dict[str, Team] = Field(default_factory=dict)
    consumers: tuple[Consumer, ...] = ()
    datasets: tuple[DatasetEntry, ...] = ()
    jobs: tuple[JobEntry, ...] = ()
    history_kept: timedelta = HISTORY_KEPT  # `retention.history`

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(dict(document))
        except pydantic.ValidationError as failure:
            raise UsageError("\n".join(map(describe, failure.errors()))) from None

    @property
    def document(self) -> dict[str, Any]:
        """Plain JSON values, the same however the files spelled them."""
        return self.model_dump(mode="json", exclude_unset=True)

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def contract(self, names: Sequence[Name]) -> Contract:
        return self._contracts.merged(names).with_monitored_checks

    def has_own_entry(self, names: Sequence[Name]) -> bool:
        """Whether a dataset is named outright, and not only by a glob."""
        return any(not entry.is_glob for entry in self._contracts.matching(names))

    def has_own_job_entry(self, names: Sequence[Name]) -> bool:
        return any(not entry.is_glob for entry in self._job_rules.matching(names))

    @cached_property
    def monitors_paths(self) -> bool:
        return any(entry.monitor_paths for entry in self.datasets)

    def job(self, names: Sequence[Name]) -> JobRule:
        return self._job_rules.merged(names)

    def consumers_reading(self, names: Sequence[Name]) -> tuple[Consumer, ...]:
        index, readers = self._reads
        return tuple(self.consumers[at] for at in sorted({readers[at] for at in index.find(names)}))

    def reach_someone(self, receivers: Iterable[str]) -> bool:
        """Whether any of them is a known receiver other than the console."""
        return any(kind and kind.type != "console" for kind in map(self.receivers.get, receivers))

    @cached_property
    def _contracts(self) -> Merger[Contract]:
        return Merger(Contract, self.datasets, self.aliases)

    @cached_property
    def _job_rules(self) -> Merger[JobRule]:
        return Merger(JobRule, self.jobs, self.aliases)

    @cached_property
    def _reads(self) -> tuple[Index, list[int]]:
        """Every consumer's patterns, and for each pattern the position of its consumer."""
        patterns = [pattern for consumer in self.consumers for pattern in consumer.patterns]
        readers = [at for at, consumer in enumerate(self.consumers) for _ in consumer.reads]
        return Index(patterns, self.aliases), readers

    @field_validator("warehouses")
    @classmethod
    def _alias_warehouses(cls, namespaces: frozenset[str], info: ValidationInfo) -> frozenset[str]:
        aliases = info.data.get("aliases", {})
        return frozenset(aliases.get(namespace, namespace) for namespace in namespaces)

    @field_validator("consumers", "datasets", "jobs")
    @classmethod
    def _alias_entries(cls, items: tuple[Scoped, ...], info: ValidationInfo) -> tuple[Scoped, ...]:
        aliases = info.data.get("aliases", {})
        return tuple(item.with_aliases(aliases) for item in items)

    @field_validator("jobs")
    @classmethod
    def _drop_runners(cls, jobs: tuple[JobEntry, ...]) -> tuple[JobEntry, ...]:
        return tuple(
            job.model_copy(update={key: None for key in ("run", "cleanup") if getattr(job, key)})
            for job in jobs
        )

    @field_validator("receivers", "teams")
    @classmethod
    def _sort_by_name(cls, named: dict[str, Settings]) -> dict[str, Settings]:
        # A store may not keep the order of a JSON object's keys, so nothing may depend on it.
        return dict(sorted(named.items()))
