"""The settings of each built-in check."""

from typing import Annotated, ClassVar, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, model_validator

from lineage_sentinel.config.spelling import read_share
from lineage_sentinel.config.values import (
    ANY_CASE,
    EVERY_DAY,
    Clock,
    Count,
    Cron,
    Days,
    Duration,
    Names,
    Number,
    Points,
    Settings,
    Share,
    is_switch,
    is_word,
    one_or_many,
)

Positive = Annotated[Number, Field(gt=0)]
Statistic = Annotated[Literal["mean", "min", "max", "distinct"], ANY_CASE]


class Check(Settings):
    """`true` stands for all the defaults."""

    @classmethod
    def _prepare(cls, given: object) -> object:
        if is_switch(given):
            raise ValueError("write true or false")
        return {} if is_word(given, "true") else super()._prepare(given)

    @model_validator(mode="after")
    def _warns_first(self) -> Self:
        warn, critical = (getattr(self, level, None) for level in ("warn", "critical"))
        both_given = {"warn", "critical"} <= self.model_fields_set
        if both_given and warn is not None and critical is not None and warn > critical:
            raise ValueError("warn must not be above critical")
        return self


class OnColumns(Check):
    """A name or a list of names alone stands for that one key."""

    _short: ClassVar[str] = "columns"

    @classmethod
    def _prepare(cls, given: object) -> object:
        if is_switch(given):
            raise ValueError(
                f"{given!r} is ambiguous: write true or false, or [{given}] for a column"
            )
        if isinstance(given, list | str) and not is_word(given, "true"):
            return {cls._short: given}
        return super()._prepare(given)


class Freshness(Settings):
    """Exactly one of `by`, `max_age` and `schedule`."""

    by: Clock | None = None
    """A time of day by which it has been written since local midnight."""
    warn_by: Clock | None = None
    """With `by`: an earlier time, which warns."""
    max_age: Duration | None = None
    """The longest duration between writes."""
    schedule: Cron | None = None
    """A cron schedule on which it is written."""
    grace: Duration | None = None
    """With `schedule`: how late a write may be."""
    days: Days = EVERY_DAY
    """The days on which the promise holds, as in `mon-fri`."""
    column: str | None = None
    """A date or time column, whose maximum tells when the table last got data."""
    check_every: Duration | None = None
    """How often to read that maximum, for a table that emits no events."""

    @model_validator(mode="after")
    def _is_one_promise(self) -> Self:
        if sum(form is not None for form in (self.by, self.max_age, self.schedule)) != 1:
            raise ValueError("give exactly one of by, max_age and schedule")
        if self.warn_by is not None and (self.by is None or self.warn_by >= self.by):
            raise ValueError("warn_by goes with by, and must be earlier")
        if self.grace is not None and self.schedule is None:
            raise ValueError("grace goes only with schedule")
        if any(span is not None and not span for span in (self.max_age, self.check_every)):
            raise ValueError("max_age and check_every must be more than zero")
        if self.check_every is not None and self.column is None:
            raise ValueError("check_every needs the `column` whose maximum to read")
        return self


class Volume(Check):
    warn: Share = 0.15
    """The distance from the usual count that warns."""
    critical: Share = 0.35
    """The distance from the usual count that is a breach."""
    drop_critical: Share | None = None
    """For a drop, in place of `critical`."""
    expected: Count | None = None
    """A usual count, which seeds the baseline."""
    direction: Annotated[Literal["both", "drops", "rises"], ANY_CASE] = "both"
    """`drops` or `rises` ignores the other way."""


def _usual_rates(given: object) -> object:
    names = one_or_many(given)
    return dict.fromkeys(map(str, names), "learned") if isinstance(names, list) else names


def _usual_rate(given: object, read: pydantic.ValidatorFunctionWrapHandler) -> object:
    """Checked first, because pydantic would report a mistake once for each type of the union."""
    if is_word(given, "learned"):
        return "learned"
    if read_share(given) > 1:
        raise ValueError("must be at most 100%")
    return read(given)


