"""What each of the last commits changed, so that a copy of the state can load only that."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from lineage_sentinel.store.bulk import execute_many
from lineage_sentinel.store.database import encode
from lineage_sentinel.store.tables import commits

KEPT = 300  # too low has a copy load everything after a short pause; too high fills the store
_NEWEST = sa.select(sa.func.coalesce(sa.func.max(commits.c.id), sa.text("0"))).scalar_subquery()
_ADD = commits.insert().values(id=_NEWEST + sa.literal_column("1")).inline()
_TRIM = commits.delete().where(commits.c.id <= _NEWEST - sa.bindparam("kept"))
_LAST = commits.select().order_by(commits.c.id.desc()).limit(1)
_FROM = commits.select().where(commits.c.id >= sa.bindparam("first")).order_by(commits.c.id)
_decode = msgspec.json.Decoder(tuple[int, dict[str, list[msgspec.Raw]]]).decode

ChangedKeys = dict[str, set[bytes]]  # as JSON, by the stored name of their collection


class Commit(NamedTuple):
    id: int = 0  # 0: none is noted
    body: bytes = b""


def describe(position: int, changed: Mapping[str, Iterable[object]]) -> bytes:
    """The position tells it from a commit of the same number in a store that was restored."""
    return encode((position, {name: list(keys) for name, keys in changed.items() if keys}))


def note(connection: sa.Connection, description: bytes) -> None:
    """Call it behind the lease's fence, which keeps commits in line."""
    execute_many(connection, _ADD, [{"body": description}])
    execute_many(connection, _TRIM, [{"kept": KEPT}])


def last(connection: sa.Connection) -> Commit:
    return Commit(*connection.execute(_LAST).first() or ())


def changes_after(connection: sa.Connection, seen: Commit) -> tuple[Commit, ChangedKeys] | None:
    """The last commit, and the keys saved or dropped since `seen`. None if some are forgotten."""
    found = [Commit(*row) for row in connection.execute(_FROM, {"first": seen.id})]
    if not seen.id and (not found or found[0].id == 1):
        found.insert(0, seen)
    if found[:1] != [seen]:
        return None
    changed: ChangedKeys = defaultdict(set)
    for commit in found[1:]:
        for name, keys in _decode(commit.body)[1].items():
            changed[name].update(map(bytes, keys))
    return found[-1], changed
