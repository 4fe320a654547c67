"""How far the store has been pruned. A horizon moves before, or with, what it accounts for."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Payload
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.store.database import Database, digest
from lineage_sentinel.store.tables import horizons

LOG = "log"  # the checkpoint after which the log is whole
SWEPT = "swept"  # the checkpoint up to which the log's pruning is finished
HISTORY = "history"  # reports are whole from here on
DIGESTS = "digests"  # an event from up to then cannot be told from a duplicate
Subject = str | Name  # a dataset's horizon is the last of its writes that was pruned
_NAMES_PER_QUERY = 500
_SURELY_KNOWN = 100 * DAY  # no retention keeps digests for less


class PruneMark(NamedTuple):
    at: datetime = EPOCH
    position: int = 0


class PruneMarks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, subject: Subject) -> PruneMark:
        with self._database.reading() as connection:
            return _stored(connection, subject)

    def latest(self, datasets: Iterable[Name]) -> datetime | None:
        keys, found = list(map(digest, datasets)), list[datetime]()
        with self._database.reading() as connection:
            for start in range(0, len(keys), _NAMES_PER_QUERY):
                named = horizons.c.subject.in_(keys[start : start + _NAMES_PER_QUERY])
                found += connection.scalars(sa.select(horizons.c.at).where(named))
        return max(found, default=None)

    def advance(self, connection: sa.Connection, subject: Subject, horizon: PruneMark) -> None:
        """Never back: a longer retention restores nothing."""
        if horizon > _stored(connection, subject):
            row = {"subject": digest(subject), **horizon._asdict()}
            self._database.upsert(connection, horizons, [row])


def forgotten(
    connection: sa.Connection, arrivals: Iterable[tuple[datetime, Payload]]
) -> set[datetime]:
    """Those of the events' times whose digests are gone. Recent ones cost no query."""
    old = {one.time for at, one in arrivals if type(one) is Event and at - one.time > _SURELY_KNOWN}
    horizon = _stored(connection, DIGESTS) if old else PruneMark()
    return {time for time in old if horizon.position and time <= horizon.at}


def _stored(connection: sa.Connection, subject: Subject) -> PruneMark:
    query = sa.select(horizons.c.at, horizons.c.position)
    return PruneMark(
        *connection.execute(query.where(horizons.c.subject == digest(subject))).first() or ()
    )
