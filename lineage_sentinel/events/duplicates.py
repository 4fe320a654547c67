"""The bytes by which an event that is sent again is known."""

from typing import TypeVar

import msgspec

from lineage_sentinel.model.events import DatasetRef, Event

# What 0.1.0 stored. None of these lists ever grows.
_FIRST_PRODUCERS = ("", "dbt", "airflow", "spark")
_FIRST_FIELDS: dict[type[msgspec.Struct], str] = {
    Event: "time type job run_id role producer node site parent_id root_id nominal_start"
    " nominal_end inputs outputs owner code error last_try rebuild task",
    DatasetRef: "name window symlinks renamed_from untouched dropped shape mode time_column grain"
    " owner exposures schema schema_is_partial lineage shaped_by inputs source rows columns"
    " verdicts",
}
_LATER_DEFAULTS = {
    kind: {f.name: f.default for f in msgspec.structs.fields(kind) if f.name not in first.split()}
    for kind, first in _FIRST_FIELDS.items()
}
_Said = TypeVar("_Said", Event, DatasetRef)


def identity(event: Event) -> bytes:
    if event.producer not in _FIRST_PRODUCERS:
        event = msgspec.structs.replace(event, producer="")
    return msgspec.json.encode(event)


def first_identity(event: Event) -> bytes:
    """As 0.1.0 would have stored it.

    It is only looked up, never stored: two events may differ in nothing but a newer field.
    """
    first = _without_later_fields(event)
    first.inputs = tuple(map(_without_later_fields, event.inputs))
    first.outputs = tuple(map(_without_sql, event.outputs))
    return identity(first)


def _without_sql(output: DatasetRef) -> DatasetRef:
    """0.1.0 did not read what a statement does."""
    first, blank = _without_later_fields(output), DatasetRef(output.name)
    for field in output.inferred:
        setattr(first, field, getattr(blank, field))
    if output.rows_touched is not None:
        first.rows = output.rows_touched
    return first


def _without_later_fields(said: _Said) -> _Said:
    return msgspec.structs.replace(said, **_LATER_DEFAULTS[type(said)])
