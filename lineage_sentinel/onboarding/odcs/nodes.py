"""A contract's values with their places, and an account of which of them were used."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from lineage_sentinel.config.yaml_text import Items, Table

_NUMBER = re.compile(r"[-+]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})(?:[eE][-+]?\d\d?)?", re.ASCII)
# Keys that describe the data, its use or its makers, and promise nothing that could be checked.
_DESCRIPTIVE = re.compile(
    "id|name|version|tenant|tags|domain|dataProduct|description|support|price|roles|members"
    "|authoritativeDefinitions|customProperties|contractCreatedTs|businessName|businessImpact"
    "|dataGranularityDescription|classification|encryptedName|examples|criticalDataElement"
    "|transform(SourceObjects|Logic|Description)|primaryKeyPosition|partitionKeyPosition"
    "|dimension|method|driver"
)


class UnusableError(Exception):
    """Its message says why a part of a contract cannot be imported."""


class Unquoted(str):
    """A value with no quotes. Only its key can tell whether `007` or `no` is text."""


@dataclass
class Account:
    skipped: dict[tuple[str, str], dict[str, None]] = field(default_factory=dict)  # their places
    described: set[str] = field(default_factory=set)  # the descriptive keys that were met
    read: set[tuple[int, str]] = field(default_factory=set)  # each mapping's id, and a key of it
    settled: set[int] = field(default_factory=set)  # the ids of values that were taken whole


@dataclass(frozen=True)
class Node:
    """False where the key is absent. A value of the wrong shape raises UnusableError."""

    value: Any
    file: str
    line: int
    account: Account
    key: str = ""
    subject: str = ""  # the table or column that it is about

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Node":
        if self.value is None:
            return replace(self, key=key)
        if not isinstance(self.value, Table):
            raise self.mistake("keys and values")
        self.account.read.add((id(self.value), key))
        line = self.value.lines.get(key, self.line)
        return replace(self, value=self.value.get(key), line=line, key=key)

    def about(self, subject: str) -> "Node":
        return replace(self, subject=subject)

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line} {self.subject}".rstrip()

    def items(self) -> list["Node"]:
        if self.value is None:
            return []
        if not isinstance(self.value, Items):
            raise self.mistake("a list")
        pairs = zip(self.value, self.value.lines, strict=True)
        return [replace(self, value=value, line=line) for value, line in pairs]

    def one_or_more(self) -> list["Node"]:
        return [self] if isinstance(self.value, str) else self.items()

    def text(self) -> str:
        """Empty where it is absent."""
        if not isinstance(self.value, str | None):
            raise self.mistake("one piece of text")
        return str(self.value or "").strip()

    def word(self) -> str:
        return self.text().lower()

    def switch(self) -> bool | None:
        """None unless it is true or false."""
        words = {"true": True, "yes": True, "false": False, "no": False}
        return words.get(self.value.strip().lower()) if isinstance(self.value, str) else None

    def flag(self) -> bool:
        if self and self.switch() is None:
            raise self.mistake("true or false")
        return bool(self.switch())

    def number(self) -> Decimal:
        if not (isinstance(self.value, str) and _NUMBER.fullmatch(self.value.strip())):
            raise self.mistake("a plain number, such as 0.5 or 1000")
        return Decimal(self.value)

    def mistake(self, expected: str) -> UnusableError:
        return UnusableError(f"`{self.key}` must be {expected}")

    def settle(self) -> None:
        """Nothing inside it is left to account for."""
        self.account.settled.add(id(self.value))

    def skip(self, what: str, reason: str) -> None:
        self.settle()
        self.account.skipped.setdefault((what, reason), {})[self.place] = None

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Skips it, if it turns out to be unusable."""
        try:
            yield
        except UnusableError as reason:
            self.skip(what, str(reason))

    def skip_unread(self) -> None:
        """Lists every key that nothing has read, so that a misspelt promise is not lost."""
        if id(self.value) in self.account.settled:
            return
        for item in self.items() if isinstance(self.value, Items) else ():
            item.skip_unread()
        for key in self.value if isinstance(self.value, Table) else ():
            if (id(self.value), key) in self.account.read:
                self[key].skip_unread()
            elif _DESCRIPTIVE.fullmatch(key):
                self.account.described.add(key)
            else:
                self[key].skip(f"`{key[:60]}`", "no check comes from such a key in that place")


def as_json(value: object) -> Any:
    """For what is passed on as it is. Only JSON's own words and numbers are typed."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_json, value))
    if not isinstance(value, Unquoted):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    is_number = _NUMBER.fullmatch(value) and not re.match(r"[-+]?0\d", value)
    return plain_number(Decimal(value)) if is_number else str(value)


def plain_number(number: Decimal) -> int | float:
    return int(number) if number == number.to_integral_value() else float(number)
