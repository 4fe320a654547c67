"""What a job does with its inputs' columns, where all of that is known."""

from lineage_sentinel.model.names import Column, Name
from lineage_sentinel.model.record import Record

EVERY_COLUMN = "*"


class ColumnUse(Record):
    """Column lineage alone may name only what is selected, and leave out filters and joins."""

    inputs: tuple[Name, ...] = ()  # of these, no column is read but those named here or in lineage
    is_from_sql: bool = False  # otherwise the producer's own lineage is complete
    feeds: dict[str, tuple[Column, ...]] = {}  # by the output's column, in lower case
    copied: tuple[Name, ...] = ()  # each of their columns is passed on, as by `select *`
    shaping: tuple[Column, ...] = ()  # they decide which rows there are
    unused: tuple[Column, ...] = ()  # named, so the job needs them, but they change nothing

    def sources_of(self, column: str) -> tuple[Column, ...]:
        if column in self.feeds:
            return self.feeds[column]
        return tuple(Column(dataset, column) for dataset in self.copied)
