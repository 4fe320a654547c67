"""`logicalTypeOptions`: the bounds, lengths and pattern of a column's values."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from lineage_sentinel.model.time import DAY
from lineage_sentinel.onboarding.odcs import values
from lineage_sentinel.onboarding.odcs.contract import Column
from lineage_sentinel.onboarding.odcs.draft import TableDraft
from lineage_sentinel.onboarding.odcs.nodes import Node, UnusableError, plain_number

_EXACT_IN_A_FLOAT = 15  # digits. Great Expectations makes a float of each bound
_OF_NESTED = ("minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties", "required")


class _Bound(NamedTuple):
    node: Node
    side: str  # "min" or "max"
    is_strict: bool

    @property
    def broken_by(self) -> str:
        return ("<" if self.side == "min" else ">") + ("=" if self.is_strict else "")


def add_options(draft: TableDraft, column: Column) -> None:
    options = column.node["logicalTypeOptions"]
    for bound in _bounds(options):
        with bound.node.attempt("bound"):
            _add_bound(draft, column, bound)
    adders: dict[str, Callable[[TableDraft, Column, Node], None]] = {
        "minLength": _add_length,
        "maxLength": _add_length,
        "pattern": _add_pattern,
        "multipleOf": _add_multiple,
    }
    for key, add in adders.items():
        if option := options[key]:
            with option.attempt(key):
                add(draft, column, option)
    for option in filter(None, map(options.__getitem__, _OF_NESTED)):
        option.skip("nested fields", "only a table's own columns are checked")
    for option in filter(None, map(options.__getitem__, ("format", "timezone", "defaultTimezone"))):
        option.skip("format", "how a value is written is not checked: a `pattern` would be")


def _bounds(options: Node) -> Iterator[_Bound]:
    for side in ("min", "max"):
        plain, exclusive = options[f"{side}imum"], options[f"exclusive{side.title()}imum"]
        # In 3.0 the second only says whether the first is strict. In 3.1 it is a bound.
        is_strict = exclusive.switch()
        if plain:
            yield _Bound(plain, side, bool(is_strict))
        elif is_strict:
            exclusive.skip("bound", f"it is true, and there is no {side}imum")
        if exclusive and is_strict is None:
            yield _Bound(exclusive, side, True)


def _add_bound(draft: TableDraft, column: Column, bound: _Bound) -> None:
    name = f"{column.name} {bound.broken_by} {bound.node.text()}"
    if column.is_time or column.logical_type == "time":
        if column.is_stored_as_text_or_number:
            raise UnusableError("its times are kept as text or numbers, which may sort otherwise")
        fault = _time_fault(draft, column, bound)
        draft.forbid(name, column, lambda cell: f"{draft.dialect.time_column.format(cell)} {fault}")
        return
    number = bound.node.number()
    if column.family == "text" or column.logical_type == "string":
        raise UnusableError("its column holds text, which does not sort as numbers do")
    kwargs = {f"{bound.side}_value": plain_number(number)}
    if bound.is_strict:
        kwargs[f"strict_{bound.side}"] = True
    is_exact = len(number.as_tuple().digits) <= _EXACT_IN_A_FLOAT
    between = {"type": "expect_column_values_to_be_between", "kwargs": kwargs} if is_exact else None
    draft.forbid(name, column, lambda cell: f"{cell} {bound.broken_by} {number:f}", between)


def _time_fault(draft: TableDraft, column: Column, bound: _Bound) -> str:
    text, dialect, broken_by = bound.node.text(), draft.dialect, bound.broken_by
    try:
        if column.logical_type == "time":
            if (clock := time.fromisoformat(text)).tzinfo:
                raise UnusableError("a time of day with an offset cannot be compared everywhere")
            return f"{broken_by} {dialect.time.format(dialect.string(clock.isoformat()))}"
        if re.fullmatch(r"[\d-]+", text) and column.logical_type != "timestamp":
            day = date.fromisoformat(text)
            # A day runs to the next, since a column of "dates" may be stored as timestamps.
            if broken_by in (">", "<="):
                day, broken_by = day + DAY, ">=" if broken_by == ">" else "<"
            return f"{broken_by} {dialect.date.format(dialect.string(day.isoformat()))}"
        instant = _as_stored(datetime.fromisoformat(text), column.node["logicalTypeOptions"])
    except (ValueError, OverflowError):
        raise bound.node.mistake("an ISO 8601 date or time") from None
    return f"{broken_by} {dialect.timestamp.format(dialect.string(instant.isoformat(' ')))}"


def _as_stored(bound: datetime, options: Node) -> datetime:
    """In UTC for a column with a zone. For one without, in the zone that its times are in."""
    try:
        zone = ZoneInfo(options["defaultTimezone"].text() or "UTC")
    except (KeyError, ValueError, OSError):
        raise options["defaultTimezone"].mistake("a zone such as Europe/Paris") from None
    aware = bound if bound.tzinfo else bound.replace(tzinfo=zone)
    has_zone = options["timezone"].flag() if options["timezone"] else bound.tzinfo is not None
    return aware.astimezone(UTC) if has_zone else aware.astimezone(zone).replace(tzinfo=None)


def _add_length(draft: TableDraft, column: Column, option: Node) -> None:
    side, length = option.key[:3], plain_number(option.number())
    if not isinstance(length, int) or length < 0:
        raise option.mistake("a whole number")

    def fault(cell: str) -> str:
        measured = draft.dialect.length.format(draft.dialect.text.format(cell))
        return f"{measured} {'<' if side == 'min' else '>'} {length}"

    kwargs = {f"{side}_value": length}
    lengths = {"type": "expect_column_value_lengths_to_be_between", "kwargs": kwargs}
    is_exact = values.suite_reads_text(draft, column)
    draft.forbid(f"{column.name} {option.key}", column, fault, lengths if is_exact else None)


def _add_pattern(draft: TableDraft, column: Column, option: Node) -> None:
    draft.forbid(
        f"{column.name} pattern",
        column,
        lambda _: f"not {values.matches(draft, column, option)}",
        values.match_expectation(draft, column, option),
    )


def _add_multiple(draft: TableDraft, column: Column, option: Node) -> None:
    step = option.number()
    digits = -step.adjusted()
    if step <= 0:
        raise option.mistake("more than zero")
    if step == step.to_integral_value():
        nearest = f"round({{0}} / {int(step)}) * {int(step)}"
    elif step == Decimal(10) ** -digits and column.family == "decimal":
        nearest = f"round({{0}}, {digits})"
    else:
        raise UnusableError("a fraction is exact only as 0.1, 0.01 and so on, of a decimal column")
    name = f"{column.name} multipleOf {step:f}"
    draft.forbid(name, column, lambda cell: f"{nearest.format(cell)} <> {cell}")
