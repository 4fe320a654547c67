"""What a warehouse's catalogue says of its tables, with no scan, and how it is asked."""

from datetime import datetime

from lineage_sentinel.model.record import Record


class TableState(Record):
    """Blank for a table that the catalogue does not list."""

    token: str = ""  # differs after a change to its rows or columns, as far as those show
    rows: int | None = None
    is_estimate: bool = False
    size: int | None = None  # in bytes
    # Rises when rows are written, for as long as `storage` is the same. None: loads may not show.
    counter: int | None = None
    storage: str = ""  # differs once the table has been made anew
    changed_at: datetime | None = None
    proof: str = ""  # the same again proves that nothing has changed. Empty proves nothing
    lags: bool = False  # a change may take some seconds to show
    is_locked: bool = False  # a load is replacing it at this moment


class MetadataTask(Record):
    """Read one table's state and schema. The request's other tasks wait for that."""

    rows: bool = True  # False: the events give them
    is_judged: bool = True  # False: no check needs its numbers
    count: bool = False  # count the rows if the catalogue only estimates them
    is_look: bool = False  # at a source: leave out the other tasks if it is unchanged or locked
    # From the last look, if its numbers still stand.
    proof: str = ""
    schema: dict[str, str] | None = None


class SweepTask(Record):
    """Read the states of many tables of one warehouse, and give those whose token has changed."""

    tokens: dict[str, str | None]  # by the table's name; None if it has not been seen


class Swept(Record):
    changed: dict[str, TableState] = {}
    every: float = 0  # the seconds between sweeps that the warehouse's cost allows
