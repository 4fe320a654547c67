"""Keeps an incident's record small for as long as it is saved again and again.

In the working set, the record has only the start of each of its lists. The rest are rows of their
own, and a commit writes those that have changed. One that has left the working set is stored whole.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, get_origin

import msgspec
import sqlalchemy as sa
from msgspec.structs import fields, replace

from lineage_sentinel.model.incident_table import IncidentTable
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.store import tables
from lineage_sentinel.store.database import Database, chunks, encode
from lineage_sentinel.store.row_changes import RowChanges

ITEMS = 100  # of a list, in the record and in each part. Stored records rely on this number
_LISTS = {
    field.encode_name: field
    for field in fields(Incident)
    if get_origin(field.type) in (list, tuple)
}
_PARTS = tables.incident_parts.c
_OF_INCIDENTS = (
    tables.incident_parts.select()
    .where(_PARTS.incident.in_(sa.bindparam("numbers", expanding=True)))
    .order_by(_PARTS.start)
)
_Parts = dict[tuple[str, int], Sequence[Any]]  # by their list's stored name, and where they start


def without_parts(incident: Incident) -> Incident:
    starts = {field.name: getattr(incident, field.name)[:ITEMS] for field in _LISTS.values()}
    return replace(incident, **starts)


def read_incidents(database: Database, query: sa.Select[Any]) -> list[Incident]:
    """`query` selects their bodies."""
    with database.reading() as connection:
        bodies = connection.scalars(query).all()
        incidents = [msgspec.json.decode(body, type=Incident) for body in bodies]
        join_parts(connection, incidents)
    return incidents


def join_parts(connection: sa.Connection, incidents: Iterable[Incident]) -> set[int]:
    """Gives these incidents the rest of their lists. Returns the numbers of those that had any."""
    full = {
        incident.id: incident
        for incident in incidents
        if any(len(getattr(incident, field.name)) == ITEMS for field in _LISTS.values())
    }
    joined = set()
    for numbers in chunks(list(full)):
        for number, stored_name, _, body in connection.execute(_OF_INCIDENTS, {"numbers": numbers}):
            field = _LISTS[stored_name]
            part = msgspec.json.decode(body, type=field.type)
            setattr(full[number], field.name, getattr(full[number], field.name) + part)
            joined.add(number)
    return joined


def join_live_parts(connection: sa.Connection, incidents: IncidentTable) -> None:
    """For a working set that has just been loaded."""
    note_parts_as_stored(incidents, join_parts(connection, incidents.live.values()))


def note_parts_as_stored(incidents: IncidentTable, numbers: Iterable[int]) -> None:
    for number in numbers:
        stored = incidents.as_stored.pop(number, {})
        for place, part in _parts_of(incidents, number).items():
            # Copied, since an item's own fields are set in place. Nothing deeper in one ever is.
            kept = stored[place] if stored.get(place) == part else _copied(part)
            incidents.as_stored.setdefault(number, {})[place] = kept


def changed_parts(incidents: IncidentTable) -> RowChanges:
    rows = RowChanges(tables.incident_parts)
    for number in incidents.changed:
        parts, stored = _parts_of(incidents, number), incidents.as_stored.get(number, {})
        for name, start in parts.keys() | stored.keys():
            key = {"incident": number, "list": name, "start": start}
            if (name, start) not in parts:
                rows.dropped.append(key)
            elif parts[name, start] != stored.get((name, start)):
                rows.saved.append(key | {"body": encode(parts[name, start])})
    return rows


def _parts_of(incidents: IncidentTable, number: int) -> _Parts:
    if (incident := incidents.live.get(number)) is None:
        return {}
    lists = {name: getattr(incident, field.name) for name, field in _LISTS.items()}
    return {
        (name, start): items[start : start + ITEMS]
        for name, items in lists.items()
        for start in range(ITEMS, len(items), ITEMS)
    }


def _copied(part: Any) -> Sequence[Any]:
    copied: Sequence[Any] = type(part)(map(copy, part))
    return copied
