"""Mistakes in the project folder, and the words for them."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

from pydantic_core import ErrorDetails

from lineage_sentinel.model.errors import UsageError

_MAPPING = "expected keys and values, such as {key: value}"
_LIST = "expected a list, such as [first, second]"
_BOOLEAN = "expected true or false"
_PLAIN_WORDS = {
    "missing": "is required",
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "tuple_type": _LIST,
    "frozen_set_type": _LIST,
    "bool_type": _BOOLEAN,
    "bool_parsing": _BOOLEAN,
    "string_type": "expected one piece of text",
    "string_too_short": "is empty",
    "too_short": "is empty",
    "date_from_datetime_parsing": "there is no such date",
    "int_parsing": "expected a whole number",
}


class Problem(NamedTuple):
    file: str  # relative to the project folder
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message}"


def in_order(problems: Iterable[Problem]) -> list[Problem]:
    # An anchor repeats its mistake wherever it is used.
    return sorted(dict.fromkeys(problems), key=lambda problem: (problem.file, problem.line or 0))


class ProjectError(UsageError):
    """Every mistake in the project folder."""

    def __init__(self, problems: Iterable[Problem], warnings: Iterable[Problem] = ()) -> None:
        self.problems, self.warnings = in_order(problems), in_order(warnings)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message: the nearest known word, or else all of them if they are few."""
    by_fold = {candidate.casefold(): candidate for candidate in sorted(known)}
    if nearest := get_close_matches(word.casefold(), by_fold, n=1):
        return f"; did you mean {by_fold[nearest[0]]!r}?"
    return f"; choose from {', '.join(by_fold.values())}" if 0 < len(by_fold) <= 20 else ""


def show_key(key: str) -> str:
    """`token:abc`, typed without its space, is one key to YAML, and may hold a secret."""
    head, colon, _ = key.partition(":")
    if colon:
        return repr(f"{head}:…")
    return repr(key if len(key) < 32 else f"{key[:4]}…")


def unknown_key(key: str, known: Iterable[str]) -> str:
    return f"unknown key {show_key(key)}{did_you_mean(key.partition(':')[0], known)}"


def plain_words(error: ErrorDetails) -> str:
    if choices := re.findall(r"'(.*?)'", error.get("ctx", {}).get("expected", "")):
        return f"is not one of its choices{did_you_mean(str(error['input']), choices)}"
    words = _PLAIN_WORDS.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    return words.replace("Input should be", "must be")


def describe(error: ErrorDetails, within: tuple[str, ...] = ()) -> str:
    """The error after the keys that lead to it. Keys that could be URLs are left out."""
    path = error["loc"][:-1] if error["type"] == "unknown_key" else error["loc"]
    keys = [key for key in (*within, *path) if isinstance(key, str) and key.isidentifier()]
    return f"{'.'.join(keys)}: {plain_words(error)}" if keys else plain_words(error)
