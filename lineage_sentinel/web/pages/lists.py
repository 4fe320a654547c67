"""Long lists on a page: a filter, and Previous and Next."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode

from jinja2 import pass_context
from jinja2.runtime import Context

from lineage_sentinel.queries.paging import page_of

ANCHOR = "at"  # the parameter that repeats a link's fragment, which a browser does not send


class Page(NamedTuple):
    rows: Sequence[object]
    first: int
    last: int
    total: int
    previous: str | None
    next: str | None
    name: str
    words: str = ""  # that it is filtered by


@pass_context
def paged(
    context: Context,
    rows: Sequence[object],
    name: str,
    size: int = 25,
    by: Sequence[str | int] = (),
) -> Page:
    """One page of a long list. `name` is its query parameter, and the id that links lead to.

    The parameter `NAME_q` keeps the rows that have each of its words in the fields `by`.
    """
    query = context["query"]
    words = query.get(f"{name}_q", "").strip() if by else ""
    if wanted := words.casefold().split():
        rows = [row for row in rows if _has(row, by, wanted)]
    asked = query.get(name, "")
    number, shown = page_of(rows, int(asked) if asked.isdecimal() and len(asked) < 10 else 1, size)
    return one_page(context, shown, name, size, number, len(rows))._replace(words=words)


@pass_context
def one_page(
    context: Context, rows: Sequence[object], name: str, size: int, number: int, total: int
) -> Page:
    """For a list that a query has already cut."""

    def link(to: int) -> str | None:
        if to < 1 or (to - 1) * size >= total:
            return None
        return f"?{urlencode(context['query'] | {name: to, ANCHOR: name})}#{name}"

    start = (number - 1) * size
    return Page(rows, start + 1, start + len(rows), total, link(number - 1), link(number + 1), name)


def _has(row: object, fields: Sequence[str | int], words: list[str]) -> bool:
    given = [_field(row, field) for field in fields]
    text = "\n".join(_texts(given)).casefold()
    return all(word in text for word in words)


def _field(row: Any, field: str | int) -> object:
    """A number is a place in a report's row."""
    return (
        getattr(row, field)
        if isinstance(field, str) and not isinstance(row, Mapping)
        else row[field]
    )


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | Sequence):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(part)
