"""The backfill plan for a fault. The same store gives the same plan."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from operator import attrgetter

from lineage_sentinel.alerting.message import look_beneath
from lineage_sentinel.backfill.bounds import Bounds
from lineage_sentinel.backfill.changes import Change, changes_at, recodings, was_recoded
from lineage_sentinel.backfill.proof import checks_owed, never_passed_again, proviso
from lineage_sentinel.backfill.scope import bounds_for
from lineage_sentinel.backfill.steps import Step, steps_for
from lineage_sentinel.backfill.suspects import suspects_of
from lineage_sentinel.backfill.taint import Taint
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.backfills import Scope
from lineage_sentinel.model.facts import RunOutcome
from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import show_time
from lineage_sentinel.model.writes import WriteMode


@dataclass
class Plan:
    scope: Scope
    incident: Incident | None
    root: Name
    bounds: Bounds
    taint: Taint
    steps: list[Step]
    prerequisites: list[str] = field(default_factory=list)  # what a person must do first
    assumptions: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)  # at the onset
    recoded: set[Name] = field(default_factory=set)  # roots whose job's own code changed then

    suspects: set[Name] = field(default_factory=set)  # above an unconfirmed root, and not cleared
    untested: set[Name] = field(default_factory=set)  # since a test of theirs failed

    @property
    def is_contained(self) -> bool:
        """Nothing downstream has taken in the fault."""
        return self.taint.ranges.keys() <= self.bad_roots and not self.taint.snapshots

    @cached_property
    def bad_roots(self) -> set[Name]:
        """Without the tables that are only in doubt, or only were not built because of these."""
        roots = self.incident.all_roots if self.incident else ()
        return {
            name
            for name, seed in self.bounds.seeds.items()
            if name not in self.suspects
            if name in roots or seed.writes or not all(r.missing for r in seed.ranges)
        }

    @property
    def blamed(self) -> set[Name]:
        """Where to look for the cause. The tables that point to an inferred root only show it."""
        return {self.root} if self.incident and self.incident.root.inferred else self.bad_roots

    def uncorrected_sources(self, catalog: Catalog) -> list[Name]:
        """Roots that are still bad, and that no known job can rewrite."""
        ranges = self.taint.ranges
        bad = (name for name in self.bounds.seeds if name in ranges and ranges[name].standing)
        return [name for name in bad if catalog.graph.producer(name) is None]


def plan_for(scope: Scope, history: WriteHistory, takes_windows: Callable[[Step], bool]) -> Plan:
    catalog = history.catalog
    incident = catalog.state.incidents.get(scope.incident) if scope.incident else None
    bounds = bounds_for(scope, history)
    taint = Taint(bounds.seeds, history).trace()
    steps = steps_for(taint, history, takes_windows)
    root = catalog.graph.canonical(incident.root.dataset) if incident else next(iter(bounds.seeds))
    plan = Plan(scope, incident, root, bounds, taint, steps)
    if incident is not None:
        plan.untested = never_passed_again(incident, history)
        plan.suspects = suspects_of(incident, history)
        in_doubt = plan.suspects & bounds.seeds.keys()
        plan.changes = changes_at(bounds, root, history) + recodings(in_doubt, bounds, history)
        plan.recoded = {name for name in bounds.seeds if was_recoded(bounds, name, history)}
    plan.prerequisites = _prerequisites(plan, catalog)
    plan.assumptions = [*bounds.doubts, *_assumptions(steps, taint)]
    plan.assumptions += checks_owed(incident, taint, catalog)
    return plan


def reason_for(step: Step, plan: Plan, zone: tzinfo) -> str:
    first = min(step.ranges, key=attrgetter("since"))
    when = show_time(first.since, zone)
    if not first.missing and (first.source or step.outputs[0]) in plan.suspects:
        return f"its run of {when} may have taken in the fault that {plan.root} shows"
    if first.source is None:
        if first.write is None and not first.missing:
            return "its data of that time is bad"
        if not first.missing:
            return f"it wrote bad data at {when}"
        failures = (tried.ended for tried in step.job.tries if tried.outcome is RunOutcome.FAILED)
        has_failed = first.since in failures
        return f"its run failed at {when}" if has_failed else f"it was left unbuilt at {when}"
    if first.write is None and first.missing:
        return f"it never ran, because {first.source} was not written"
    if first.write is None:
        return f"no run of it is recorded for that time, when {first.source} was bad"
    if first.source in step.outputs:
        return f"it builds on its own tainted data of {when}"
    state = "missing or stale" if first.missing else "tainted"
    reason = f"its run of {when} read {first.source} while that was {state}"
    if step.mode in (WriteMode.MERGE, WriteMode.CUMULATIVE):
        return f"{reason}, and later runs build on that one"
    return reason


def _prerequisites(plan: Plan, catalog: Catalog) -> list[str]:
    sources = plan.uncorrected_sources(catalog)
    roots = plan.blamed if plan.incident else set()
    views = {name for name in (*sources, *roots) if catalog.graph.facts(name).is_view}
    sources, roots = [name for name in sources if name not in views], roots - views
    found = [f"Have {name} corrected at its source: no known job writes it." for name in sources]
    if plan.bounds.restoration is None:
        found += (look_beneath(view, catalog) for view in views)
    root = plan.incident.root if plan.incident else None
    if root and root.finding.fault is Fault.FAILED and root.unconfirmed and len(roots) > 1:
        # One fault has stopped them all, as a failed hook does.
        is_open = plan.bounds.restoration is None
        return [f"Fix what stopped the build at {plan.root}."] if is_open else []
    is_in_doubt = not plan.suspects.isdisjoint(plan.bounds.seeds)
    for step in plan.steps:
        for dataset in roots.intersection(step.outputs):
            if is_from_outside(dataset, plan, catalog):
                found.append(
                    f"Have the data that {step.job.name} loads into {dataset} corrected by whoever "
                    "supplies it: running the same input again repairs nothing."
                )
            elif plan.bounds.restoration is None:
                broken = f"{step.job.name}, or what it reads" if is_in_doubt else step.job.name
                found.append(f"Fix what broke {broken}: {dataset} has had no good write since.")
    return sorted(set(found))


def is_from_outside(dataset: Name, plan: Plan, catalog: Catalog) -> bool:
    """Whether bad data at a root came from a supplier, rather than from one of our jobs."""
    if plan.incident is None or plan.incident.root.is_lateness or dataset in plan.recoded:
        return False
    if dataset not in plan.blamed:
        return False
    graph = catalog.graph
    built_here = any(graph.producer(parent) for parent in graph.parents(dataset))
    return catalog.contract(dataset).vendor is not None or not built_here


def _assumptions(steps: list[Step], taint: Taint) -> list[str]:
    found = []
    for step in steps:
        if step.assumed:
            how = "one window at a time" if step.mode.has_windows else "its whole table"
            found.append(f"{step.job.name} is assumed to rewrite {how}; declare its `writes`.")
        if step.is_full_refresh and step.mode.has_windows and all(r.window for r in step.ranges):
            found.append(f"{step.job.name} cannot be told a window, so all are redone.")
        elif step.is_full_refresh and step.mode.has_windows:
            found.append(f"The windows that {step.job.name} wrote are unknown, so all are redone.")
    found += (
        f"{name} is left out: it is a snapshot, and a rerun would record its source as it is now. "
        "It keeps the wrong rows, as does whatever reads them."
        for name in taint.snapshots
    )
    if assumed := proviso(taint):
        found.append(assumed)
    found += (f"{name} is left out: it reads none of the bad columns." for name in taint.spared)
    return list(dict.fromkeys(found))
