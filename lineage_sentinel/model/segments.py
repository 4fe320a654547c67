"""Where in a write's rows its faults lie: the question to the warehouse, and its answer."""

from enum import StrEnum

from lineage_sentinel.model.names import Name
from lineage_sentinel.model.record import Record
from lineage_sentinel.model.time import Window


class SymptomKind(StrEnum):
    # Of single rows.
    NULLS = "nulls"
    BLANKS = "blanks"
    ZEROS = "zeros"
    NANS = "nans"
    EPOCH = "1970"
    OUTSIDE = "outside"
    REPEATS = "repeats"
    ORPHANS = "orphans"
    UNLISTED = "unlisted"
    NEW_VALUES = "new values"
    IN_RANGES = "in ranges"
    EXTREME = "extreme"
    # Of a column's numbers together.
    SIZE = "size"
    SCATTER = "scatter"
    MEAN = "mean"
    # Of rows that are missing, or too many.
    ROWS = "rows"
    VANISHED = "vanished"


class Parent(Record):
    dataset: Name
    table: str | None
    key: str


class Symptom(Record):
    """A finding that is off, as far as the warehouse needs to know it."""

    kind: SymptomKind
    title: str
    column: str | None = None
    usual: float | None = None  # a share of the rows, a count of them, or a column's statistic
    is_fall: bool = False
    key: tuple[str, ...] = ()  # of repeats; none is the whole row
    values: tuple[str, ...] = ()  # those that are allowed, are new, or have vanished
    ranges: tuple[tuple[float | None, float | None], ...] = ()  # half-open
    parent: Parent | None = None


class SegmentTask(Record):
    """Find the column and the value that best account for the symptoms."""

    symptoms: list[Symptom]
    references: list[Window] = []  # earlier ones that are not known to be bad, the most alike first


class Segment(Record):
    column: str
    value: str | None = None  # None without `show_values`, or for the rows where it is null


class Location(Record):
    lines: list[str]  # what was found, in words
    segments: list[Segment] = []  # the best first
    query: str | None = None
    answer: str | None = None  # in a few words; None if it could not tell

    @property
    def is_answer(self) -> bool:
        return self.answer is not None
