"""SQL as words, and what its two readers share: dialects, limits and a cache.

sqlglot takes a fifth of a second to import, so that waits for the first query.
"""

import hashlib
import logging
import re
from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import wraps
from itertools import groupby
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.values import facet, word

if TYPE_CHECKING:
    from sqlglot import Dialect

LONGEST_SQL = 200_000  # characters
DATED_STRING = re.compile(r"'(\d{4}-\d\d-\d\d[\d T:.+Z-]*)'")
_MOST_REMEMBERED = 4096  # queries
_DIALECTS = {"postgresql": "postgres", "awsathena": "athena", "mssql": "tsql", "sqlserver": "tsql"}
_BEFORE_A_NAME = {"table", "from", "into", "if", "not", "exists", "only"}

# Its warnings quote the SQL, which may hold secrets and row values.
logging.getLogger("sqlglot").addFilter(lambda _: False)

_Result = TypeVar("_Result")


class Word(NamedTuple):
    text: str  # without its quotes
    keyword: str  # in lower case; empty for a string or a quoted name


def dialect_hint(draft: EventDraft) -> str:
    """The dialect that the event states, or else the scheme of its datasets' namespace."""
    if stated := word(facet(draft.job, "sql").get("dialect")):
        return stated[:40]
    datasets = draft.outputs or draft.inputs
    return datasets[0].ref.name.namespace.partition(":")[0].lower() if datasets else ""


def remembered(read: Callable[[str, str], _Result]) -> Callable[[str, str], _Result]:
    """Caches by a digest of the SQL, so that no query's text is kept."""
    results: OrderedDict[tuple[bytes, str], _Result] = OrderedDict()
    lock = Lock()

    @wraps(read)
    def recall(sql: str, dialect: str) -> _Result:
        key = (hashlib.blake2b(sql.encode(errors="replace"), digest_size=16).digest(), dialect)
        with lock:
            if key in results:
                results.move_to_end(key)
                return results[key]
        result = read(sql, dialect)
        with lock:
            results[key] = result
            if len(results) > _MOST_REMEMBERED:
                results.popitem(last=False)
        return result

    return recall


def dialects(hint: str) -> Iterator["Dialect"]:
    """Those to try, in order. Without a hint, the quotes of names are the usual obstacle."""
    from sqlglot import Dialect, Dialects

    name = _DIALECTS.get(hint, hint)
    known = name and name in {dialect.value for dialect in Dialects}
    for candidate in (name,) if known else ("", "spark"):
        yield Dialect.get_or_raise(candidate)


def words_of(sql: str, dialect: str) -> list[Word]:
    """Empty if it is unreadable."""
    from sqlglot.errors import SqlglotError

    if len(sql) <= LONGEST_SQL:
        for candidate in dialects(dialect):
            try:
                words = list(_words(sql, candidate))
            except (SqlglotError, RecursionError):
                continue
            if not any(found.keyword == "`" for found in words):
                return words
    return []


def _words(sql: str, dialect: "Dialect", is_block: bool = False) -> Iterator[Word]:
    """sqlglot gives the rest of a command, and the code of a DO block, as one string."""
    is_command = False
    for token in dialect.tokenize(sql):
        kind = token.token_type.name
        if kind.endswith("STRING") and (is_command or is_block):
            yield from _words(token.text, dialect, is_command and is_block)
        elif kind == "IDENTIFIER" or kind.endswith("STRING"):
            yield Word(token.text, "")
        elif token.text != "$$":
            yield from (Word(part, part.lower()) for part in token.text.split())
        is_command = token.token_type in dialect.tokenizer_class.COMMANDS
        is_block = token.text.lower() == "do"


def split(words: list[Word], mark: str) -> list[list[Word]]:
    parts = groupby(words, lambda found: found.keyword == mark)
    return [list(part) for is_mark, part in parts if not is_mark]


def outside_brackets(words: list[Word]) -> Iterator[tuple[int, str]]:
    """The place and the keyword of each."""
    depth = 0
    for place, (_, keyword) in enumerate(words):
        depth += keyword == "("
        if not depth:
            yield place, keyword
        depth -= keyword == ")"


def in_brackets(words: list[Word], start: int) -> list[Word]:
    """What the bracket that opens at `start` holds."""
    depth = 0
    for place in range(start, len(words)):
        depth += (words[place].keyword == "(") - (words[place].keyword == ")")
        if not depth:
            return words[start + 1 : place]
    return words[start + 1 :]


def leading_name(words: list[Word]) -> tuple[str, list[Word]]:
    """The dotted name that they begin with, and the words after it."""
    end = 2 if words and words[0].keyword in ("#", "@") else 1
    while end + 1 < len(words) and words[end].keyword in (".", "-"):
        end += 2
    return "".join(found.text for found in words[:end]), words[end:]


def table_in(words: list[Word]) -> tuple[str, list[Word]]:
    """The name after such words as `TABLE IF EXISTS`, and the words after it."""
    return leading_name(past(words, _BEFORE_A_NAME))


def past(words: list[Word], skipped: set[str]) -> list[Word]:
    places = (place for place, found in enumerate(words) if found.keyword not in skipped)
    return words[next(places, len(words)) :]


def keywords_of(words: list[Word]) -> list[str]:
    return [found.keyword for found in words]


def outer_keywords(words: list[Word]) -> list[str]:
    return [keyword for _, keyword in outside_brackets(words)]
