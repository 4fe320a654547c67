"""A table whose job never ran has the roots of whatever stopped it."""

from collections.abc import Callable

from msgspec.structs import replace

from lineage_sentinel.checks.registry import RUN
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.incidents import Breach, Cause, Evidence
from lineage_sentinel.model.names import Name
from lineage_sentinel.rootcause.explanation import Explanation, RootSearch, own_cause

FAILED_RUN = Finding(RUN, Status.CRITICAL).key
_Explainer = Callable[[Breach, RootSearch], Explanation]


def never_ran(breach: Breach) -> bool:
    return breach.build is not None or bool(breach.stopped_by)


def explain(breach: Breach, search: RootSearch, explain_other: _Explainer) -> Explanation:
    """`explain_other` is for a failure whose own causes are not yet final."""
    result, breaches = Explanation(), search.snapshot.state.breaches
    found: dict[tuple[Name, int | None], Cause] = {}
    last_link = Evidence(breach.dataset, breach.finding.detail)
    for key in breach.stopped_by if breach.dataset not in search.split_by else ():
        result.visited.add(key[0])
        if (stopper := breaches.get(key)) is None:
            continue
        causes = stopper.causes
        if (stopper.page_delayed_until or not causes) and not stopper.stopped_by:
            theirs = explain_other(stopper, search)
            causes = theirs.causes
            result.outstanding |= theirs.outstanding
            result.visited |= theirs.visited
            result.outstanding |= bool(stopper.page_delayed_until and theirs.unmeasured)
        for cause in causes:
            chain = [*cause.chain, last_link]
            found.setdefault((cause.dataset, cause.write), replace(cause, chain=chain))
    # What stopped it may have been put right since. It is still why the table is not built.
    kept = breach.causes if breach.stopped_by and breach.dataset not in search.split_by else []
    result.causes = list(found.values()) or kept or [_first_left_out(breach)]
    return result


def _first_left_out(breach: Breach) -> Cause:
    reason = (
        "Unconfirmed: its build failed before it, and no job or test upstream reports why. "
        "The build's own log does."
    )
    cause = own_cause(breach, reason)
    cause.unconfirmed = True
    if breach.build is not None:
        cause.groups = (f"build {breach.build.namespace} {breach.build.name}",)
    return cause
