"""The one query: for each value of each candidate column, in each period, the symptoms' sums."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.segments import Symptom, SymptomKind
from lineage_sentinel.model.time import Window
from lineage_sentinel.warehouse import aggregates, cells
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.adapters.base import Sql, all_present, has_type, is_numeric
from lineage_sentinel.warehouse.column_kinds import is_calendar
from lineage_sentinel.warehouse.segments.conditions import Periods, is_outside, shows_in_cell
from lineage_sentinel.warehouse.tables import find_column, find_table

MOST_CANDIDATES = 24  # columns
MOST_VALUES = 100  # of each
LONGEST_VALUE = 200
_MOST_SAMPLED = 100  # columns
_SAMPLE_ROWS = 5_000
_FEW_VALUES = 12  # a column with no more is a candidate however few the rows are
_SHIFTS = (SymptomKind.SIZE, SymptomKind.SCATTER, SymptomKind.MEAN)

Sums = list[float]  # the rows, and then what each symptom adds


class Group(NamedTuple):
    column: str
    value: str | None


@dataclass
class Tally:
    """Each list has the write's sums first, and then those of each reference that has rows."""

    totals: list[Sums]
    references: list[int] = field(default_factory=list)  # the places of those that have rows
    groups: dict[Group, list[Sums]] = field(default_factory=dict)


