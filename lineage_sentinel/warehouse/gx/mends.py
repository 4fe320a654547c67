"""Corrects what Great Expectations gets wrong about a table, where the suite alone cannot tell."""

from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.config.expectations import Expectation
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters.base import Adapter, has_type
from lineage_sentinel.warehouse.selection import Selection
from lineage_sentinel.warehouse.suite_rows import column_named, same_rows_of, spelled
from lineage_sentinel.warehouse.verdicts import GxOutcome

COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")

_ABOUT_NAMES = ("expect_column_to_exist", "expect_table_columns_to_match_ordered_list")
_ARITHMETIC = ("_mean_to_be_between", "_sum_to_be_between", "_stdev_to_be_between")
_NUMBER = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$"


def arguments_for(
    dialect: sa.Dialect, table: sa.TableClause, expectation: Expectation
) -> dict[str, Any]:
    """GX accepts a column in another letter case, but may then fail to select it."""

    def real(name: object) -> object:
        if isinstance(name, list):
            return list(map(real, name))
        column = column_named(table, name)
        return name if column is None else spelled(dialect, column)

    given = expectation.arguments
    if expectation.type in _ABOUT_NAMES:
        return given
    mended = {key: real(given[key]) for key in COLUMN_ARGUMENTS if key in given}
    if _is_text(table, given.get("column")) and isinstance(values := given.get("value_set"), list):
        # To MariaDB, any word equals the number 0.
        mended["value_set"] = [str(value) if type(value) is int else value for value in values]
    return given | mended


def compare_counts(
    session: sa.Connection, rows: Selection, outcome: GxOutcome, count: int
) -> GxOutcome:
    """GX would count all of the other table, whatever part of this one was written."""
    other = same_rows_of(session, str(outcome.arguments["other_table_name"]), rows)
    query = sa.select(sa.func.count()).select_from(other.table).where(other.condition)
    counts = {"self": count, "other": session.scalar(query)}
    return replace(outcome, success=count == counts["other"], result={"observed_value": counts})


def refuse_words_as_numbers(session: sa.Connection, rows: Selection, outcome: GxOutcome) -> None:
    """SQLite and MariaDB add up a column of text, and take `$90` for 0."""
    column = column_named(rows.table, outcome.column)
    if outcome.error or not outcome.type.endswith(_ARITHMETIC):
        return
    if column is not None and has_type(column, sa.String):
        words = sa.select(sa.func.count()).where(rows.condition, ~column.regexp_match(_NUMBER))
        if count := session.scalar(words.select_from(rows.table)):
            raise UsageError(
                f"{column.name} holds text that is no number, in {count:,} of its rows"
            )


def by_type_name(adapter: Adapter, table: sa.TableClause, outcome: GxOutcome) -> GxOutcome:
    """On a dialect that GX does not know, it would say that a VARCHAR is no VARCHAR."""
    wanted = outcome.arguments.get("type_list") or [outcome.arguments.get("type_")]
    column = column_named(table, outcome.column)
    if column is None or not any(wanted):
        return outcome
    actual = adapter.type_name(column)
    spellings = _plain(actual), _plain(actual).partition("(")[0]
    is_named = any(_plain(str(name)) in spellings for name in wanted)
    if outcome.error and not is_named:
        return outcome
    return GxOutcome(outcome.expectation, outcome.success or is_named, {"observed_value": actual})


def _plain(type_name: str) -> str:
    return type_name.upper().replace(" ", "").replace("DECIMAL", "NUMERIC")


def _is_text(table: sa.TableClause, name: object) -> bool:
    column = column_named(table, name)
    return column is not None and has_type(column, sa.String)
