"""A plan's bounds, where a person has given some or all of them."""

from dataclasses import replace
from datetime import datetime

import msgspec

from lineage_sentinel.backfill.bounds import Bounds, bounds_of, seed_between
from lineage_sentinel.backfill.suspects import with_suspects
from lineage_sentinel.backfill.taint import Seed
from lineage_sentinel.backfill.taint_index import TaintedRange
from lineage_sentinel.lineage.reads import extent_of, own_window
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.backfills import Scope
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import DAY, Window, joined, show_time
from lineage_sentinel.model.writes import Write


def scope_of(
    incident: Incident,
    state: State,
    onset: datetime | None = None,
    restoration: datetime | None = None,
) -> Scope:
    """Bounds that were given to `apply` hold from then on, until others are."""
    begun = state.backfills.get(incident.label)
    scope = begun.scope if begun else Scope(incident.id)
    given = {"onset": onset or scope.onset, "restoration": restoration or scope.restoration}
    return msgspec.structs.replace(scope, **given)


def named_scope(dataset: Name, window: Window, state: State, now: datetime) -> Scope:
    """Asked for again within a day, it is the same backfill, and so is not done twice."""
    scope = Scope(dataset=dataset, window=window, as_of=now)
    begun = state.backfills.get(scope.label)
    return begun.scope if begun and (begun.ended or now) > now - DAY else scope


def bounds_for(scope: Scope, history: WriteHistory) -> Bounds:
    catalog = history.catalog
    incident = catalog.state.incidents.get(scope.incident) if scope.incident else None
    if incident is None:
        assert scope.dataset and scope.window and scope.as_of
        dataset = catalog.graph.canonical(scope.dataset)
        return _of_window(dataset, scope.window, scope.as_of, history)
    return with_suspects(_of_incident(scope, incident, history), incident, history)


def _of_incident(scope: Scope, incident: Incident, history: WriteHistory) -> Bounds:
    catalog, found = history.catalog, bounds_of(incident, history)
    if scope.onset is None and scope.restoration is None:
        return found
    onset, restoration = scope.onset or found.onset, scope.restoration or found.restoration
    if restoration is not None and restoration <= onset:
        ends = (show_time(at, catalog.rules.zone) for at in (restoration, onset))
        raise UsageError("the restoration, {}, must come after the onset, {}".format(*ends))
    seeds = {
        dataset: _overridden(dataset, seed, scope.onset, restoration, history)
        for dataset, seed in found.seeds.items()
    }
    if scope.onset is None:
        return replace(found, restoration=restoration, seeds=seeds)
    return Bounds(onset, restoration, seeds)


def _overridden(
    dataset: Name,
    found: Seed,
    onset: datetime | None,
    restoration: datetime | None,
    history: WriteHistory,
) -> Seed:
    """With no onset, the one that was found holds."""
    missing = [tainted for tainted in found.ranges if tainted.missing]
    if missing and len(missing) == len(found.ranges) and not found.writes:
        return found  # data that never came has no bad write to move
    since = onset or found.since
    kept = missing if onset else found.ranges
    writes = history.since(dataset, since)
    if history.catalog.graph.producer(dataset) is None:
        known = (write for write in writes if write.id in found.writes)
        bad = (TaintedRange(own_window(write, history.catalog), write.at) for write in known)
        seed = Seed(since, ranges=[*kept, *([TaintedRange(None, onset)] if onset else bad)])
        seed.state_until(restoration)
    else:
        first = next((write.at for write in writes if write.id in found.writes), since)
        seed = seed_between(dataset, onset or first, restoration, history)
        seed.ranges = [*kept, *(seed.ranges if onset else ())]
        seed.since = min(since, seed.since)
        seed.writes |= {w.id for w in writes if w.backfill and w.id in found.writes}
    seed.columns = found.columns
    return seed


def _of_window(dataset: Name, window: Window, as_of: datetime, history: WriteHistory) -> Bounds:
    """Every write of that data time. Where writes have no windows, it is taken as clock time."""
    catalog = history.catalog
    if catalog.graph.producer(dataset) is None:
        tainted = TaintedRange(window, window.start, as_of)
        seed = Seed(window.start, ranges=[tainted], is_stated=True)
        doubt = f"No known job writes {dataset}. It is taken to have been corrected already."
        return Bounds(window.start, as_of, {dataset: seed}, [doubt])
    writes = [write for write in history.since(dataset) if write.at <= as_of and write.job]
    writes = [write for write in writes if not (write.backfill and write.at == as_of)]
    dated = {write.id: catalog.window(write) for write in writes}

    def is_within(write: Write) -> bool:
        own = dated[write.id]
        return own.overlaps(window) if own else window.start <= write.at < window.end

    bad = list(filter(is_within, writes))
    seed = Seed(bad[0].at if bad else window.start, {write.id for write in bad})
    like = next(filter(None, reversed(dated.values())), None)
    if not writes or extent_of(writes[-1], catalog).is_full or like is None:
        doubt = f"The writes of {dataset} have no windows, so --from and --to are when it ran."
        return Bounds(seed.since, None, {dataset: seed}, [doubt])
    recorded = joined(filter(None, dated.values()))

    def is_owed(piece: Window) -> bool:
        is_due = piece.end <= max(as_of, recorded[-1].end)
        return is_due and not any(map(piece.overlaps, recorded))

    span = Window(window.start, min(window.end, as_of))
    seed.add_unrecorded(span, like, catalog.rules.zone, is_owed)
    return Bounds(seed.since, None, {dataset: seed})
