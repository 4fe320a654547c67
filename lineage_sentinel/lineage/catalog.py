"""What the project and the events, taken together, say about each dataset and job."""

from collections import deque
from collections.abc import Callable, Collection
from itertools import filterfalse
from typing import TypeVar

from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.config.jobs import JobRule
from lineage_sentinel.config.routing import Consumer
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.events.producers import traits_of
from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.model.dated_names import days_meant, window_in
from lineage_sentinel.model.facts import JobFacts
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import DAY, SECOND, Window, window_around
from lineage_sentinel.model.writes import Write

_T = TypeVar("_T")
_Found = dict[Name, tuple[list[Name], _T]]  # with the very list of spellings that it is for


class Catalog:
    def __init__(self, state: State, rules: Rules) -> None:
        self.state = state
        self.rules = rules
        self.graph = Graph(state, rules)
        self._contracts: _Found[Contract] = {}
        self._readers: _Found[tuple[Consumer, ...]] = {}
        self._job_rules: dict[Name, tuple[int, JobRule]] = {}
        self._tiers: dict[Name, Tier | None] = {}  # None: no declared consumer depends on it
        self._tiers_version = -1

    def follow(self, rules: Rules) -> None:
        self.rules = rules
        self.graph.follow(rules)
        for found in (self._job_rules, self._contracts, self._readers, self._tiers):
            found.clear()

    def forget(self, datasets: Collection[Name], jobs: Collection[JobFacts]) -> None:
        self.graph.forget(datasets, jobs)
        for name in datasets:
            self._contracts.pop(name, None)
            self._readers.pop(name, None)
        for job in jobs:
            self._job_rules.pop(job.key, None)

    def contract(self, dataset: Name) -> Contract:
        contract = self._by_spellings(dataset, self._contracts, self.rules.contract)
        if contract.follows_paths and (monitor := self._monitor_on_path(dataset, contract)):
            return contract.by_monitor[monitor]
        return contract

    def job_rule(self, key: Name | None) -> JobRule:
        if key is None:
            return _NO_RULE
        job = self.state.jobs[key]
        known = self._job_rules.get(key)
        if known is None or known[0] != len(job.names):
            known = self._job_rules[key] = len(job.names), self.rules.job(job_names(job))
        return known[1]

    def owner(self, dataset: Name) -> str | None:
        job = self.graph.producer(dataset)
        stated = self.contract(dataset).owner or self.graph.facts(dataset).owner
        return stated or (job.owner if job else None)

    def readers(self, dataset: Name) -> tuple[Consumer, ...]:
        return self._by_spellings(dataset, self._readers, self.rules.consumers_reading)

    def consumers(self, *datasets: Name) -> list[Consumer]:
        """All that depend on any of them, however indirectly, the highest tier first."""
        reached = self.graph.with_downstream(datasets)
        found = {consumer.name: consumer for name in reached for consumer in self.readers(name)}
        return sorted(found.values(), key=lambda consumer: (consumer.tier, consumer.name))

    def declared_tier(self, dataset: Name) -> Tier | None:
        """That of the highest consumer that depends on it, if one does."""
        if self._tiers_version != self.graph.version:
            self._follow_graph()
        if dataset not in self._tiers:
            self._find_tiers(dataset)
        return self._tiers[dataset]

    def tier(self, dataset: Name) -> Tier:
        declared = self.declared_tier(dataset)
        if declared is not None:
            return declared
        is_read = self.graph.datasets.succ.get(dataset) or self.graph.facts(dataset).exposures
        return self.rules.default_tier if is_read else Tier.T3

    def any_has_tier(self, datasets: list[Name], lowest: Tier) -> bool:
        """Or a higher one. Quick for the thousands of staging tables that one job may have."""
        if len(datasets) < 2 or self.rules.default_tier <= lowest:
            return any(self.tier(dataset) <= lowest for dataset in datasets)
        self._follow_graph()
        for dataset in filterfalse(self._tiers.__contains__, datasets):
            self._find_tiers(dataset)
        return any(tier and tier <= lowest for tier in set(map(self._tiers.get, datasets)))

    def window(self, write: Write) -> Window | None:
        """A job's `window` rule is applied on reading, so declaring it dates old writes too."""
        if write.window is not None:
            return self.whole_partitions(write.window, write.job)
        if dated := window_in(write.dataset.name):
            return dated  # as 0.1.0 stored it, under the day's own name
        if days := days_meant(write.dataset.name):
            return min(days, key=lambda day: abs(day.start - write.at))
        rule = self.job_rule(write.job).window
        if rule is None or write.rebuild:
            return None
        window = window_around(write.nominal or write.started, rule.grain, self.rules.zone)
        if rule.previous:
            return window_around(window.start - SECOND, rule.grain, self.rules.zone)
        return window

    def whole_partitions(self, reported: Window, job: Name | None) -> Window:
        """Some producers report a week or a month as its first day. The job's rule says which."""
        rule = self.job_rule(job).window
        if job is None or rule is None or rule.grain not in ("week", "month"):
            return reported
        if not traits_of(self.state.jobs[job].producer).names_first_day_only:
            return reported
        if rule.grain == "month":
            return Window(reported.start, window_around(reported.end - SECOND, "month").end)
        return Window(reported.start, reported.end + (-reported.width) % (7 * DAY))

    def _monitor_on_path(self, dataset: Name, contract: Contract) -> str | None:
        """To scan a view is to run it, so only one that a consumer reads gets `auto`."""
        tier, facts = self.declared_tier(dataset), self.graph.facts(dataset)
        if tier is None or facts.is_ephemeral or dataset in self.graph.staging_tables:
            return None
        monitor = (contract.monitor_paths or {}).get(tier)
        return "light" if monitor and facts.is_view and not self.readers(dataset) else monitor

    def _by_spellings(
        self, dataset: Name, found: _Found[_T], find: Callable[[list[Name]], _T]
    ) -> _T:
        """What the rules say of a dataset, looked up again when they or its names change."""
        names, known = self.graph.spellings(dataset), found.get(dataset)
        if known is None or known[0] is not names:
            known = found[dataset] = names, find(names)
        return known[1]

    def _follow_graph(self) -> None:
        """A new edge can only raise the tiers above it, so a growing graph is not walked again."""
        graph, tiers = self.graph, self._tiers
        self._tiers_version = graph.version
        edges, graph.new_edges = graph.new_edges, set()
        while graph.untiered:
            if (dataset := graph.untiered.pop()) in tiers:
                del tiers[dataset]
                graph.untiered.update(graph.datasets.pred.get(dataset, ()))
        for parent, child in edges:
            is_known = parent in tiers and graph.datasets.has_edge(parent, child)
            tier = self.declared_tier(child) if is_known else None
            above = [parent]
            while tier and above:
                dataset = above.pop()
                if dataset in tiers and ((known := tiers[dataset]) is None or tier < known):
                    tiers[dataset] = tier
                    above += self.graph.datasets.pred.get(dataset, ())

    def _find_tiers(self, top: Name) -> None:
        """Give a tier to everything below `top` that has none yet, in one pass for each tier."""
        graph = self.graph.datasets
        region = {top}
        sources: list[tuple[Tier, Name]] = []
        queue = deque(region)
        while queue:
            dataset = queue.popleft()
            sources += [(consumer.tier, dataset) for consumer in self.readers(dataset)]
            for child in graph.succ.get(dataset, ()):
                if child in self._tiers:
                    if tier := self._tiers[child]:
                        sources.append((tier, dataset))
                elif child not in region:
                    region.add(child)
                    queue.append(child)
        for tier, dataset in sorted(sources):
            queue.append(dataset)
            while queue:
                reached = queue.pop()
                if reached in region:
                    region.remove(reached)
                    self._tiers[reached] = tier
                    queue.extend(graph.pred.get(reached, ()))
        self._tiers.update(dict.fromkeys(region))


_NO_RULE = JobRule()


def job_names(job: JobFacts) -> list[Name]:
    """Every name that an entry under `backfill/` may call a job by."""
    node = [Name(job.key.namespace, job.node)] if job.node else []
    return [*job.names, *node]
