"""A table's columns: their names and types, which are required, its keys and its partitions."""

import re

from lineage_sentinel.onboarding.imported_files import is_text
from lineage_sentinel.onboarding.odcs.contract import Column
from lineage_sentinel.onboarding.odcs.draft import TableDraft
from lineage_sentinel.onboarding.odcs.limits import Limits
from lineage_sentinel.onboarding.odcs.nodes import UnusableError
from lineage_sentinel.onboarding.odcs.options import add_options
from lineage_sentinel.onboarding.odcs.quality import has_expectation

# Any other type has several spellings, and the wrong one would page.
_COMPARABLE = ("integer", "float", "decimal", "text", "boolean", "timestamp", "date", "uuid")
_JAVA_FIELDS = {"yyyy": "%Y", "uuuu": "%Y", "MM": "%m", "dd": "%d", "HH": "%H"}
_JAVA_FIELDS |= {"mm": "%M", "ss": "%S"}


def add_columns(draft: TableDraft) -> None:
    key = []
    for column in draft.table.columns:
        node = column.node
        draft.entry.setdefault("schema", {}).setdefault("columns", {})[column.name] = "any"
        with (node["physicalType"] or node["logicalType"]).attempt("type"):
            _add_type(draft, column)
        with node["primaryKey"].attempt("key"):
            if node["primaryKey"].flag():
                key.append(column)
        with node["required"].attempt("required"):
            # A key is never null, unless the contract says that it may be.
            if node["required"].flag() or (column in key and not node["required"]):
                draft.require(column)
        for nested in filter(None, (node["properties"], node["items"])):
            nested.skip("nested fields", "only a table's own columns are checked")
        with node["logicalTypeOptions"].attempt("logicalTypeOptions"):
            add_options(draft, column)
    if key:
        with key[0].node["primaryKey"].attempt("key"):
            draft.unique(key, Limits(high=0))
    for column in draft.table.columns:
        with column.node["unique"].attempt("unique"):
            if column.node["unique"].flag():
                draft.unique([column], Limits(high=0))


def _add_type(draft: TableDraft, column: Column) -> None:
    if not column.physical_type:
        if column.logical_type:
            raise UnusableError("a logicalType may be stored in many ways: give a physicalType")
        return
    if not draft.site.has_types:
        raise UnusableError("the types of this server's data are not stored with it")
    if column.family not in _COMPARABLE or not is_text(column.physical_type):
        raise UnusableError(
            "only numbers, text, booleans, dates, timestamps and UUIDs are compared"
        )
    draft.entry["schema"]["columns"][column.name] = column.physical_type
    if "(" in column.physical_type:
        column.node["physicalType"].skip("width", "a type is checked, but not its length or scale")


def add_partition(draft: TableDraft) -> None:
    """Call it first: the other checks depend on whether there is one."""
    for column in draft.table.columns:
        with column.node["partitioned"].attempt("partition"):
            if column.node["partitioned"].flag():
                _partition_by(draft, column)


def _partition_by(draft: TableDraft, column: Column) -> None:
    if draft.partition_by and draft.is_in_window(column):
        raise UnusableError("the table's windows are already those of another column")
    if not column.is_time:
        raise UnusableError("only a date or a timestamp gives windows")
    site = draft.site
    if site.path is not None or not (site.dialect and site.parts(draft.table.name)):
        raise UnusableError("it takes a server of tables, to check the rest on the whole table")
    if has_expectation(draft.table):
        raise UnusableError("its own Great Expectations rule would then see only one window")
    if not column.is_stored_as_time:
        draft.entry["partition_format"] = _strftime(
            column.node["logicalTypeOptions"]["format"].text()
        )
    draft.partition_by = draft.entry["partition_by"] = column.name


def _strftime(java: str) -> str:
    """Only a format that sorts as time does."""
    if not re.fullmatch(r"(yyyy|uuuu)[-/]?MM[-/]?dd(( |'T')?HH(:?mm(:?ss)?)?)?", java):
        raise UnusableError("a time kept as text or a number needs a `format` such as yyyyMMdd")
    return re.sub("|".join(_JAVA_FIELDS), lambda field: _JAVA_FIELDS[field[0]], java).replace(
        "'", ""
    )
