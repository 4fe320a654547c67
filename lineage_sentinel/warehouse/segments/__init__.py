"""Finds the segment, a column and a value, that best accounts for what is off in a write."""

from collections.abc import Callable
from datetime import UTC, datetime

import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import SEGMENTS, Measurement, MeasureRequest
from lineage_sentinel.model.segments import Location, Segment, SegmentTask, Symptom, SymptomKind
from lineage_sentinel.model.time import Window
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.segments import answer
from lineage_sentinel.warehouse.segments.answer import COUNTS
from lineage_sentinel.warehouse.segments.conditions import Periods
from lineage_sentinel.warehouse.segments.ranking import NO_REFERENCE, Verdict
from lineage_sentinel.warehouse.segments.shown import ShownQuery
from lineage_sentinel.warehouse.segments.tally import Group, Tally, TallyQuery, candidates
from lineage_sentinel.warehouse.selection import Selection, select_rows
from lineage_sentinel.warehouse.tables import find_column, find_table

# Gives the rows to tally, and the writer of a query for them.
Finder = Callable[[sa.Connection, Selection, list[Window]], tuple[Periods, ShownQuery]]
_NAME_THEIR_VALUES = (SymptomKind.VANISHED, SymptomKind.NEW_VALUES)


def in_table(
    session: sa.Connection, rows: Selection, references: list[Window]
) -> tuple[Periods, ShownQuery]:
    partition, share = rows.partition, sa.true() if rows.share is None else rows.share
    periods = shown = Periods(rows.table, rows.condition, [], rows.window)
    if partition and rows.window:
        periods = shown = periods._replace(
            before=[partition.within(window) & share for window in references],
            partition_column=partition.column,
        )
        if partition.is_dates:  # the same rows, in far fewer words
            windows = (rows.window, *references)
            now, *before = (sa.and_(partition.between(w), share) for w in windows)
            shown = Periods(rows.table, now, before, rows.window)
    return periods, ShownQuery(
        session.dialect,
        shown,
        lambda parent: find_column(
            find_table(session, parent.table or parent.dataset.name), parent.key
        ),
        rows.table,
    )


def find_segments(
    warehouse: Warehouse, request: MeasureRequest, task: SegmentTask, find: Finder = in_table
) -> Measurement:
    with warehouse.session() as session:
        rows, shown = find(session, select_rows(session, request), task.references)
        query = TallyQuery(session, rows, task.references[: len(rows.before)])
        placed, unseen = [], []
        for symptom in task.symptoms:
            try:
                if symptom.kind in COUNTS and not rows.before:
                    raise UsageError(NO_REFERENCE)  # and so is worth no scan
                placed.append((symptom, query.add(symptom)))
            except UsageError as error:
                unseen.append(Verdict(symptom, doubt=str(error)))
        columns = candidates(session, rows) if placed else []
        tally = query.run(columns) if placed else Tally([])
        verdicts = [*(answer.verdicts_on(placed, tally) if placed else ()), *unseen]
        before = [c for place, c in enumerate(shown.rows.before) if place in tally.references]
        shown.rows = shown.rows._replace(before=before)
        location = _located(verdicts, tally, shown, request.show_values)
    return Measurement(SEGMENTS, datetime.now(UTC), location=location)


def _located(
    verdicts: list[Verdict], tally: Tally, shown: ShownQuery, show_values: bool
) -> Location:
    blamed = answer.best_first(verdicts)
    location = answer.location_of(verdicts, blamed, show_values)
    symptom, column, is_in_segment = verdicts[0].symptom, None, None
    if blamed:
        symptom, group = blamed[0].symptom, blamed[0].suspect.group
        column = group.column
        if show_values and answer.can_be_typed(group.value):
            is_in_segment = shown.is_value(*group, is_exact=_has_lookalike(group, tally))
    elif named := [v.symptom for v in verdicts if v.doubt and v.symptom.kind in _NAME_THEIR_VALUES]:
        symptom = named[0]
        location = _as_the_finding_says(symptom, show_values)
    try:
        location.query = shown.of(symptom, column, is_in_segment)
    except UsageError:
        location.query = None  # the lines say why
    return location


def _as_the_finding_says(symptom: Symptom, show_values: bool) -> Location:
    """With no earlier window, only the monitor knows which values are new or have vanished."""
    column = symptom.column or ""
    values = symptom.values[: answer.MOST_SEGMENTS] if show_values else ()
    places = [answer.in_words(Group(column, value), show_values) for value in values]
    segments = [Segment(column, answer.shown(value)) for value in values] or [Segment(column)]
    line = f"in {', '.join(places) or f'some values of {column}'} ({symptom.title})"
    return Location([line], segments)


def _has_lookalike(group: Group, tally: Tally) -> bool:
    def folded(value: str | None) -> str:
        return (value or "").casefold().rstrip()

    others = (other for other in tally.groups if other.column == group.column and other != group)
    return any(folded(other.value) == folded(group.value) for other in others)
