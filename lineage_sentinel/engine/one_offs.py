"""Prunes the jobs and datasets that came once, such as those with a random id in their names."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from lineage_sentinel.lineage.catalog import job_names
from lineage_sentinel.lineage.graph import reachable
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.facts import JobFacts
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.rootcause.thresholds import LOOK_BACK, ONE_OFF_KEPT_FOR, ONE_OFF_WITHIN

PRUNE = Timer("prune")


@dataclass
class OneOffs(UsesSnapshot):
    def schedule(self) -> None:
        self._state.timers.set_once(PRUNE, self._state.now + DAY)

    def prune(self) -> None:
        state, graph = self._state, self._graph
        datasets = {graph.canonical(name) for name in state.datasets if self._is_spent(name)}
        jobs = [job for job in state.jobs.values() if self._has_gone(job)]
        if not (datasets or jobs) or any(one.holder for one in state.backfills.values()):
            return
        in_use, in_trouble = self._in_use(), self._in_trouble()
        jobs = [job for job in jobs if job.key not in in_use and not self._is_named(job)]
        expired = {job.key for job in jobs if self._is_beyond_plans(job, in_trouble)}
        idle = set(filter(self._is_idle, datasets - in_use - in_trouble))
        kept = reachable(graph.datasets.nodes - idle, partial(self._built_from, expired))
        idle.difference_update(kept)
        # A plan takes a job's old writes for its share of a table, and follows its inputs.
        jobs = [job for job in jobs if job.key in expired or idle.issuperset(graph.outputs(job))]
        if idle or jobs:
            self._drop(idle, jobs)

    def _is_spent(self, name: Name) -> bool:
        since = self._state.datasets[name].one_off_since
        return since is not None and self._state.now - since > ONE_OFF_WITHIN + ONE_OFF_KEPT_FOR

    def _has_gone(self, job: JobFacts) -> bool:
        if self._state.now - job.seen <= ONE_OFF_KEPT_FOR:
            return False
        starts: list[datetime] = [tried.started for tried in job.tries]
        starts += filter(None, (output.first_write for output in job.outputs))
        return job.seen - min(starts, default=job.seen) <= ONE_OFF_WITHIN

    def _is_idle(self, dataset: Name) -> bool:
        """Under all its names: it came once, the project does not name it, and nothing is wrong."""
        state, catalog, names = self._state, self._catalog, self._graph.spellings(dataset)
        contract, watch = catalog.contract(dataset), state.sources.get(dataset)
        is_named = catalog.rules.has_own_entry(names) or catalog.readers(dataset)
        is_promised = contract.freshness or contract.trusted or contract.same_as
        is_held = any(name in state.holds for name in names)
        is_broken = state.breaches.on(dataset) or state.breaches.watching(dataset)
        is_measured = (watch and watch.look) or any(
            w.awaiting for w in self._history.recent(dataset)
        )
        is_spent = all(self._is_spent(name) for name in names if name in state.datasets)
        return is_spent and not (is_named or is_promised or is_held or is_broken or is_measured)

    def _is_named(self, job: JobFacts) -> bool:
        return self._catalog.rules.has_own_job_entry(job_names(job))

    def _in_use(self) -> set[Name]:
        """The jobs and datasets that a timer, a run or a build still counts on."""
        state = self._state
        names = {timer.subject for timer in state.timers if isinstance(timer.subject, Name)}
        for job in filter(None, map(state.jobs.get, list(names))):
            if job.outputs:
                newest = max(job.outputs, key=lambda output: output.last_write or EPOCH)
                names.add(self._graph.canonical(newest.dataset))
        names.update(run.job for run in state.runs.live.values())
        return names.union(*(lineup.jobs for known in state.lineups.values() for lineup in known))

    def _in_trouble(self) -> set[Name]:
        """All that the plan of an incident in the working set, or of a backfill, may reach."""
        state, canonical = self._state, self._graph.canonical
        starts = [backfill.scope.dataset for backfill in state.backfills.values()]
        for incident in state.incidents.live.values():
            starts += (*incident.all_roots, *(entry.dataset for entry in incident.affected))
        # Not `children_ever`, which leaves out staging tables.
        children = defaultdict(list)
        for dataset in self._graph.datasets if starts else ():
            for parent in self._built_from((), dataset):
                children[parent].append(dataset)
        return set(reachable(map(canonical, filter(None, starts)), children.__getitem__))

    def _is_beyond_plans(self, job: JobFacts, in_trouble: set[Name]) -> bool:
        """Other jobs have taken over its tables, and its writes are older than any that is kept."""
        if self._state.now - job.seen - LOOK_BACK <= self._catalog.rules.history_kept:
            return False
        outputs = self._graph.outputs(job)
        current = (writer for dataset in outputs for writer, _ in self._graph.writers(dataset))
        return in_trouble.isdisjoint(outputs) and all(writer is not job for writer in current)

    def _built_from(self, without: Container[Name], dataset: Name) -> Iterator[Name]:
        """By any job but those, retired or not."""
        graph = self._graph
        yield from graph.parents(dataset)
        yield from map(graph.canonical, graph.facts(dataset).staged_as)
        for job, output in graph.writers_ever(dataset):
            if job.key not in without:
                yield from map(graph.canonical, (*output.inputs, *output.announced))

    def _drop(self, datasets: set[Name], jobs: list[JobFacts]) -> None:
        state, graph = self._state, self._graph
        names = {name for dataset in datasets for name in graph.spellings(dataset)}
        writers = {job.key: job for name in datasets for job, _ in graph.writers_ever(name)}
        for job in writers.values():
            job.outputs = [output for output in job.outputs if output.dataset not in names]
            state.jobs.save(job.key, job)
        for job in jobs:
            state.jobs.drop(job.key)
            state.lineups.drop(job.key)
        for name in names:
            self._history.forget(name)
            for table in (state.datasets, state.polls, state.sources, state.landings):
                table.drop(name)
        for series in (state.baselines, state.trials):
            for key in [key for key in series if key[0] in names]:
                series.drop(key)
        self._catalog.forget(datasets, jobs)
