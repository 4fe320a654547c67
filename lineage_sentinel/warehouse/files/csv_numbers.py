"""Decides which columns of CSV hold numbers, by every one of their cells."""

from typing import NamedTuple

from lineage_sentinel.config.spelling import THOUSANDS
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.files.scratch import Scratch, identifier, literal

_SPACE = " \t\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_INTEGER = r"[+-]?(?:0|[1-9][0-9]*)"  # 007 is a code
_NUMBER = rf"(?:{_INTEGER}(?:\.[0-9]*)?|[+-]?\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_WITH_POINT = rf"{_NUMBER}|{THOUSANDS}"  # 1,234.5
_WITH_COMMA = (
    rf"(?:{_INTEGER}|[+-]?[1-9][0-9]{{0,2}}(?:[.{_SPACE}][0-9]{{3}})+)(?:,[0-9]+)?"  # 1.234,5
)
# Anywhere in a cell: 1.5, 1.2345, 0.125, 1234.567 or 1,234.567.
_DECIMAL_POINT = r"\.[0-9]{1,2}([^0-9]|$)|\.[0-9]{4}|(^|[^0-9.])0\.[0-9]|[0-9,][0-9]{3}\.[0-9]"
BOTH_WAYS = "could mark thousands or decimals: write its numbers like 1234.5"


class _Cells(NamedTuple):
    """How many of a column's cells are each of these."""

    filled: int
    with_point: int  # could be read as numbers with a decimal point
    with_comma: int  # or with a decimal comma
    commas: int
    points: int
    exponents: int
    too_long: int  # for 64 bits
    names: int  # the column's own name


def typed_columns(
    scratch: Scratch, table: str, names: list[str], delimiters: set[str], dates: str | None
) -> tuple[list[str], list[str]]:
    """SQL for each column of a table of text, and `FileRows.unclear`."""
    counts = {}
    for name in names:
        column = f"select {_trimmed(name)} as cell from {table}"
        counts[name] = _Cells(*scratch.run(f"select {_counting(name)} from ({column})")[0])
    if delimiters == {","}:
        counts = {name: cells._replace(with_comma=0) for name, cells in counts.items()}
    _refuse_second_header(counts)
    # Semicolons are what spreadsheets write where the comma marks decimals.
    uses_comma = ";" in delimiters or any(
        c.commas and c.with_point < c.with_comma == c.filled for c in counts.values()
    )
    columns, texts = [], []
    for name, cells in counts.items():
        is_for_dates = name.lower() == (dates or "").lower()
        number = _as_number(name, cells, uses_comma) if cells.filled or not is_for_dates else None
        columns.append(f"{number or identifier(name)} as {identifier(name)}")
        if number is None and cells.points and uses_comma:
            texts.append(name)
    return columns, [name for name in texts if not _has_decimal_point(scratch, table, name)]


def _has_decimal_point(scratch: Scratch, table: str, name: str) -> bool:
    is_shown = f"regexp_matches({identifier(name)}, '{_DECIMAL_POINT}')"
    return bool(scratch.run(f"select 1 from {table} where {is_shown} limit 1"))


def _trimmed(name: str) -> str:
    trimmed = f"trim({identifier(name)}, '{_SPACE}')"
    return f"nullif(replace({trimmed}, '\N{MINUS SIGN}', '-'), '')"


def _counting(name: str) -> str:
    is_whole = "regexp_full_match(cell, '[+-]?[0-9]+')"
    conditions = (
        "cell is not null",
        f"regexp_full_match(cell, '{_WITH_POINT}')",
        f"regexp_full_match(cell, '{_WITH_COMMA}')",
        "contains(cell, ',')",
        "contains(cell, '.')",
        "contains(cell, 'e') or contains(cell, 'E')",
        f"strlen(cell) > 18 and {is_whole} and try_cast(cell as bigint) is null",
        f"cell = {literal(name)}",
    )
    return ", ".join(f"count(*) filter (where {condition})" for condition in conditions)


def _as_number(name: str, cells: _Cells, uses_comma: bool) -> str | None:
    """None if it is text. `uses_comma`: there are signs that the file has decimal commas."""
    with_point = cells.with_point == cells.filled
    with_comma = cells.with_comma == cells.filled and (cells.commas > 0 or uses_comma)
    if with_point and with_comma and (cells.commas or cells.points):
        raise UsageError(f"the {'comma' if cells.commas else 'point'} in column {name} {BOTH_WAYS}")
    if with_point:
        number, is_whole = f"replace({_trimmed(name)}, ',', '')", not cells.points + cells.exponents
    elif with_comma:
        bare = f"regexp_replace({_trimmed(name)}, '[.{_SPACE}]', '', 'g')"
        number, is_whole = f"replace({bare}, ',', '.')", not cells.commas
    else:
        return None
    if is_whole and cells.too_long:
        return None  # as a float, a long id would be rounded
    return f"cast({number} as {'bigint' if is_whole else 'double'})"


def _refuse_second_header(counts: dict[str, _Cells]) -> None:
    """It would count as a row, and turn every column into text."""
    named = [name for name, cells in counts.items() if cells.names]
    if len(named) > 1 and any(
        0 < cells.filled - cells.names == max(cells.with_point, cells.with_comma)
        for cells in map(counts.__getitem__, named)
    ):
        raise UsageError("the header is repeated among the rows: keep only the first")
