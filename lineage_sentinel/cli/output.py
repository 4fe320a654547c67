"""Prints for people, or for programs. Names from events are always text, never markup.

Rich is slow to import and `--help` does not need it, so each function imports its own part.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderableType
    from rich.table import Table
    from rich.text import Text
    from rich.tree import Tree


Lines = Iterator["RenderableType"]

_STYLES = {
    **dict.fromkeys(("P1", "open", "critical", "page", "error", "refused"), "bold red"),
    **dict.fromkeys(("P2", "warn", "ticket", "restored", "pending"), "yellow"),
    **dict.fromkeys(("ok", "resolve", "resolved", "sent"), "green"),
    **dict.fromkeys(("P3", "skipped", "learning"), "dim"),
}
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def console(*, stderr: bool = False) -> "Console":
    """A pipe gets whole lines, however long."""
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else 1000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def say(*parts: "RenderableType") -> None:
    from rich.tree import Tree

    screen = console()
    width = screen.width
    with screen.capture() as captured:
        for part in parts:
            # Rich drops the branches of a tree that are indented past the edge.
            screen.width = max(width, _tree_width(part)) if isinstance(part, Tree) else width
            screen.print(text(part) if isinstance(part, str) else part)
    emit("\n".join(line.rstrip() for line in captured.get().splitlines()))


def emit(output: str) -> None:
    """A reader that has had enough, such as `head`, does not change the exit status."""
    try:
        print(output, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _tree_width(tree: "Tree") -> int:
    level, width = [tree], 40
    while level := [child for branch in level for child in branch.children]:
        width += 4
    return width


def warn(message: str) -> None:
    screen = console(stderr=True)
    with screen.capture() as captured:
        screen.print(text(f"warning: {message}", "yellow"), soft_wrap=True)
    sys.stderr.write(captured.get())  # written this way, it goes above a spinner and not through it


@contextmanager
def working(words: str) -> Iterator[Callable[[str], None]]:
    """A spinner on standard error, if that is a terminal. Yields a way to change its words.

    Print the result after it: meanwhile, standard output goes to the spinner's screen.
    """
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    with console(stderr=True).status(text(words)) as status:
        yield lambda news: status.update(text(news))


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

    def __init__(self, headers: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
        self._headers = list(headers)
        self._rows = [list(map(_cell, row)) for row in rows]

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


def _cell(value: object) -> "Text":
    from rich.text import Text

    return value if isinstance(value, Text) else text(value or "-")


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def mermaid_label(words: str) -> str:
    """Quoted so that no name can be taken for Mermaid's syntax."""
    return '"' + re.sub(r"[^\w .:/,()-]", lambda match: f"#{ord(match[0])};", words) + '"'
