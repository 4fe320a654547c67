"""What a dataset promises: an entry under `expectations/`."""

import warnings
from functools import cached_property
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from lineage_sentinel.config import checks, values
from lineage_sentinel.config.matching import Entry
from lineage_sentinel.config.values import (
    ANY_CASE,
    AnyCaseSeverity,
    AnyCaseTier,
    Dates,
    Names,
    Settings,
)
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import AlertClass, Tier
from lineage_sentinel.model.time_patterns import checked_format

# The key `schema` hides a method that pydantic has deprecated.
warnings.filterwarnings("ignore", 'Field name "schema" in "(Contract|DatasetEntry)"')

_Item = TypeVar("_Item", checks.Reference, checks.Rule)


def _distinct(items: tuple[_Item, ...]) -> tuple[_Item, ...]:
    names = [item.name for item in items]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"{twice} is given twice")
    return items


def _listed(given: object) -> object:
    return [given] if isinstance(given, dict) else given


_Several = Annotated[tuple[_Item, ...], BeforeValidator(_listed), AfterValidator(_distinct)]


class OtherDataset(Settings):
    """A dataset that an entry refers to. Its name alone will do within one namespace."""

    name: str
    """Its OpenLineage name. Not a glob."""
    namespace: values.Namespace | None = None
    """Its namespace, if that is not the one of the entry's own dataset."""

    @classmethod
    def _prepare(cls, given: object) -> object:
        return super()._prepare({"name": given} if isinstance(given, str) else given)

    @model_validator(mode="after")
    def _is_one_name(self) -> Self:
        if "*" in self.name:
            raise ValueError(f"{self.name!r} is a glob: name each dataset")
        return self

    def seen_from(self, dataset: Name) -> Name:
        return Name(self.namespace or dataset.namespace, self.name)


def _names_listed(given: object) -> object:
    return _listed(values.one_or_many(given))


_Others = Annotated[tuple[OtherDataset, ...], BeforeValidator(_names_listed)]


def _for_every_tier(given: object) -> object:
    return dict.fromkeys(Tier, given) if isinstance(given, str) else given


Monitor = Annotated[Literal["auto", "light"], ANY_CASE]
_MonitorsByTier = Annotated[dict[AnyCaseTier, Monitor], BeforeValidator(_for_every_tier)]


