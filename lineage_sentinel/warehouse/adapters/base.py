"""The plain SQL that every adapter starts from, and the capabilities that it can declare."""

import re
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, date, datetime, timedelta
from enum import Enum, auto
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.time import Window
from lineage_sentinel.warehouse.adapters.catalogues.base import Catalogue
from lineage_sentinel.warehouse.adapters.tables import (
    Fields,
    NamedType,
    Place,
    StructField,
    Table,
    Type,
    named_columns,
    quoted,
)
from lineage_sentinel.warehouse.adapters.tables import Sql as Sql
from lineage_sentinel.warehouse.adapters.writer import Writer

ANY_TYPE = "any"  # of a column whose type is unknown
DATE_LENGTH = len("2026-01-31")
MANTISSA_BITS = 53
INTEGER_BITS = 64
DECIMAL_BITS = 126  # the last power of two that has 38 digits
LONG_DIGITS = "^-?[0-9]{16,38}$"
TAG = "lineage-sentinel"  # by which a warehouse's own history shows our queries
_JSON = re.compile(r"(JSONB?|VARIANT)\b")
_NESTED = re.compile(r"(OBJECT|ARRAY|STRUCT|ROW|MAP)\b|.*\]$")


class Catalogs(Enum):
    """How the catalog, or database, in a three-part name is reached."""

    ONE = auto()  # the URL leads to one; others need a URL under `databases`
    CONNECTED = auto()  # by a connection of its own, to the same URL with that database
    QUALIFIED = auto()  # one connection sees them all


