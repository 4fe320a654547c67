"""Reads an expectation's `row_condition`, in either of Great Expectations' two forms.

GX's own parser stops after the first comparison of a text, and drops the rest without a word.
"""

import re
from collections import deque
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from lineage_sentinel.model.errors import UsageError

Comparator = Literal["==", "!=", "<", "<=", ">", ">="]
Value = bool | int | float | str


class _Part(Struct, frozen=True, forbid_unknown_fields=True):
    """These are spelled as GX saves them."""


class Column(_Part, frozen=True):
    name: str


class Comparison(_Part, frozen=True, tag="comparison"):
    column: Column
    operator: Comparator | Literal["IN", "NOT_IN"]
    parameter: Value | tuple[Value, ...]

    def __post_init__(self) -> None:
        if self.operator.endswith("IN") != isinstance(self.parameter, tuple):
            raise ValueError("IN and NOT_IN take a list, and other operators take one value")


class ColumnComparison(_Part, frozen=True, tag="column_comparison"):
    column: Column
    operator: Comparator
    other_column: Column


class Nullity(_Part, frozen=True, tag="nullity"):
    column: Column
    is_null: bool


class AllOf(_Part, frozen=True, tag="and"):
    conditions: Annotated[tuple["Condition", ...], Meta(min_length=1)]


class AnyOf(_Part, frozen=True, tag="or"):
    conditions: Annotated[tuple["Condition", ...], Meta(min_length=1)]


Condition = Comparison | ColumnComparison | Nullity | AllOf | AnyOf

_TYPE_BY_KEY = {"parameter": Comparison, "other_column": ColumnComparison, "is_null": Nullity}
_OPPOSITE: dict[str, Comparator] = {
    "==": "!=",
    "!=": "==",
    "<": ">=",
    "<=": ">",
    ">": "<=",
    ">=": "<",
}
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_TOKEN = re.compile(
    rf"""\s*(?:
        col\((?P<column>{_QUOTED})\)
        | date\s*\(\s*(?P<date>{_QUOTED})\s*\)
        | (?P<text>{_QUOTED})
        | (?P<number>[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?)(?![\w.,:/-])
        | (?P<comparator>[=!<>]=|[<>])
        | (?P<nullity>\.(?:not|is)null\(\))
        | (?P<or>\|\|?|or\b) | (?P<and>&&?|and\b) | (?P<not>[~!]|not\b)
        | (?P<open>\() | (?P<close>\))
        | (?P<other>\S)
    )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def read_condition(given: object) -> Condition:
    """Raises UsageError unless all of it is understood."""
    try:
        if isinstance(given, str):
            return _Parser(given).whole()
        kind: object = Condition
        if isinstance(given, dict) and "type" not in given:
            kind = next((part for key, part in _TYPE_BY_KEY.items() if key in given), kind)
        condition: Condition = msgspec.convert(given, kind)
        return condition
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise UsageError(f"its row_condition cannot be read: {error}") from None


class _Parser:
    """NOT binds tightest, then AND, then OR, as in SQL."""

    def __init__(self, text: str) -> None:
        self._tokens = deque(_TOKEN.finditer(text.strip()))

    def whole(self) -> Condition:
        condition = self._any_of()
        if self._tokens:
            raise self._needs("`&`, `|` or nothing")
        return condition

    def _any_of(self) -> Condition:
        parts = [self._all_of()]
        while self._take("or"):
            parts.append(self._all_of())
        return AnyOf(tuple(parts)) if parts[1:] else parts[0]

    def _all_of(self) -> Condition:
        parts = [self._one()]
        while self._take("and"):
            parts.append(self._one())
        return AllOf(tuple(parts)) if parts[1:] else parts[0]

    def _one(self) -> Condition:
        if self._take("not"):
            return _negated(self._one())
        if self._take("open"):
            inner = self._any_of()
            if not self._take("close"):
                raise self._needs("`)`")
            return inner
        if not (name := self._take("column")):
            raise self._needs('a column, as in col("status"),')
        return self._test_of(Column(name[1:-1]))

    def _test_of(self, column: Column) -> Condition:
        if call := self._take("nullity"):
            return Nullity(column, is_null=call.lower() == ".isnull()")
        if not (sign := self._take("comparator")):
            raise self._needs("==, !=, <, <=, >, >=, .notnull() or .isnull()")
        operator = msgspec.convert(sign, Comparator)
        if other := self._take("column"):
            return ColumnComparison(column, operator, Column(other[1:-1]))
        if text := self._take("text") or self._take("date"):
            return Comparison(column, operator, text[1:-1])
        if number := self._take("number"):
            is_whole = number.lstrip("+-").isdigit()
            return Comparison(column, operator, int(number) if is_whole else float(number))
        raise self._needs("a number, or text in quotes,")

    def _take(self, kind: str) -> str | None:
        return self._tokens.popleft()[kind] if self._tokens and self._tokens[0][kind] else None

    def _needs(self, what: str) -> ValueError:
        rest = "".join(token[0] for token in self._tokens).strip()
        return ValueError(f"it needs {what} " + (f"in place of `{rest}`" if rest else "at its end"))


def _negated(condition: Condition) -> Condition:
    """GX has no NOT. As in SQL, a null meets neither a comparison nor its opposite."""
    if isinstance(condition, AllOf):
        return AnyOf(tuple(map(_negated, condition.conditions)))
    if isinstance(condition, AnyOf):
        return AllOf(tuple(map(_negated, condition.conditions)))
    if isinstance(condition, Nullity):
        return replace(condition, is_null=not condition.is_null)
    return replace(condition, operator=_OPPOSITE[condition.operator])
