"""Reports as Markdown and CSV."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import yaml

from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.reports.report import Block, Cell, Code, Facts, Report, Table


def as_markdown(report: Report[Any]) -> str:
    return "\n\n".join([f"# {escaped(report.title)}", *map(_markdown, report.blocks)])


def as_csv(report: Report[Any], name: str | None = None) -> str:
    """One table: that of the given name, or else the first."""
    tables = {block.name: block for block in report.blocks if isinstance(block, Table)}
    table = tables.get(name or next(iter(tables), ""))
    if table is None:
        raise UsageError(f"this report has no table {name!r}{did_you_mean(name or '', tables)}")
    output = io.StringIO()
    rows: list[tuple[Cell, ...]] = [table.columns, *table.rows]
    csv.writer(output, lineterminator="\n").writerows(map(_not_a_formula, row) for row in rows)
    return output.getvalue().removesuffix("\n")


def shown(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None:
        return "-"
    return f"{cell:,}" if isinstance(cell, int) else f"{round(cell, 2):,.10g}"


def first_few(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def flow_yaml(value: object) -> str:
    """On one line, as it is written after a key. A check with no settings is `true`."""
    listed = yaml.dump(
        [True if value == {} else value],
        Dumper=_OneLine,
        default_flow_style=True,
        sort_keys=False,
        allow_unicode=True,
        width=sys.maxsize,
    )
    return listed.strip()[1:-1]


class _OneLine(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')


def escaped(words: str) -> str:
    """As Markdown text. An underscore inside a word is no markup, and names are full of them."""
    return re.sub(r"[\\`*\[\]<>&|#~!]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(words.split()))


def _markdown(block: Block) -> str:
    if isinstance(block, str):
        return escaped(block)
    title = f"## {escaped(block.title)}\n\n" if block.title else ""
    if isinstance(block, Facts):
        lines = (f"- **{escaped(name)}:** {escaped(shown(value))}" for name, value in block.rows)
        return title + "\n".join(lines)
    if isinstance(block, Code):
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", block.text)))
        return f"{title}{fence}{block.language}\n{block.text.rstrip()}\n{fence}"
    if not block.rows:
        return title + escaped(block.if_empty)
    rule = "|" + "---|" * len(block.columns)
    return title + "\n".join([_row(block.columns), rule, *map(_row, block.rows)])


def _row(cells: Iterable[Cell]) -> str:
    return "| " + " | ".join(escaped(shown(cell)) for cell in cells) + " |"


def _not_a_formula(cell: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell) else cell