class Contract(Settings):
    """All the entries that match a dataset, merged. A check that is absent or `false` is None.

    Once loaded, `suite` is relative to the project folder.
    """

    owner: str | None = None
    """The team that is told. One that is not under `teams` gets a warning."""
    runbook: str | None = None
    """A link, given in every page."""
    first_step: str | None = None
    """What on-call should do first."""
    rollback: str | None = None
    """A command that is shown in its pages, and never run."""
    inform: Names | None = None
    """Teams that hear of any incident that affects it, and are not paged."""
    vendor: str | None = None
    """Who supplies its data from outside, for a [request to correct it](../guides/notices.md)."""
    loader: str | None = None
    """What loads it. One loader's sources that
    [stop together](../guides/sources.md#sources-that-stop-together) are one incident."""
    table: str | None = None
    """The table in the warehouse, where the name does not give it."""
    partition_by: str | None = None
    """A time column. Checks then read only the window that was written."""
    partition_format: Annotated[str, AfterValidator(checked_format)] | None = None
    """How that column [keeps its times](warehouses.md#partition-columns), if as numbers or text:
    a pattern such as `"%Y%m%d"`, or `iso`, `epoch_seconds` or `epoch_millis`."""
    links: bool = True
    """`false` ignores the symlinks and renames that events claim for it."""
    inputs: _Others | None = None
    """Datasets that it is [built from](producers.md#what-events-leave-out), beside those that
    events name. Each is a name, or `{namespace: NAMESPACE, name: NAME}`."""
    same_as: _Others | None = None
    """[Another name](producers.md#what-events-leave-out) of the same table, or a list, written as
    for `inputs`."""
    severity: dict[Annotated[AlertClass, ANY_CASE], AnyCaseSeverity] = Field(default_factory=dict)
    """In place of its tier's, for any of `freshness`, `volume`, `contract`, `outcome` and
    `mechanics`, as in `{volume: P1}`."""
    show_values: bool = False
    """`true` lets findings quote cell values."""
    holidays: Dates | None = None
    """Its own dates, in place of the project's."""
    hold_on: Annotated[Literal["critical", "warn", "never"], ANY_CASE] = "critical"
    """`warn` puts a write in [quarantine](../guides/gate.md#quarantine) on a warning too. `never`
    tells of a breach and holds nothing."""
    trusted: checks.Trusted | None = None
    """`{view: NAME}` keeps a [trusted view](../guides/trusted-views.md)."""
    tests: bool = True
    """`false` keeps the producer's own tests as evidence that breaches nothing."""
    own_tests: dict[str, str] | None = None
    """Its [tests that read a second table](../start/import-dbt.md#tests-of-two-tables): each
    test's name, and that table's. `import dbt` writes them."""

    monitor: Monitor | None = None
    """[Watches it](../guides/monitors.md) with nothing more to state. Stated checks win over it."""
    monitor_paths: _MonitorsByTier | None = None
    """Its `monitor` [while a consumer depends on it](../start/default-monitors.md), if no entry
    gives one: `light`, `auto`, or one for each tier, as in `{T0: auto, T1: light}`."""
    freshness: checks.Freshness | None = None
    """Checks that it is [written on time](checks.md#freshness)."""
    volume: checks.Volume | None = None
    """Checks its [row count](checks.md#volume) against the usual one."""
    null_rate: checks.NullRate | None = None
    """Checks each column's [share of nulls](checks.md#null_rate) against the usual one."""
    duplicates: checks.Duplicates | None = None
    """Checks for [repeats of a key](checks.md#duplicates)."""
    references: _Several[checks.Reference] | None = None
    """Checks for [rows with no parent](checks.md#references) in another dataset."""
    distribution: checks.Distribution | None = None
    """Checks the [shape of a numeric column](checks.md#distribution)."""
    drift: checks.Drift | None = None
    """Checks a [column's statistics](checks.md#drift) against recent writes."""
    schema: checks.Schema | None = None  # type: ignore[assignment]
    """Checks its [columns, their types and their values](checks.md#schema)."""
    precision: checks.Precision | None = None
    """Checks that [ids have not been rounded](checks.md#precision)."""
    rules: _Several[checks.Rule] | None = None
    """Checks [numbers that your own SQL gives](checks.md#rules)."""
    suite: str | None = None
    """A Great Expectations [suite](checks.md#suite), by its path from this file."""

    def format_of(self, column: str) -> str | None:
        """A freshness column that is the partition column has its format."""
        is_partition = column.casefold() == (self.partition_by or column).casefold()
        return self.partition_format if is_partition else None

    def monitors(self, check: str) -> bool:
        """Whether its monitor stands in for a check, because no entry states or removes that."""
        return self.monitor is not None and check not in self.model_fields_set

    @cached_property
    def with_monitored_checks(self) -> Self:
        """With the checks that its monitor brings. They do not count as stated."""
        brought = {"volume": checks.Volume(), "schema": checks.Schema()}
        contract = self.model_copy()
        vars(contract).update({name: brought[name] for name in brought if self.monitors(name)})
        return contract

    @property
    def follows_paths(self) -> bool:
        """Whether its place in the lineage decides its monitor."""
        return bool(self.monitor_paths) and "monitor" not in self.model_fields_set

    @cached_property
    def by_monitor(self) -> dict[str, Self]:
        """As it is under each monitor that `monitor_paths` may give it."""
        stated = {key: getattr(self, key) for key in self.model_fields_set}
        return {
            level: self.model_construct(set(stated), **stated, monitor=level).with_monitored_checks
            for level in ("auto", "light")
        }


class DatasetEntry(Entry, Contract):
    """One item of `datasets`."""

    # Inherited, it would get the hidden method as its default in pydantic 2.10.
    schema: checks.Schema | None = None

    @model_validator(mode="after")
    def _joins_one_dataset(self) -> Self:
        if self.same_as and "*" in self.name:
            raise ValueError("same_as would make one table of all that the glob matches")
        return self
