"""Changes the entries of a file under `expectations/` as text, so comments and layout stay."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import yaml

from lineage_sentinel.reports.formats import flow_yaml

Mark = tuple[int, int]  # a line and a column, both from 0


class LinesJson(TypedDict):
    """`text` takes the place of `removes` lines, the first of which is `line`."""

    line: int
    removes: int
    text: str


@dataclass
class _Node:
    start: Mark
    end: Mark
    is_flow: bool = False
    value: str | None = None
    children: list["_Node"] = field(default_factory=list)

    @property
    def pairs(self) -> dict[str | None, tuple["_Node", "_Node"]]:
        pairs = zip(self.children[::2], self.children[1::2], strict=False)
        return {key.value: (key, value) for key, value in pairs}


class _Splice(NamedTuple):
    start: Mark
    end: Mark
    text: str
    shown: range  # the lines that are shown with it: its entry's, or none for a new entry


class EntriesText:
    """An entry goes by its place among the file's entries."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self._entries = [(entry, items) for items in self._lists(text) for entry in items.children]
        self._splices: list[_Splice] = []

    def set_keys(self, place: int, keys: dict[str, Any]) -> None:
        entry, _ = self._entries[place]
        pairs, shown = entry.pairs, self._lines_of(entry)
        for key, value in keys.items():
            text = f"{key}: {flow_yaml(value)}"
            if key in pairs:
                start, end = pairs[key][0].start, pairs[key][1].end
            elif entry.is_flow:
                start = end = entry.children[-1].end
                text = f", {text}"
            else:
                start = end = self._end_of(entry.end[0])
                text = "\n" + " " * entry.children[0].start[1] + text
            self._splices.append(_Splice(start, end, text, shown))

    def add_after(self, place: int, keys: dict[str, Any]) -> None:
        entry, items = self._entries[place]
        if items.is_flow:
            splice = _Splice(entry.end, entry.end, f", {flow_yaml(keys)}", self._lines_of(entry))
        else:
            dash = self._lines[self._lines_of(entry).start]
            end = self._end_of(entry.end[0])
            text = entry_text(keys, len(dash) - len(dash.lstrip()))
            splice = _Splice(end, end, f"\n{text}", range(end[0] + 1, end[0] + 1))
        self._splices.append(splice)

    def changes(self) -> list[LinesJson]:
        """Whole entries, the last first, so that no change moves the lines of the next."""
        groups: list[tuple[range, list[_Splice]]] = []
        for splice in sorted(self._splices, key=lambda splice: splice.start):
            if groups and splice.start[0] < groups[-1][0].stop:
                shown, splices = groups.pop()
                stop = max(shown.stop, splice.shown.stop)
                groups.append(
                    (range(min(shown.start, splice.shown.start), stop), [*splices, splice])
                )
            else:
                groups.append((splice.shown, [splice]))
        return [self._change(shown, splices) for shown, splices in reversed(groups)]

    def changed(self) -> str:
        lines = list(self._lines)
        for change in self.changes():
            first = change["line"] - 1
            lines[first : first + change["removes"]] = [change["text"]]
        return "\n".join(lines)

    def _change(self, shown: range, splices: list[_Splice]) -> LinesJson:
        text, at = "", (shown.start, 0)
        for splice in splices:
            text += (self._between(at, splice.start) if shown else "") + splice.text
            at = splice.end
        text += self._between(at, self._end_of(shown.stop - 1)) if shown else ""
        return {"line": shown.start + 1, "removes": len(shown), "text": text.removeprefix("\n")}

    def _between(self, start: Mark, end: Mark) -> str:
        lines = self._lines[start[0] : end[0] + 1]
        lines[-1] = lines[-1][: end[1]]
        return "\n".join(lines)[start[1] :]

    def _end_of(self, line: int) -> Mark:
        return line, len(self._lines[line])

    def _lines_of(self, entry: _Node) -> range:
        first = entry.start[0]
        if first and self._lines[first - 1].strip() == "-":
            first -= 1
        return range(first, entry.end[0] + 1)

    def _lists(self, text: str) -> Iterator[_Node]:
        """Read from the parser's events, in which an alias has a place of its own."""
        opened = [_Node((0, 0), (0, 0))]
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            marks = filter(None, (event.start_mark, event.end_mark))
            start, end = ((mark.line, mark.column) for mark in marks)
            if isinstance(event, yaml.CollectionEndEvent):
                node = opened.pop()
                node.end = end if node.is_flow else node.children[-1].end
            elif isinstance(event, yaml.NodeEvent):
                if getattr(event, "style", None) in ("|", ">"):
                    # To the parser, a block of text includes the blank lines after it.
                    end = self._end_of(start[0] + self._between(start, end).rstrip().count("\n"))
                is_flow = bool(getattr(event, "flow_style", False))
                node = _Node(start, end, is_flow, getattr(event, "value", None))
                opened[-1].children.append(node)
                if isinstance(event, yaml.CollectionStartEvent):
                    opened.append(node)
        documents = (document.pairs for document in opened[0].children)
        return (pairs["datasets"][1] for pairs in documents if "datasets" in pairs)


def entry_text(keys: dict[str, Any], indent: int) -> str:
    margin = " " * indent
    lines = (f"{key}: {flow_yaml(value)}" for key, value in keys.items())
    return f"{margin}- " + f"\n{margin}  ".join(lines)