UsualRate = Annotated[Literal["learned"] | Share, pydantic.WrapValidator(_usual_rate)]
UsualRates = Annotated[dict[str, UsualRate], BeforeValidator(_usual_rates)]


class NullRate(OnColumns):
    """With no columns, all of them."""

    columns: UsualRates = Field(default_factory=dict)
    """A list, or each column's usual rate: a share, or `learned`."""
    warn: Points = 0.05
    """The rise over the usual rate that warns."""
    critical: Points = 0.15
    """The rise over the usual rate that is a breach."""
    critical_times: Positive = 5
    """A rate over this many times the usual one is a breach too."""
    critical_above: Share = 0.05
    """The share that a rate must pass for `critical_times` to count."""


class Duplicates(OnColumns):
    _short: ClassVar[str] = "key"

    key: Annotated[Names, Field(min_length=1)]
    """The column or columns that should be unique."""
    warn: Share = 0.001
    """The share of repeated rows that warns."""
    critical: Share = 0.01
    """The share of repeated rows that is a breach."""


class Reference(Check):
    column: str
    """The column that refers."""
    to: str
    """The parent's dataset name, in the same warehouse."""
    key: str | None = None
    """The parent's column, if its name differs."""
    warn: Share = 0.002
    """The share of rows with no parent that warns."""
    critical: Share = 0.02
    """The share of rows with no parent that is a breach."""

    @property
    def name(self) -> str:
        return f"{self.column} to {self.to}"


class Distribution(OnColumns):
    _short: ClassVar[str] = "column"

    column: Annotated[Names, Field(min_length=1)]
    """One numeric column, or a list."""
    warn: Positive = 0.10
    """The population stability index that warns."""
    critical: Positive = 0.25
    """The population stability index that is a breach."""


class Drift(OnColumns):
    columns: Annotated[Names, Field(min_length=1)]
    """One column, or a list."""
    of: Annotated[tuple[Statistic, ...], BeforeValidator(one_or_many)] = ("mean",)
    """The statistics to follow. `distinct` is the share of distinct values."""
    warn: Positive = 2
    """The number of standard deviations that warns."""
    critical: Positive | None = None
    """The number of standard deviations that is a breach."""


def _untyped(given: object) -> object:
    return dict.fromkeys(map(str, given), "any") if isinstance(given, list) else given


class Schema(Check):
    """With no `columns`, the promise is the last good schema."""

    columns: Annotated[dict[str, str], BeforeValidator(_untyped)] = Field(default_factory=dict)
    """A list, or each column's type. `any` matches every type."""
    required: Names = ()
    """Columns that are never null."""
    values: dict[str, Names] = Field(default_factory=dict)
    """For each column, its allowed values."""


class Precision(OnColumns):
    columns: Annotated[Names, Field(min_length=1)]
    """One column of ids, or a list."""
    # At most half of all large numbers fit a float64, so twenty do by chance once in a million.
    fewest: Annotated[Count, Field(ge=1)] = 20
    """How many large values it takes, if a float64 can hold them all."""
    critical: Points = 0.05
    """The rise in the share of such values that is a breach."""


class Rule(Settings):
    name: str
    """Unique within the dataset."""
    expression: str | None = None
    """An aggregate over the rows written."""
    query: str | None = None
    """A statement that gives one number. `:start` and `:end` are the window."""
    min: Number | None = None
    """Below this is a breach."""
    max: Number | None = None
    """Above this is a breach."""
    warn_min: Number | None = None
    """Below this warns."""
    warn_max: Number | None = None
    """Above this warns."""

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if (self.expression is None) == (self.query is None):
            raise ValueError("give exactly one of expression and query")
        if all(bound is None for bound in (self.min, self.max, self.warn_min, self.warn_max)):
            raise ValueError("give at least one of min, max, warn_min and warn_max")
        bounds = (self.min, self.warn_min, self.warn_max, self.max)
        if (given := [bound for bound in bounds if bound is not None]) != sorted(given):
            raise ValueError("min, warn_min, warn_max and max must rise in that order")
        return self


class Trusted(Settings):
    """A view that serves only the last good data."""

    view: str
    """The view's name."""