def candidates(session: sa.Connection, rows: Periods) -> list[sa.ColumnClause[Any]]:
    """The columns of text, truth or whole numbers that have few values in the first rows."""
    adapter = adapter_for(session.dialect)
    columns = [
        column
        for column in rows.table.columns
        # The calendar's columns differ from those of any other window.
        if _may_be_category(column)
        if not (rows.before and (is_calendar(column) or column is rows.partition_column))
    ][:_MOST_SAMPLED]
    if not columns:
        return []
    texts = (adapter.as_text(column).label(f"c{n}") for n, column in enumerate(columns))
    sample = sa.select(*texts).where(sa.or_(rows.now, *rows.before)).limit(_SAMPLE_ROWS).subquery()
    counts = (sa.func.count(sa.distinct(text)) for text in sample.columns)
    size, *distinct = session.execute(sa.select(sa.func.count(), *counts)).one()
    most = min(MOST_VALUES, max(_FEW_VALUES, size // 3))
    few = [
        (column, count) for column, count in zip(columns, distinct, strict=True) if count <= most
    ]
    # One value in the first rows may be the only one, or the table may be sorted by it.
    few.sort(key=lambda found: (found[1] <= 1, _is_number(found[0]), found[1]))
    chosen = {column for column, _ in few[:MOST_CANDIDATES]}
    return [column for column in columns if column in chosen]


def _may_be_category(column: Sql) -> bool:
    is_whole = is_numeric(column) and getattr(column.type, "scale", None) == 0
    return is_whole or has_type(column, sa.String, sa.Boolean, sa.Integer, sa.types.NullType)


def _is_number(column: Sql) -> bool:
    return not has_type(column, sa.String, sa.Boolean)


class TallyQuery:
    def __init__(self, session: sa.Connection, rows: Periods, references: list[Window]) -> None:
        self._session = session
        self._adapter = adapter_for(session.dialect)
        self._rows = rows
        self._windows = [rows.window, *references]
        self._source: sa.FromClause = rows.table
        self._terms: list[Sql] = []
        conditions = enumerate((rows.now, *rows.before))
        self._period = sa.case(*((condition, _whole(n)) for n, condition in conditions))

    def add(self, symptom: Symptom) -> int:
        """Returns where its sums begin. Raises UsageError if the table cannot show it."""
        place = 1 + len(self._terms)
        if symptom.kind in _SHIFTS:
            column, adapter = self._column(symptom), self._adapter
            if symptom.kind is SymptomKind.MEAN:
                number: Sql = sa.case((~cells.is_nan(adapter, column), adapter.as_float(column)))
            else:
                number = cells.log_size(adapter, column)
            self._terms += [_one_if(number.is_not(None)), number, number * number]
        elif symptom.kind not in (SymptomKind.ROWS, SymptomKind.VANISHED):
            self._terms.append(_one_if(self._is_faulty(symptom)))
        return place

    def run(self, columns: Sequence[sa.ColumnClause[Any]]) -> Tally:
        size = 1 + len(self._terms)
        found: dict[tuple[int, str | None], dict[int, Sums]] = {(0, None): {}}
        for row in self._session.execute(self.query(columns)):
            number, value, period, *sums = list(row)
            if isinstance(value, bytes):
                value = value.decode(errors="replace")
            found.setdefault((number, value), {})[period] = [float(total or 0) for total in sums]
        totals = found.pop((0, None))
        periods = sorted({0, *totals})
        tally = Tally([totals.get(period, [0.0] * size) for period in periods])
        tally.references = [period - 1 for period in periods[1:]]
        for number, value in sorted(found, key=lambda key: (key[0], key[1] or "")):
            group, own = Group(str(columns[number - 1].name), value), found[number, value]
            tally.groups[group] = [own.get(period, [0.0] * size) for period in periods]
        return tally

    def query(self, columns: Sequence[Sql]) -> sa.Select[Any]:
        """One scan adds up each combination of values. Those sums are then dealt out to each
        column by a cross join, which every dialect has; GROUPING SETS is missing from some."""
        texts = (sa.func.substr(self._adapter.as_text(c), 1, LONGEST_VALUE) for c in columns)
        scan = sa.select(*_labelled(self._period, *texts, *self._terms)).select_from(self._source)
        scanned = list(scan.where(sa.or_(self._rows.now, *self._rows.before)).subquery().columns)
        keys, terms = scanned[: 1 + len(columns)], scanned[1 + len(columns) :]
        combined = sa.select(*_labelled(*keys, sa.func.count(), *map(sa.func.sum, terms)))
        combinations = combined.group_by(*keys).subquery()
        period, *rest = combinations.columns
        values, sums = rest[: len(columns)], rest[len(columns) :]

        each = (sa.select(_whole(n).label("number")) for n in range(1 + len(columns)))
        numbers = sa.union_all(*each).subquery()  # 0 stands for all the rows
        picks = [(numbers.c.number == _whole(n), text) for n, text in enumerate(values, 1)]
        picked = sa.case(*picks) if picks else sa.cast(sa.null(), sa.String)
        dealt = sa.select(*_labelled(numbers.c.number, picked, period, *sums))
        pairs = list(dealt.join_from(combinations, numbers, sa.true()).subquery().columns)
        grouped = sa.select(*_labelled(*pairs[:3], *map(sa.func.sum, pairs[3:])))
        groups = list(grouped.group_by(*pairs[:3]).subquery().columns)

        size: Sql = sa.func.sum(groups[3]).over(partition_by=groups[:2])
        *sized, size = sa.select(*_labelled(*groups, size)).subquery().columns
        order = size.desc(), sized[1]
        rank: Sql = sa.func.dense_rank().over(partition_by=sized[0], order_by=order)
        *ranked, rank = sa.select(*_labelled(*sized, rank)).subquery().columns
        return sa.select(*map(aggregates.raw, ranked)).where(rank <= _whole(MOST_VALUES))

    def _is_faulty(self, symptom: Symptom) -> Sql:
        adapter, rows = self._adapter, self._rows
        if symptom.kind is SymptomKind.REPEATS:
            key: list[Sql] = [
                adapter.comparable(adapter.present(find_column(rows.table, name)))
                for name in symptom.key
            ]
            is_keyed = all_present(key) if key else sa.true()
            key = key or [adapter.row_digest(list(rows.table.columns))]
            copy = sa.func.row_number().over(partition_by=[self._period, *key], order_by=key[0])
            return sa.and_(is_keyed, copy > _whole(1))
        column = self._column(symptom)
        if symptom.kind is SymptomKind.OUTSIDE:
            periods = zip((rows.now, *rows.before), self._windows, strict=True)
            return sa.or_(*(within & is_outside(adapter, column, own) for within, own in periods))
        if symptom.parent:
            parent = find_table(self._session, symptom.parent.table or symptom.parent.dataset.name)
            keys, matches = aggregates.parent_keys(
                column, find_column(parent, symptom.parent.key), len(self._terms)
            )
            self._source = self._source.outerjoin(keys, matches)
            return sa.and_(adapter.present(column).is_not(None), keys.columns[0].is_(None))
        if (is_faulty := shows_in_cell(symptom, adapter, column, rows)) is not None:
            return is_faulty
        if symptom.kind is SymptomKind.NEW_VALUES and symptom.values and not rows.before:
            return adapter.as_text(column).in_(symptom.values)
        return self._is_unprecedented(symptom, column)

    def _is_unprecedented(self, symptom: Symptom, column: Sql) -> Sql:
        if not self._rows.before:
            raise UsageError("there is no earlier window to compare with")
        is_before = sa.or_(*self._rows.before)
        if symptom.kind is SymptomKind.NEW_VALUES:
            text = self._adapter.as_text(column)
            seen = sa.select(text.label("sentinel_seen")).where(is_before).distinct().subquery()
            self._source = self._source.outerjoin(seen, text == seen.columns[0])
            return sa.and_(column.is_not(None), seen.columns[0].is_(None))
        # A subquery, as MariaDB works out a window's maximum anew for each row.
        number = self._adapter.as_float(column)
        extreme = (sa.func.min if symptom.is_fall else sa.func.max)(number)
        limit = sa.select(extreme).where(is_before).correlate(None).scalar_subquery()
        return number < limit if symptom.is_fall else number > limit

    def _column(self, symptom: Symptom) -> Sql:
        return find_column(self._rows.table, symptom.column or "")


def _whole(number: int) -> Sql:
    return sa.literal_column(str(number), sa.Integer)


def _one_if(condition: Sql) -> Sql:
    return sa.case((condition, _whole(1)), else_=_whole(0))


def _labelled(*values: Sql) -> list[Sql]:
    return [value.label(f"sentinel_{place}") for place, value in enumerate(values)]
