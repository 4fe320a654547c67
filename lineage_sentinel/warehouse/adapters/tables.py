"""A table as an adapter finds it: where it is, its columns, and what is nested in them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.visitors import InternalTraversal

Sql = sa.ColumnElement[Any]
Type = sa.types.TypeEngine[Any]
Fields = Sequence[tuple[str, Type]]


class Place(NamedTuple):
    """A part that is None is the connection's own."""

    catalog: str | None
    schema: str | None
    name: str


class Table(sa.TableClause):
    inherit_cache = True

    def __init__(self, place: Place, qualifier: str | None, columns: Fields) -> None:
        """`qualifier` is the catalog and the schema, as the dialect takes them."""
        typed = (sa.column(quoted(name), kind) for name, kind in columns)
        super().__init__(quoted(place.name), *typed, schema=qualifier)
        self.place = place
        self.nested: list[Sql] = []  # the fields of its structs, with names such as address.city
        self.listed: list[Sql] = []  # likewise of structs in arrays, which are no one cell
        self.pseudo: dict[str, Sql] = {}  # columns that `select *` leaves out, in lower case
        # For a warehouse that bills by the partitions read, and may refuse a query that names none:
        self.stored_by: Sql | None = None
        self.all_rows: sa.ColumnElement[bool] = sa.true()
        self.no_rows: sa.ColumnElement[bool] = sa.false()

    @property
    def cells(self) -> list[Sql]:
        return [*self.columns, *self.nested]


class NamedType(sa.types.UserDefinedType[Any]):
    """A type that the dialect lacks, or takes for another."""

    cache_ok = True

    def __init__(self, name: str, fields: Iterable[tuple[str, Type]] = ()) -> None:
        self.name = name
        self.fields = tuple(fields)

    def get_col_spec(self, **_: object) -> str:
        return self.name


class StructField(sa.ColumnElement[Any]):
    inherit_cache = True
    _traverse_internals = [
        ("struct", InternalTraversal.dp_clauseelement),
        ("field", InternalTraversal.dp_string),
        ("type", InternalTraversal.dp_type),
    ]

    def __init__(self, struct: Sql, field: str, kind: Type) -> None:
        self.struct, self.field, self.type = struct, field, kind

    @property
    def _from_objects(self) -> list[sa.FromClause]:
        return self.struct._from_objects


@compiles(StructField)
def _compile_field(field: StructField, compiler: SQLCompiler, **options: Any) -> str:
    inner = {"literal_binds": options.get("literal_binds", False)}
    struct = compiler.process(field.struct, **inner)
    return f"({struct}).{compiler.preparer.quote_identifier(field.field)}"


def quoted(name: str) -> str:
    return sa.quoted_name(name, quote=True)


def dotted(*parts: str) -> str:
    """A name in standard SQL, with each part in double quotes."""
    return ".".join('"{}"'.format(part.replace('"', '""')) for part in parts)


def named_columns(table: sa.TableClause) -> list[Sql]:
    """Its columns, and then every field that is nested in them."""
    return [*table.cells, *table.listed] if isinstance(table, Table) else list(table.columns)
