"""One contract: its tables and columns by their physical names, and where they are."""

from dataclasses import dataclass, field
from typing import TypeVar

from lineage_sentinel.checks.check import family
from lineage_sentinel.onboarding.imported_files import is_text
from lineage_sentinel.onboarding.odcs.nodes import Node, UnusableError
from lineage_sentinel.onboarding.odcs.servers import Site, sites_of


@dataclass(eq=False)
class Named:
    node: Node
    name: str  # in the warehouse
    logical_name: str
    id: str


@dataclass(eq=False)
class Column(Named):
    logical_type: str = ""
    physical_type: str = ""

    @property
    def family(self) -> str:
        return family(self.physical_type)

    @property
    def is_time(self) -> bool:
        return not {self.logical_type, self.family}.isdisjoint(("date", "timestamp"))

    @property
    def is_stored_as_text_or_number(self) -> bool:
        return self.family in ("text", "integer", "decimal", "float")

    @property
    def is_stored_as_time(self) -> bool:
        return self.is_time and not self.is_stored_as_text_or_number


@dataclass(eq=False)
class Table(Named):
    columns: list[Column] = field(default_factory=list)

    @property
    def levels(self) -> list[tuple[Node, Column | None]]:
        """Where rules and relationships may be stated: on itself, and on each of its columns."""
        return [(self.node, None), *((column.node, column) for column in self.columns)]

    def column(self, name: str) -> Column:
        if column := called(name, self.columns):
            return column
        raise UnusableError("it names a column that the table's `properties` lack")


@dataclass
class Contract:
    node: Node
    id: str
    status: str
    tables: list[Table]
    sites: list[Site]


_Named = TypeVar("_Named", bound=Named)


def called(name: str, among: list[_Named]) -> _Named | None:
    """References use logical names, though people write physical ones too."""
    logical = [item for item in among if item.logical_name == name]
    either = (i for i in among if name.casefold() in (i.logical_name.casefold(), i.name.casefold()))
    found = logical or list(either)
    return found[0] if len(found) == 1 else None


def read_contract(top: Node, server: str | None, namespace: str | None) -> Contract:
    """Raises UnusableError if nothing of it can be imported."""
    top["kind"], top["apiVersion"]  # checked when the file was read
    if not (identity := top["id"].text()):
        raise UnusableError("it has no `id`, by which its files are named")
    if (status := top["status"].word()) == "retired":
        top.skip("contract", "it is retired")
        return Contract(top, identity, status, [], [])
    tables = []
    for node in top["schema"].items():
        with node.attempt("table"):
            tables.append(_table(node))
    if not tables:
        why = "".join(f": {reason}" for _, reason in list(top.account.skipped)[:1])
        raise UnusableError(f"it has no usable table under `schema`{why}")
    sites = sites_of(top["servers"], len(tables), server, namespace)
    return Contract(top, identity, status, tables, sites)


def _names(node: Node, within: str = "") -> tuple[Node, str, str, str]:
    logical = node["name"].text()
    name = node["physicalName"].text() or logical
    if not is_text(name):
        raise UnusableError("it needs a `name` or `physicalName` of plain text, with no variable")
    return node.about(within + name), name, logical or name, node["id"].text()


def _table(node: Node) -> Table:
    table = Table(*_names(node))
    node["logicalType"], node["physicalType"]  # a view is checked as a table is
    for item in table.node["properties"].items():
        with item.attempt("column"):
            types = item["logicalType"].word(), item["physicalType"].text()
            table.columns.append(Column(*_names(item, f"{table.name}."), *types))
    return table
