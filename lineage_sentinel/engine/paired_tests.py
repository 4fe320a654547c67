"""Moves the result of a test of two tables to the one that it judges.

dbt-ol reports such a test, as `relationships` is, against whichever of them sorts last.
"""

import re

from msgspec.structs import replace

from lineage_sentinel.events.producers import traits_of
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.events import DatasetRef, Event, Role
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.names import Name
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.rootcause.lost_parent import row_counts

# dbt names a test TYPE_TABLE_ARGUMENTS, where a table among the arguments is ref_X_ or source_S_X_.
_OTHER_TABLE = re.compile(r"_(?:ref|source)_(\w+?)_(?:__|$)")
_KEY_TEST = re.compile(r"relationships(?:_where)?_(\w+)")


class PairedTests(UsesSnapshot):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._indexed: tuple[int, int, int] | None = None
        self._tables: dict[str, set[Name]] = {}  # by each name that a test may call them
        self._declared: dict[str, list[tuple[Name, Name]]] = {}  # by test: judged, other

    def placed(self, event: Event) -> Event:
        if event.role is not Role.TEST or not traits_of(event.producer).test_judges_inputs_together:
            return event
        verdicts: dict[Name, dict[str, Finding]] = {}
        for ref in event.inputs:
            for verdict in ref.verdicts:
                for name, placed in self._places(ref.name, verdict):
                    verdicts.setdefault(name, {})[placed.key] = placed
        refs = {name: DatasetRef(name) for name in verdicts} | {r.name: r for r in event.inputs}
        inputs = (
            replace(ref, verdicts=tuple(verdicts.get(name, {}).values()))
            for name, ref in refs.items()
        )
        return replace(event, inputs=tuple(inputs))

    def _places(self, reported: Name, verdict: Finding) -> list[tuple[Name, Finding]]:
        pair = self._pair(self._graph.canonical(reported), verdict)
        if pair is None:
            return [(reported, verdict)]
        judged, other = pair
        verdict = replace(verdict, shared=False)
        places = [(judged, verdict)]
        if other is None or other == judged:
            return places
        if verdict.status is Status.OK and self._still_fails(other, verdict.key):
            places.append((other, verdict))  # an earlier release, or a doubt, left it there
        if verdict.fault is Fault.REFERENCES:
            places[0] = judged, replace(verdict, refers_to=other)
            if loss := self._loss(other, judged, verdict):
                places.append((other, loss))
        return places

    def _loss(self, parent: Name, child: Name, verdict: Finding) -> Finding | None:
        """The same result as the parent's own, from when it has lost rows until the test passes."""
        loss = replace(verdict, fault=Fault.ROWS, column=None)
        is_known = self._still_fails(parent, loss.key)
        if not verdict.is_off:
            return loss if is_known and verdict.is_verdict else None
        before, after = row_counts(parent, self._history) or (0, 0)
        if after >= before and not is_known:
            return None
        went = f"went from {before:,} rows to {after:,}" if after < before else "lost rows"
        loss.detail = f"it {went}, and {child} refers to rows that it lacks"
        return loss

    def _still_fails(self, dataset: Name, key: str) -> bool:
        holds = Quarantine(self._snapshot).on(dataset)
        is_held = any(finding.key == key for hold in holds for finding in hold.findings)
        return is_held or (dataset, key) in self._state.breaches

    def _pair(self, reported: Name, verdict: Finding) -> tuple[Name, Name | None] | None:
        """The table that the test judges, and the other one if that is known."""
        self._index()
        name = verdict.name or ""
        for judged, other in self._declared.get(name, ()):
            if reported in (judged, other):
                return judged, other
        own = _KEY_TEST.search(name) if verdict.fault is Fault.REFERENCES else None
        if own is None or not verdict.column:
            return None
        column = re.sub(r"\W+", "_", verdict.column)
        # Arguments come in the order of their keys, so the column is the first.
        ends = [found.start() for found in re.finditer(f"(?=_{re.escape(column)}__)", own[1])]
        holders = (self._called(own[1][:end], reported) for end in ends)
        holder = next(filter(None, holders), None)
        if holder is None:
            return None
        if holder != reported:
            return holder, reported
        named = _OTHER_TABLE.search(own[1][ends[0] :])
        return holder, self._called(named[1], reported) if named else None

    def _called(self, text: str, near: Name) -> Name | None:
        """A source's table, or a package's model, has a prefix. Each target has its own copy."""
        parts = text.lower().split("_")
        for start in range(len(parts)):
            known = self._tables.get("_".join(parts[start:]), ())
            if found := [name for name in known if name.namespace == near.namespace]:
                return min(found, key=lambda name: (-_shared_start(name, near), name))
        return None

    def _index(self) -> None:
        graph = self._graph
        version = graph.version, len(self._state.datasets), len(self._state.jobs)
        if version == self._indexed:
            return
        self._indexed, self._tables, self._declared = version, {}, {}
        for dataset in sorted(graph.datasets):
            job = graph.producer(dataset)
            # A model goes by its own name, which its table's need not be.
            called = job.node.split(".", 2)[-1] if job and job.node else dataset.name.split(".")[-1]
            self._tables.setdefault(called.lower().replace(".", "_"), set()).add(dataset)
            for test, other in (self._catalog.contract(dataset).own_tests or {}).items():
                pair = dataset, graph.canonical(Name(dataset.namespace, other))
                self._declared.setdefault(test, []).append(pair)


def _shared_start(name: Name, other: Name) -> int:
    pairs = enumerate(zip(name.name, other.name, strict=False))
    return next((at for at, (ours, theirs) in pairs if ours != theirs), len(name.name))
