"""A copy of the state that follows the store, for a process that does not run the engine."""

from datetime import datetime
from functools import partial
from typing import Any, get_args

import msgspec
import sqlalchemy as sa

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.lineage.runs import Runs
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.changes import Changes
from lineage_sentinel.model.facts import DatasetFacts, JobFacts
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.store import commits
from lineage_sentinel.store.checkpoints import HISTORY_TABLES
from lineage_sentinel.store.commits import ChangedKeys, Commit
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.incident_parts import join_parts
from lineage_sentinel.store.records import (
    collector_paused,
    forget_changes,
    in_stored_order,
    read_head,
    read_live,
    read_records,
    read_state,
)
from lineage_sentinel.store.view import snapshot_of


class Follower:
    """For one thread at a time. Each call may change the snapshot that the last one gave."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._seen = Commit()
        self._copy: _Copy | None = None

    def snapshot(self, rules: Rules) -> Snapshot:
        """Read-only, and the same as a fresh load would give."""
        copy, self._copy = self._copy, None  # an error must not leave half of a change behind
        with collector_paused():
            with self._database.reading() as connection:
                news = commits.changes_after(connection, self._seen) if copy else None
                if copy is None or news is None:
                    self._seen = commits.last(connection)
                    copy = _Copy(read_state(self._database, connection))
                elif news[0] != self._seen:
                    self._seen, changed = news
                    copy.take_in(connection, changed)
            snapshot = copy.snapshot(rules)
        self._copy = copy
        return snapshot


class _Copy:
    def __init__(self, state: State) -> None:
        self._state = state
        self._snapshot: Snapshot | None = None  # None: the graph must be built again
        self._declared: set[Name] = set()  # datasets that only the project names
        self._renames: dict[Name, list[datetime]] = {}  # by the dataset of the earlier name

    def snapshot(self, rules: Rules) -> Snapshot:
        state = self._state
        if self._snapshot is None or self._snapshot.catalog.rules is not rules:
            state.set_read_only(False)
            for name in self._declared:
                state.datasets.drop(name)
            forget_changes(state)
            self._snapshot = snapshot_of(state, rules)
            self._declared = set(state.datasets.changed)
            self._renames = {}
            for facts in state.datasets.values():
                for name, at in facts.renames:
                    self._renames.setdefault(self._snapshot.graph.canonical(name), []).append(at)
            state.changes = Changes()
        forget_changes(state)
        state.set_read_only(True)
        return self._snapshot

    def take_in(self, connection: sa.Connection, changed: ChangedKeys) -> None:
        state = self._state
        state.set_read_only(False)
        state.head = read_head(connection)
        for kind, (_, pair) in state.records().items():
            if kind in changed:
                keys = _decoded(changed[kind], get_args(pair)[0])
                self._take_records(kind, keys, dict(read_records(connection, kind, pair, keys)))
        for history in HISTORY_TABLES:
            if numbers := _decoded(changed.get(history.table.name, set()), int):
                archive, live = history.archive(state), read_live(connection, history, numbers)
                if archive is state.incidents:
                    join_parts(connection, live.values())
                for number in numbers:
                    if number in live:
                        archive.add(live[number])
                    elif number in archive.live:
                        archive.retire(archive.live[number])
                archive.live = dict(sorted(archive.live.items()))
        if old := self._snapshot:
            writes = WriteHistory(old.catalog) if "writes" in changed else old.write_history
            runs = Runs(state) if "runs" in changed else old.runs
            self._snapshot = Snapshot(state, old.catalog, old.graph, writes, runs)

    def _take_records(self, kind: str, keys: list[Any], stored: dict[Any, Any]) -> None:
        state = self._state
        collection, _ = state.records()[kind]
        has_new_keys = any(key not in collection for key in stored)
        if collection is state.datasets and not self._declared.isdisjoint(keys):
            self._declared.difference_update(keys)
            self._snapshot, has_new_keys = None, True
        if self._snapshot and (collection is state.datasets or collection is state.jobs):
            graph = self._snapshot.graph
            shape = partial(self._shape, graph)
            if any(shape(collection.get(key)) != shape(stored.get(key)) for key in keys):
                self._snapshot = None
            elif collection is state.jobs:
                self._update_jobs(graph, stored)
                return
        for key in keys:
            if key in stored:
                collection.save(key, stored[key])
            else:
                collection.drop(key)
        if has_new_keys:
            ordered = in_stored_order(collection.items())
            collection.clear()
            collection.update(ordered)

    def _shape(self, graph: Graph, record: DatasetFacts | JobFacts | None) -> object:
        """What the graph and the catalog make of a record once, rather than at each question."""
        if record is None:
            return None
        if isinstance(record, JobFacts):
            return record.names, record.node, [output.edges for output in record.outputs]
        dataset = graph.canonical(record.name)
        is_reused = [(record.written_at or EPOCH) > at for at in self._renames.get(dataset, ())]
        # Of a dataset's several names, the one that stated its inputs last is believed.
        stated = record.stated.get("inputs") if len(graph.spellings(dataset)) > 1 else None
        return record.symlinks, record.renames, record.staged_as, record.inputs, stated, is_reused

    def _update_jobs(self, graph: Graph, stored: dict[Name, JobFacts]) -> None:
        """In place, since the graph holds the jobs and their outputs themselves."""
        written = {dataset for job in stored.values() for dataset in graph.outputs(job)}

        def writers() -> list[set[Name]]:
            return [{job.key for job, _ in graph.writers(dataset)} for dataset in written]

        before = writers()
        for key, job in stored.items():
            known = self._state.jobs[key]
            for output, newer in zip(known.outputs, job.outputs, strict=True):
                _overwrite(output, newer)
            job.outputs = known.outputs
            _overwrite(known, job)
            graph.job_changed(key)
        if writers() != before:
            self._snapshot = None  # one has retired or come back, and its edges with it


def _decoded(keys: set[bytes], kind: Any) -> list[Any]:
    found: list[Any] = msgspec.json.decode(b"[" + b",".join(keys) + b"]", type=list[kind])
    return found


def _overwrite(record: msgspec.Struct, newer: msgspec.Struct) -> None:
    for field in record.__struct_fields__:
        setattr(record, field, getattr(newer, field))
