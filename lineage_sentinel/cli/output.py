"""The pieces that terminal output is made of. Names from events are always text, never markup.

Rich is slow to import and `--help` does not need it, so each function imports its own part.
"""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderableType
    from rich.table import Table
    from rich.text import Text


Lines = Iterator["RenderableType"]

_STYLES = {
    **dict.fromkeys(("P1", "open", "critical", "page", "error", "refused"), "bold red"),
    **dict.fromkeys(("P2", "warn", "ticket", "restored", "pending"), "yellow"),
    "resolved by hand": "yellow",
    "resolved by hand, still broken": "bold red",
    **dict.fromkeys(("ok", "resolve", "resolved", "sent"), "green"),
    **dict.fromkeys(("P3", "skipped", "learning"), "dim"),
}
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def text(value: object, style: str = "") -> "Text":
    from rich.text import Text

    visible = _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))
    return Text(visible, style)


def one_line(name: str, style: str = "") -> "Text":
    """A line break in a name must not pass for another row."""
    return text(name.replace("\n", "\\n"), style)


def badge(word: str) -> "Text":
    return text(word, _STYLES.get(word, ""))


def heading(words: str) -> "Text":
    return text(f"\n{words}", "bold")


def indented(part: "RenderableType", spaces: int) -> "RenderableType":
    from rich.padding import Padding

    return Padding.indent(part, spaces)


def table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> "Table":
    """Without headers if they are all empty."""
    from rich.table import Table

    headers = list(headers)
    grid = Table(box=None, pad_edge=False, show_header=any(headers), header_style="bold")
    for header in headers:
        grid.add_column(header, overflow="fold")
    for row in rows:
        grid.add_row(*map(_cell, row))
    return grid


class Listing:
    """A table whose last column is a sentence. On a narrow screen that goes under its row."""

    def __init__(self, *headers: str) -> None:
        self._headers = headers
        self._rows: list[list[Text]] = []

    def add(self, *cells: object) -> None:
        self._rows.append(list(map(_cell, cells)))

    def __len__(self) -> int:
        return len(self._rows)

    def __rich_console__(self, screen: "Console", options: "ConsoleOptions") -> Lines:
        rows = [[text(header, "bold") for header in self._headers], *self._rows]
        widths = [max(cell.cell_len for cell in column) + 2 for column in zip(*rows, strict=True)]
        if sum(widths[:-1]) + min(widths[-1], 60) <= options.max_width:
            yield table(self._headers, self._rows)
            return
        for number, (*facts, sentence) in enumerate(rows):
            gaps = (" " * (w - cell.cell_len) for cell, w in zip(facts, widths, strict=False))
            line = text("").join(cell + gap for cell, gap in zip(facts, gaps, strict=True))
            line.rstrip()
            yield line
            if number:
                yield indented(sentence, 4)


class Verbatim:
    """Lines that are to be copied, so they are neither wrapped nor cut at the screen's edge."""

    def __init__(self, lines: str) -> None:
        self._lines = lines

    def __rich__(self) -> "Text":
        return text(self._lines)


def _cell(value: object) -> "Text":
    from rich.text import Text

    return value if isinstance(value, Text) else text(value or "-")


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def mermaid_label(words: str) -> str:
    """Quoted so that no name can be taken for Mermaid's syntax."""
    return '"' + re.sub(r"[^\w .:/,()-]", lambda match: f"#{ord(match[0])};", words) + '"'
