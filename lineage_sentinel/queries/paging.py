"""Long lists come a page at a time."""

from collections.abc import Sequence
from typing import TypeVar

_Row = TypeVar("_Row")


def page_of(rows: Sequence[_Row], asked: int, size: int) -> tuple[int, Sequence[_Row]]:
    """The number of the nearest page that there is, from 1, and its rows."""
    number = max(min(asked, -(-len(rows) // size)), 1)
    return number, rows[(number - 1) * size : number * size]
