"""The query that a person can run, as it stands, to see the rows at fault."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import visitors

from lineage_sentinel.model.segments import Parent, Symptom, SymptomKind
from lineage_sentinel.warehouse import cells
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.adapters.base import Sql, all_present, count_if, has_type
from lineage_sentinel.warehouse.segments.conditions import Periods, shows_in_cell
from lineage_sentinel.warehouse.tables import all_rows_beside, find_column

MOST_ROWS = 100
_STAR: Sql = sa.literal_column("*")
_ROWS: Sql = sa.literal_column("row_count")
_COUNTED = (SymptomKind.ROWS, SymptomKind.VANISHED, SymptomKind.NEW_VALUES)


@dataclass
class ShownQuery:
    dialect: sa.Dialect
    rows: Periods
    parent_key: Callable[[Parent], Sql]
    source: sa.FromClause

    def __post_init__(self) -> None:
        self._adapter = adapter_for(self.dialect)

    def of(self, symptom: Symptom, by: str | None, is_in_segment: Sql | None) -> str:
        """With a column and no condition, it lists that column's values, the likeliest first."""
        by = by or (symptom.column if symptom.kind in _COUNTED else None)
        group = find_column(self.rows.table, by) if by else None
        if symptom.kind in _COUNTED and group is not None:
            query = self._counts(symptom, group)
        elif symptom.kind is SymptomKind.REPEATS:
            query = self._repeats(symptom, group, is_in_segment)
        elif group is not None and is_in_segment is None:
            query = self._by_value(symptom, group)
        else:
            query = self._rows(symptom, is_in_segment)
        return as_written(query.select_from(self.source).limit(MOST_ROWS), self.dialect)

    def is_value(self, name: str, value: str | None, is_exact: bool) -> Sql:
        """`is_exact`: a collation could take another of the column's values for this one."""
        column = find_column(self.rows.table, name)
        if value is None:
            return column.is_(None)
        if has_type(column, sa.Integer) and value.removeprefix("-").isdecimal():
            return column == sa.literal_column(value)
        is_plain = has_type(column, sa.String) and not is_exact
        return (column if is_plain else self._adapter.as_text(column)) == sa.literal(value)

    def _rows(self, symptom: Symptom, is_in_segment: Sql | None) -> sa.Select[Any]:
        is_faulty = self._is_faulty(symptom)
        conditions = (self.rows.now, is_in_segment, is_faulty)
        query = sa.select(_STAR).where(*(found for found in conditions if found is not None))
        if is_faulty is not None or symptom.column is None:
            return query
        column = self._column(symptom)
        size = sa.func.abs(column) if symptom.kind is SymptomKind.SIZE else column
        return query.where(column.is_not(None)).order_by(size if symptom.is_fall else size.desc())

    def _by_value(self, symptom: Symptom, group: Sql) -> sa.Select[Any]:
        if (is_faulty := self._is_faulty(symptom)) is not None:
            shown: list[Sql] = [group, sa.func.count().label("row_count")]
            query = sa.select(*shown)
            return query.where(self.rows.now, is_faulty).group_by(group).order_by(_ROWS.desc())
        number, periods = self._adapter.as_float(self._column(symptom)), self._periods()
        statistics: dict[SymptomKind, Callable[[Sql], Sql]] = {
            SymptomKind.EXTREME: sa.func.min if symptom.is_fall else sa.func.max
        }
        statistic = statistics.get(symptom.kind, sa.func.avg)
        name = "extreme" if symptom.kind in statistics else "mean"
        figures = (
            statistic(sa.case((within, number))).label(f"{name}_{when}")
            for when, within in periods.items()
        )
        return sa.select(group, *figures).where(sa.or_(*periods.values())).group_by(group)

    def _counts(self, symptom: Symptom, group: Sql) -> sa.Select[Any]:
        """Rows that are missing can only be shown by their number, beside an earlier window's."""
        periods = self._periods()
        counts = [count_if(within).label(f"rows_{when}") for when, within in periods.items()]
        now, before = (sa.literal_column(counts[n].name, sa.Integer) for n in (0, -1))
        groups = [group]
        order: list[Sql] = [before.desc() if symptom.is_fall else now.desc()]
        if symptom.kind is SymptomKind.NEW_VALUES:
            groups, order = (
                list(dict.fromkeys((group, self._column(symptom)))),
                [before, now.desc()],
            )
        query = sa.select(*groups, *counts).where(sa.or_(*periods.values()))
        return query.group_by(*groups).order_by(*order)

    def _repeats(
        self, symptom: Symptom, group: Sql | None, is_in_segment: Sql | None
    ) -> sa.Select[Any]:
        table = self.rows.table
        key: list[Sql] = [
            self._adapter.comparable(find_column(table, name)) for name in symptom.key
        ]
        conditions = [self.rows.now, *([all_present(key)] if key else [])]
        # No warehouse groups by a document, and some not by an array.
        shown = key or [c for c in table.columns if not self._adapter.is_document(c)]
        extra = []
        if group is not None and is_in_segment is None and group not in set(shown):
            extra.append(sa.func.max(sa.cast(group, sa.String)).label("segment"))
        query = sa.select(*shown, *extra, sa.func.count().label("row_count")).where(*conditions)
        query = query.group_by(*shown).having(sa.func.count() > cells.constant(1))
        if is_in_segment is not None:  # a key's copies may lie in several segments
            query = query.having(count_if(is_in_segment) > cells.constant(0))
        return query.order_by(_ROWS.desc())

    def _is_faulty(self, symptom: Symptom) -> Sql | None:
        if symptom.column is None:
            return None
        column = self._column(symptom)
        if symptom.parent:
            key = self.parent_key(symptom.parent)
            keys = sa.select(key).where(key.is_not(None), all_rows_beside(key)).correlate(None)
            keys = keys.select_from(*keys.get_final_froms())
            if has_type(column, sa.String) != has_type(key, sa.String):
                column = sa.cast(column, sa.String)
                keys = keys.with_only_columns(sa.cast(key, sa.String))
            return sa.and_(column.is_not(None), column.not_in(keys))
        is_faulty = shows_in_cell(symptom, self._adapter, column, self.rows)
        return ~is_faulty if is_faulty is not None and symptom.is_fall else is_faulty

    def _periods(self) -> dict[str, Sql]:
        return dict(zip(("now", "before"), (self.rows.now, *self.rows.before), strict=False))

    def _column(self, symptom: Symptom) -> Sql:
        return find_column(self.rows.table, symptom.column or "")


def as_written(query: sa.Select[Any], dialect: sa.Dialect) -> str:
    """With its values in its text, bare names of columns, and nothing escaped for a driver."""

    def bare(element: Any, **_: Any) -> Any:
        is_qualified = isinstance(element, sa.ColumnClause) and element.table is not None
        return sa.column(element.name, element.type) if is_qualified else None

    def compiled(clause: Any) -> str:
        return str(clause.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))

    text = compiled(visitors.replacement_traverse(query, {}, bare))
    if "%%" in compiled(sa.literal("%")):
        text = text.replace("%%", "%")
    return text.replace(" \n", "\n").replace("\n LIMIT ", "\nLIMIT ").removesuffix(" OFFSET 0")
