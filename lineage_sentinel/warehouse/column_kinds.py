"""What a column holds, as far as its type, its name and its first values tell."""

import re
from collections import Counter
from enum import Enum, auto

import sqlalchemy as sa

from lineage_sentinel.warehouse.adapters.base import (
    DATE_LENGTH,
    Adapter,
    Sql,
    day_of,
    has_type,
    is_numeric,
)

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NUMBER = re.compile(r"-?[\d.]+(e[-+]?\d+)?|-?Inf")
_STAMP = re.compile(
    "(load|sync|insert|ingest|extract|import|export|process|refresh|fetch|emitt|updat|modifi)"
    "(e|ed|ion|cation)?|etl|elt|dbt|dw|dwh|batch"
)
_KEY_WORDS = {"id", "key", "pk", "sk", "uuid", "guid"}
_LABEL_WORDS = _KEY_WORDS | {"fk", "code", "no", "zip", "zipcode", "postcode", "phone", "hash"}
# Such a column moves with the calendar or with each load, so that its past says nothing.
_CALENDAR_WORDS = {
    *("year", "quarter", "month", "week", "weekday", "weekend", "dow", "day", "date", "hour"),
    *("season", "period", "holiday", "batch", "version", "epoch", "timestamp"),
}
_RATE_WORDS = {"per", "by", "last", "this", "prior", "previous", "to"}  # as in cost_per_day


class Kind(Enum):
    AMOUNT = auto()
    ID = auto()  # a number that names something
    TEXT = auto()
    BOOLEAN = auto()
    TIME = auto()
    DATE = auto()
    ANY = auto()  # it has no type, and no value yet
    OTHER = auto()


def kind_of(adapter: Adapter, column: Sql, sample: Counter[str] | None) -> Kind:
    if adapter.is_timestamp(column):
        return Kind.TIME
    if has_type(column, sa.Date):
        return Kind.DATE
    if adapter.is_boolean(column):
        return Kind.BOOLEAN
    if is_numeric(column):
        return _kind_of_number(column)
    if adapter.has_time_types:
        return Kind.TEXT if has_type(column, sa.String) else Kind.OTHER
    is_untyped = has_type(column, sa.types.NullType)
    if not (is_untyped or has_type(column, sa.String)):
        return Kind.OTHER
    if not sample:
        return Kind.ANY if is_untyped else Kind.TEXT
    most = sample.total() / 2
    if sum(rows for value, rows in sample.items() if day_of(value, "UTC")) > most:
        return Kind.TIME if len(sample.most_common(1)[0][0]) > DATE_LENGTH else Kind.DATE
    if is_untyped and sum(n for value, n in sample.items() if _NUMBER.fullmatch(value)) > most:
        return _kind_of_number(column)
    return Kind.TEXT


def is_key(column: Sql) -> bool:
    return any(word in _KEY_WORDS for word in _words(column)[-1:])


def is_load_stamp(column: Sql) -> bool:
    """It says when a row was loaded or last changed, which a late load or a repair moves."""
    return str(column.name).startswith("_") or any(map(_STAMP.fullmatch, _words(column)))


def is_calendar(column: Sql) -> bool:
    *before, last = _words(column) or [""]
    if before and (last in _LABEL_WORDS or last in ("name", "number")):
        *before, last = before
    return last in _CALENDAR_WORDS and _RATE_WORDS.isdisjoint(before)


def _kind_of_number(column: Sql) -> Kind:
    if is_calendar(column):
        return Kind.OTHER
    *before, last = _words(column) or [""]
    return Kind.ID if last in _LABEL_WORDS or (before and last == "number") else Kind.AMOUNT


def _words(column: Sql) -> list[str]:
    return [word.lower() for word in _WORD.findall(str(column.name))]