class Adapter:
    """A dialect with no adapter of its own gets this one, which refuses what it cannot do."""

    default_driver: str | None = None
    extra: str | None = None  # of this package, which installs that driver
    writer: type[Writer] | None = None  # None if it cannot keep trusted views
    catalogue: type[Catalogue] | None = None  # None if it cannot read metadata
    catalogs = Catalogs.ONE
    keeps_connections = True  # between sessions
    connections_go_stale = True  # False if each query is an HTTP request of its own
    hashes_rows = True  # False if `row_hash` ignores the cells
    has_schemas = True
    has_time_types = True  # False if dates and times are kept as text
    escapes_any_name = True  # False if a backtick or a backslash could end a name's quotes
    has_backslash_escapes = True  # in strings
    counts_distinct_columns = False  # as in count(distinct a, b)
    zoned_types: tuple[str, ...] = (
        *("TIMESTAMPTZ", "TIMESTAMP_TZ", "TIMESTAMP_LTZ", "DATETIMEOFFSET"),
        "TIMESTAMP WITH LOCAL TIME ZONE",
    )
    float_type: Type = sa.Double()
    decimal_type: Type = sa.Numeric(38, 0)
    ping: sa.Executable = sa.select(1)

    def __init__(self, dialect: sa.Dialect) -> None:
        self.dialect = dialect

    # Sessions of the role that measures.

    @classmethod
    def reading(cls, url: sa.URL, timeout: timedelta) -> tuple[sa.URL, dict[str, Any]]:
        """The URL, and the driver's arguments. The project's own arguments win over these."""
        return url, cls.arguments(timeout)

    @classmethod
    def arguments(cls, timeout: timedelta) -> dict[str, Any]:
        """Those that suit the role that writes as well."""
        return {}

    def on_connect(self, driver: Any, _: object) -> None:
        """Prepares each new connection."""

    def is_busy(self, error: sa.exc.DBAPIError) -> bool:
        """Whether connecting failed only because another process is using the database."""
        return False

    def restrict(self, connection: sa.Connection, seconds_left: Callable[[], float]) -> None:
        """Makes a new transaction read-only and limits its time, if the warehouse can."""

    def limited(self, session: sa.Connection, timeout: timedelta) -> AbstractContextManager[None]:
        """Wraps a session, for a warehouse whose limits cannot be set in SQL."""
        return nullcontext()

    def to_send(self, statement: str, parameters: Any) -> tuple[str, Any]:
        """The last look at a statement. It may raise UsageError."""
        return statement, parameters

    # Names.

    def is_another_database(self, connection: sa.Connection, database: str) -> bool:
        """Whether a name's catalog is not the one that the connection leads to."""
        own = (connection.engine.url.database or "").partition("/")[0]
        return database.casefold() != own.casefold()

    def other_database(self, connection: sa.Connection, database: str) -> str | None:
        """With `Catalogs.CONNECTED`: the server's name for it, unless it is the connection's."""
        return None

    def letter_cases(self, name: str) -> list[str]:
        """How a part of a name may be stored, the likeliest first. Always equally many."""
        return [self.stored(name), self.stored(name.lower())]

    def stored(self, name: str) -> str:
        """SQLAlchemy gives in lower case the names that some warehouses keep in upper case."""
        if self.dialect.requires_name_normalize:
            return str(self.dialect.denormalize_name(name))
        return name

    def qualifier(self, place: Place) -> str | None:
        """What goes before a table's name, in the form that the dialect leaves whole."""
        if place.catalog is None or place.schema is None:
            return place.schema and quoted(place.schema)
        quote = self.dialect.identifier_preparer.quote_identifier
        return sa.quoted_name(f"{quote(place.catalog)}.{quote(place.schema)}", quote=False)

    # Tables.

    def table(self, connection: sa.Connection, place: Place) -> Table | None:
        """With its columns as they are now. None if there is no such table or view."""
        columns = self.columns(connection, place)
        return self._table_of(place, columns) if columns else None

    def columns(self, connection: sa.Connection, place: Place) -> Fields:
        try:
            found = sa.inspect(connection).get_columns(place.name, self.qualifier(place))
        except sa.exc.NoSuchTableError:
            return []
        return [(self.stored(column["name"]), column["type"]) for column in found]

    def fields_of(self, kind: Type) -> Fields:
        """Of a struct. Any other type has none."""
        return kind.fields if isinstance(kind, NamedType) else ()

    def field(self, struct: Sql, name: str, kind: Type) -> Sql:
        return StructField(struct, name, kind)

    def _table_of(self, place: Place, columns: Fields) -> Table:
        table = Table(place, self.qualifier(place), columns)
        for column in table.columns:
            self._add_fields(table, column, column.name, table.nested)
        return table

    def _add_fields(self, table: Table, struct: Sql, path: str, found: list[Sql]) -> None:
        kind = struct.type
        while isinstance(kind, sa.ARRAY):
            kind, found = kind.item_type, table.listed
        for name, inner in self.fields_of(kind):
            field = self.field(struct, name, inner)
            found.append(field.label(f"{path}.{name}"))
            self._add_fields(table, field, f"{path}.{name}", found)

    def open_catalogue(self, connection: sa.Connection) -> Catalogue:
        if self.catalogue is None:
            raise self._cannot(
                "read row counts from metadata: use `monitor: auto`, or state `volume`"
            )
        return self.catalogue(connection)

    def type_name(self, column: Sql) -> str:
        """As the warehouse spells it, less the collation."""
        try:
            name = column.type.compile(self.dialect)
        except sa.exc.CompileError:
            return ANY_TYPE
        return str(name).partition(" CHARACTER SET ")[0].partition(" COLLATE ")[0]

    def schema_of(self, table: sa.TableClause) -> dict[str, str]:
        return {str(column.name): self.type_name(column) for column in named_columns(table)}

    def is_boolean(self, column: Sql) -> bool:
        return has_type(column, sa.Boolean)

    def is_timestamp(self, column: Sql) -> bool:
        return has_type(column, sa.DateTime) or self.type_name(column).startswith("TIMESTAMP")

    def is_json(self, column: Sql) -> bool:
        return not _is_scalar(column) and bool(_JSON.match(self.type_name(column)))

    def is_document(self, column: Sql) -> bool:
        """JSON, a struct, an array or a map. Few warehouses can tell whether two are equal."""
        if _is_scalar(column):
            return False
        return self.is_json(column) or bool(_NESTED.match(self.type_name(column)))

    def has_zone(self, timestamp: Sql) -> bool:
        name = self.type_name(timestamp).partition("(")[0]
        return name in self.zoned_types or getattr(timestamp.type, "timezone", False)

    # SQL.

    def instant(self, time: datetime) -> Sql:
        return sa.literal(time.astimezone(UTC), sa.TIMESTAMP(timezone=True))

    def time_value(self, value: date | datetime) -> Sql:
        """A date, or a time without a zone."""
        return sa.literal(value)

    def instants(self, window: Window) -> tuple[Sql, Sql]:
        return self.instant(window.start), self.instant(window.end)

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        """The date in the zone, of a timestamp that is in UTC unless it has a zone."""
        if has_zone or zone != "UTC":
            raise self._cannot(f"find a timestamp's day in {zone}: give the job a `window`")
        return sa.cast(column, sa.Date)

    def text_within(self, column: Sql, window: Window, days: tuple[date, date]) -> Sql:
        """Without time types: a date is compared with the days, and a time with the window."""
        raise self._cannot("compare times that are kept as text")

    def as_date(self, text: Sql) -> Sql:
        return sa.cast(text, sa.Date)

    def latest(self, column: Sql) -> sa.Select[Any]:
        return sa.select(sa.func.max(column, type_=sa.types.NullType()))

    def row_hash(self, columns: Sequence[Sql]) -> Sql:
        """A number that changes with any of the row's cells."""
        raise self._cannot("find the days that a write changed: give the job a `window`")

    def row_digest(self, columns: Sequence[Sql]) -> Sql:
        """Equal for equal rows, and almost never for others."""
        return self.row_hash(columns)

    def epoch_seconds(self, column: Sql) -> Sql:
        raise self._cannot("turn a time into seconds")

    def variance(self, number: Sql) -> Sql:
        return sa.func.var_pop(number)

    def present(self, column: Sql) -> Sql:
        """Null where the cell is missing: NaN, and JSON's own null, say just that."""
        is_missing = self.is_nan(column)
        if self.is_json(column):
            is_missing = self.as_text(column) == sa.literal_column("'null'")
        return column if is_missing is None else sa.case((~is_missing, column))

    def is_nan(self, column: Sql) -> Sql | None:
        """None for a column that cannot hold NaN."""
        return None

    def as_float(self, column: Sql) -> Sql:
        if not is_numeric(column):
            raise UsageError(f"it holds {self.type_name(column)}, not numbers")
        return sa.cast(self.present(column), self.float_type)

    def as_text(self, column: Sql) -> Sql:
        """Text that is equal only to the very same text."""
        return sa.cast(column, sa.String)

    def comparable(self, column: Sql) -> Sql:
        return self.as_text(column) if self.is_document(column) else column

    def has_odd_collations(self, connection: sa.Connection) -> bool:
        """Whether a grouping may join texts that a count of distinct values tells apart, beyond
        their letter case and trailing spaces."""
        return False

    def length(self, text: Sql) -> Sql:
        """In characters."""
        return sa.func.length(text)

    def matches(self, text: Sql, pattern: Sql | str) -> Sql:
        """The pattern must be anchored at both ends."""
        return sa.func.regexp_like(text, pattern)

    def as_one_value(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.row(*columns)

    def count_distinct(self, columns: Sequence[Sql]) -> Sql:
        """Of the rows that have a null in none of the columns."""
        columns = list(map(self.comparable, columns))
        first, *rest = columns
        if not rest or self.counts_distinct_columns:
            return sa.Function("count", sa.distinct(first), *rest, type_=sa.Integer())
        key = sa.case((all_present(columns), self.as_one_value(columns)))
        return sa.func.count(sa.distinct(key))

    def count_large(self, column: Sql) -> tuple[Sql, Sql]:
        """Counts the whole numbers beyond 2^53, and those of them that fit a float64 exactly."""
        if has_type(column, sa.Float):
            large = count_if(sa.func.abs(column) > sa.literal_column(f"{2**MANTISSA_BITS}e0"))
            return large, large
        number: Sql = sa.cast(column, self.decimal_type)  # abs() of the least bigint overflows
        if has_type(column, sa.String):
            number = sa.case((self.matches(column, LONG_DIGITS), number))
        elif not is_numeric(column):
            raise UsageError("it holds neither numbers nor text, so it has no precision to lose")
        elif not has_type(column, sa.Integer):
            number = sa.case((column == sa.func.floor(column), column))

        def power(bits: int) -> Sql:
            return sa.cast(sa.literal_column(f"'{2**bits}'"), self.decimal_type)

        # Floats of n bits lie 2^(n - 53) apart. A cast to a float and back is not exact everywhere.
        size = sa.func.abs(number)
        most = INTEGER_BITS if has_type(column, sa.Integer) else DECIMAL_BITS
        widths = range(MANTISSA_BITS + 1, most + 1)
        spacing = sa.case(
            *((size < power(bits), power(bits - MANTISSA_BITS)) for bits in widths),
            else_=power(most + 1 - MANTISSA_BITS),
        )
        is_large = size > power(MANTISSA_BITS)
        return count_if(is_large), count_if(sa.and_(is_large, sa.func.mod(size, spacing) == 0))

    def _cannot(self, what: str) -> UsageError:
        return UsageError(f"{self.dialect.name} has no adapter that can {what}")


def has_type(column: Sql, *kinds: type) -> bool:
    """Whether the column is of one of these types, under whatever the dialect wraps it in."""
    inner = getattr(column.type, "impl_instance", getattr(column.type, "data_type", column.type))
    return isinstance(inner, kinds)


def is_numeric(column: Sql) -> bool:
    return has_type(column, sa.Integer, sa.Numeric, sa.Float)


def _is_scalar(column: Sql) -> bool:
    return is_numeric(column) or has_type(column, sa.String, sa.Boolean, sa.Date, sa.DateTime)


def count_if(condition: Sql) -> Sql:
    return sa.func.count(sa.case((condition, sa.literal_column("1"))))


def all_present(columns: Sequence[Sql]) -> Sql:
    return sa.and_(*(column.is_not(None) for column in columns))


def summable_hash(*values: object) -> int:
    # A CRC is linear, so opposite changes to two rows could cancel out in a sum. Squares do not.
    return pow(zlib.crc32(repr(values).encode()), 2, 2**32 - 5)


def require_file(path: Path | str | None, kind: str) -> None:
    """Otherwise a mistyped path would be created, as an empty database."""
    if not Path(path or "").is_file():
        raise UnavailableError(f"there is no {kind} database at {path}")


def milliseconds(seconds: float) -> int:
    """Never 0, which as a timeout would mean none."""
    return max(0, int(seconds * 1000)) + 1


def plain_utc(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(tzinfo=None)


def day_of(text: object, zone: str) -> str | None:
    """The day in the zone, of an ISO date or time. None for anything else."""
    if not isinstance(text, str) or text[4:8:3] != "--":  # Python reads 20260131; SQLite does not
        return None
    try:
        time = datetime.fromisoformat(text)
        if len(text) > DATE_LENGTH:
            time = time.replace(tzinfo=time.tzinfo or UTC).astimezone(ZoneInfo(zone))
    except (ValueError, OverflowError):
        return None
    return time.date().isoformat()
