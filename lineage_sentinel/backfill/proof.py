"""What still speaks against an all-clear, even where every tainted write has been replaced."""

from lineage_sentinel.backfill.taint import Taint
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.reads import behind
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.incidents import Incident, RemainingTaint
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.quarantine.holds import holds_of
from lineage_sentinel.rootcause.thresholds import LOOK_BACK

_JOBS_NAMED = 5


def unproven(incident: Incident, catalog: Catalog) -> list[RemainingTaint]:
    """Its bad writes that no checked write has replaced, and tables that failed last."""
    state, canonical = catalog.state, catalog.graph.canonical
    found = [
        RemainingTaint(canonical(hold.dataset), next(iter(hold.windows), None), is_unproven=True)
        for hold in holds_of(incident, catalog)
    ]
    for breach in state.breaches.under(incident.id):
        if breach.write is not None:
            found.append(RemainingTaint(breach.dataset, breach.window, is_unproven=True))
    return found


def never_passed_again(incident: Incident, history: WriteHistory) -> set[Name]:
    """If a failed test is deleted, its incident may end, but nothing has shown a repair."""
    untested = set()
    for entry in incident.affected:
        dataset, key = history.catalog.graph.canonical(entry.dataset), entry.finding.key
        if entry.finding.source == TESTS:
            writes = history.since(dataset, entry.since - LOOK_BACK)
            shown = max((w.at for w in writes if w.at <= entry.since), default=entry.since)
            since_then = (write for write in writes if write.at >= shown)
            verdicts = [found for write in since_then if (found := write.finding(key))]
            if verdicts and all(found.is_breach or not found.is_verdict for found in verdicts):
                untested.add(dataset)
    return untested


def proviso(taint: Taint) -> str | None:
    """What "it was replaced" rests on, where nothing says how a job writes."""
    jobs = taint.assumed_rewrites
    if not jobs:
        return None
    named = ", ".join(map(str, jobs[:_JOBS_NAMED]))
    more = f" and {len(jobs) - _JOBS_NAMED} more" if len(jobs) > _JOBS_NAMED else ""
    return (
        f"It is assumed that each run of {named}{more} rewrites its whole table. "
        "If not, bad rows remain: declare `writes`, and plan again."
    )


def checks_owed(incident: Incident | None, taint: Taint, catalog: Catalog) -> list[str]:
    """Says why an incident stays unresolved at tables that have nothing left to run."""
    names = {part.dataset for part in unproven(incident, catalog)} if incident else set()
    return [
        f"{name} has not passed its checks since it failed them. Run them again, or release it."
        for name in sorted(names)
        if not any(
            taint.ranges[above].standing
            for above in behind(name, catalog.graph)
            if above in taint.ranges
        )
    ]
