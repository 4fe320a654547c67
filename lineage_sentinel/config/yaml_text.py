"""YAML as plain values that remember their lines.

YAML's own guesses at types read `10:30` as 630 and `no` as false, so only its syntax is used.
"""

import re
from collections.abc import Callable
from typing import Any

import yaml
from yaml.reader import ReaderError

from lineage_sentinel.config.problems import show_key

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_DEEPEST, _MOST_VALUES = 100, 2_000_000
_TOO_DEEP = f"the values are nested too deeply: more than {_DEEPEST} levels"
_HINTED = 1000  # characters of a line that are searched for a hint, which takes quadratic time
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_HINTS = (
    (re.compile(r"^ *\t"), "indent with spaces, not tabs"),
    (re.compile(r"^```"), "remove the Markdown fence"),
    (re.compile(r"""[{\[][^"']*\$\{"""), "put ${NAME} in quotes inside { } or [ ]"),
    (re.compile(r"[:\[,-]\s*\*"), "put a value that starts with * in quotes"),
)
# Characters that come with pasted text. A name with one looks right, and matches nothing.
_CURLY = re.compile(r"^[\u2018\u201c\u201e].*[\u2019\u201c\u201d]$")
_PASTED = (
    (_CURLY, "use straight quotes, not curly ones"),
    (re.compile(r"[\u00ad\u200b\u2060\ufeff]"), "this line has an invisible character: retype it"),
)

Pair = tuple[yaml.Node, yaml.Node]


class Table(dict[str, Any]):
    """A mapping, with the line of each key."""

    __slots__ = ("lines",)
    lines: dict[str, int]


class Items(list[Any]):
    """A list, with the line of each item."""

    __slots__ = ("lines",)
    lines: list[int]


def parse_yaml(
    data: bytes, plain: Callable[[str], object] = str
) -> tuple[list[Any], list[tuple[int, str]]]:
    """The documents that are not empty, and each mistake with its line.

    `plain` types the scalars that have no quotes. No mistake quotes the text, which may be secret.
    """
    builder = _Builder(plain)
    try:
        if mistake := _past_limits(data):
            return [], [mistake]
        documents = [builder.build(node) for node in yaml.compose_all(data, _LOADER)]
    except yaml.MarkedYAMLError as error:
        return [], [_syntax_mistake(error, data.decode(errors="replace").split("\n"))]
    except ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        if "characters are not allowed" in error.reason:
            return [], [(line, "not valid YAML: it holds a control character, or is not UTF-8")]
        return [], [(line, "this line is not UTF-8 text: save the file as UTF-8")]
    return [document for document in documents if document is not None], builder.mistakes


def _past_limits(data: bytes) -> tuple[int, str] | None:
    """Deep nesting overflows libyaml's stack, and aliases of aliases multiply without end."""
    anchors: dict[str | None, tuple[int, int]] = {}  # the number of values in each, and its depth
    opened: list[tuple[str | None, int, int]] = []
    values = deepest = 0
    for event in yaml.parse(data, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, deepest))
            values, deepest = values + 1, len(opened)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, deepest_before = opened.pop()
            anchors[anchor] = (values - values_before, deepest - len(opened))
            deepest = max(deepest, deepest_before)
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _, _ in opened):
                return _line(event), "an anchor holds itself"
            size, depth = anchors.get(event.anchor, (1, 0))
            values, deepest = values + size, max(deepest, len(opened) + depth)
        else:
            values += 1
        if deepest > _DEEPEST:
            return _line(event), _TOO_DEEP
        if values > _MOST_VALUES:
            return _line(event), f"with its aliases, the file has over {_MOST_VALUES:,} values"
    return None


def _syntax_mistake(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    at = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    if "nesting depth" in str(error.problem):  # newer libyamls see it first, as they look ahead
        return at + 1, _TOO_DEEP
    message = str(error.problem)
    if error.context and error.context_mark:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    hints = [hint for pattern, hint in _HINTS if pattern.search(lines[at][:_HINTED])][:1]
    if "\xa0" in "".join(lines[max(at - 1, 0) : at + 1]):
        hints.append("this line or the one above has a no-break space: retype it")
    if hints:
        message = f"{'; '.join(hints)} ({error.problem})"
    return at + 1, f"not valid YAML: {message}"


def _line(node: yaml.Node | yaml.Event) -> int:
    return int(node.start_mark.line) + 1 if node.start_mark else 1


def _is_plain(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style


def _rejoin_numbers(pairs: list[Pair]) -> list[Pair]:
    """To YAML, `{rows: 1,000}` is `rows: 1` and then a key `000` with no value."""
    joined: list[Pair] = []
    for key, value in pairs:
        if joined and value.value == "" and _is_plain(key) and key.value[:1].isdigit():
            name, start = joined[-1]
            after_comma = (start.end_mark.line, start.end_mark.column + 1)
            if _is_plain(start) and after_comma == (key.start_mark.line, key.start_mark.column):
                number = f"{start.value},{key.value}"
                whole = yaml.ScalarNode(start.tag, number, start.start_mark, key.end_mark)
                joined[-1] = (name, whole)
                continue
        joined.append((key, value))
    return joined


class _Builder:
    def __init__(self, plain: Callable[[str], object]) -> None:
        self._plain = plain
        self.mistakes: list[tuple[int, str]] = []

    def build(self, node: yaml.Node) -> Any:
        if not node.tag.startswith("tag:yaml.org,"):
            self.mistakes.append((_line(node), "put a value that starts with ! in quotes"))
        if isinstance(node, yaml.ScalarNode):
            if node.style:
                return node.value
            self._check_pasted(node)
            return None if node.value in _NULLS else self._plain(node.value)
        if isinstance(node, yaml.SequenceNode):
            items = Items(map(self.build, node.value))
            items.lines = [_line(item) for item in node.value]
            return items
        return self._table(node)

    def _check_pasted(self, node: yaml.Node) -> None:
        if _is_plain(node) and not node.value.isascii():
            found = [why for pattern, why in _PASTED if pattern.search(node.value)]
            self.mistakes += [(_line(node), why) for why in found]

    def _table(self, node: yaml.Node) -> Table:
        table = Table()
        table.lines = {}
        bases: list[yaml.Node] = []
        for key, value in _rejoin_numbers(node.value):
            if not isinstance(key, yaml.ScalarNode):
                self.mistakes.append((_line(key), "put a value that starts with { or [ in quotes"))
            elif key.value == "<<":
                bases += value.value if isinstance(value, yaml.SequenceNode) else [value]
            elif key.value in table:
                twice = f"{show_key(key.value)} is given twice: also on line"
                self.mistakes.append((_line(key), f"{twice} {table.lines[key.value]}"))
            else:
                self._check_pasted(key)
                table[key.value] = self.build(value)
                table.lines[key.value] = _line(key)
        for base in bases:
            self._inherit(table, base)
        return table

    def _inherit(self, table: Table, node: yaml.Node) -> None:
        base = self.build(node)
        if not isinstance(base, Table):
            self.mistakes.append((_line(node), "<< takes keys and values, or an alias of them"))
            return
        for key, value in base.items():
            table.setdefault(key, value)
            table.lines.setdefault(key, base.lines[key])
