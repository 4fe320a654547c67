"""Which sources are watched, and whether two looks at one show a change."""

from math import isclose

import msgspec

from lineage_sentinel.checks.registry import checks_named
from lineage_sentinel.checks.requests import stored_as
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.dated_names import DATE
from lineage_sentinel.model.findings import MONITOR
from lineage_sentinel.model.measurements import NUMBER_SOURCES, Measurement
from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.model.names import Name
from lineage_sentinel.rootcause.thresholds import ESTIMATES_DIFFER, HAS_SHRUNK

# Of a measurement: what says how it was taken, and nothing of the rows.
_NOT_NUMBERS = ("at", "confirmed", "state", "is_estimate", "partitions", "past", "parts")


def is_watched(dataset: Name, catalog: Catalog) -> bool:
    """No job writes it, a warehouse has it, and its contract has a check that this would serve."""
    if not can_be_watched(dataset, catalog):
        return False
    contract = catalog.contract(dataset)
    checks = set(checks_named(contract))
    if has_own_clock(dataset, catalog):
        checks.discard("freshness")
    return bool(checks or contract.monitor)


def can_be_watched(dataset: Name, catalog: Catalog) -> bool:
    """Whatever its contract says."""
    if not catalog.rules.warehouses or catalog.graph.writers(dataset):
        return False
    facts, stored = catalog.graph.facts(dataset), stored_as(dataset, catalog)
    return not (facts.is_view or facts.inputs) and stored is not None and DATE not in stored.name


def is_no_table(dataset: Name, catalog: Catalog) -> bool:
    """Only a monitor or a glob watches it, and the warehouse has never listed it. A producer that
    parses SQL names functions and temporary tables among its inputs."""
    contract, watch = catalog.contract(dataset), catalog.state.sources.get(dataset)
    if contract.table or watch is None or watch.state is None or watch.state.token:
        return False
    is_stated = any(
        check != MONITOR and not contract.monitors(check) for check in checks_named(contract)
    )
    if is_stated and catalog.rules.has_own_entry(catalog.graph.spellings(dataset)):
        return False
    return not any((dataset, source) in catalog.state.baselines for source in NUMBER_SOURCES)


def has_own_clock(dataset: Name, catalog: Catalog) -> bool:
    """Its contract names the column that says when data landed."""
    promise = catalog.contract(dataset).freshness
    return promise is not None and promise.column is not None


def was_loaded(before: TableState, now: TableState) -> bool:
    """A counter that was reset, a table that was only emptied, and upkeep are no loads."""
    if now.rows == 0:
        return False
    if now.counter is None or before.counter is None:
        if now.counter and not before.token:
            return True  # it was missing
        return (
            not now.is_estimate and None not in (now.rows, before.rows) and now.rows != before.rows
        )
    return now.counter > before.counter or (now.counter > 0 and now.storage != before.storage)


def has_shrunk(before: TableState | None, now: TableState | None) -> bool:
    """As it does half way through a load that begins by emptying or dropping it."""
    if before is None or now is None:
        return False
    if now.is_locked or (before.token and not now.token):
        return True
    if before.rows is not None and now.rows is not None:
        return now.rows < (1 - HAS_SHRUNK) * before.rows
    return (now.size or 0) < (1 - HAS_SHRUNK) * (before.size or 0)


def is_same_estimate(before: TableState, now: TableState) -> bool:
    """An estimate moves a little whenever the statistics are gathered again."""
    if before.token != now.token or before.rows is None or now.rows is None:
        return False
    return isclose(before.rows, now.rows, rel_tol=ESTIMATES_DIFFER)


def repeats(new: Measurement, old: Measurement | None) -> bool:
    """Whether it has no number that the old one lacks or contradicts."""
    if old is None or new.error or old.error:
        return False
    if (new.schema, new.problems.keys() - {"past"}) != (old.schema, old.problems.keys() - {"past"}):
        return False
    ours, theirs = msgspec.to_builtins(new), msgspec.to_builtins(old)
    return _is_among({key: ours[key] for key in ours if key not in _NOT_NUMBERS}, theirs)


def _is_among(ours: object, theirs: object) -> bool:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return all(key in theirs and _is_among(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, float) and isinstance(theirs, float):
        return isclose(ours, theirs, abs_tol=1e-12)  # a parallel scan adds up in another order
    return ours == theirs
