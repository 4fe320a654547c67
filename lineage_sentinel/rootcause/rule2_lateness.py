"""Rule 2: lateness comes from an input that the job still waits for.

The walk goes up from the late dataset along awaited inputs. The root is where that ends at a job
that has failed, hangs or is overdue, or at a dataset that no job writes.
"""

from collections import deque

from msgspec.structs import replace

from lineage_sentinel.checks import freshness
from lineage_sentinel.checks.wording import describe
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Breach, Cause, Evidence
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.rootcause import rule3_other_fault, rule4_grouping
from lineage_sentinel.rootcause.explanation import Explanation, RootSearch
from lineage_sentinel.rootcause.job_progress import JobPhase

_Waiters = dict[Name, Name | None]  # each dataset that is waited for, and one that waits for it


def explain(breach: Breach, search: RootSearch) -> Explanation:
    waiters, ends = _walk(breach.dataset, search)
    roots = [e for e in ends if _is_blamed(e, breach, search) or _is_stuck(e, breach, search)]
    if not roots:
        # The furthest job that has failed or hangs needs a person, even if it lacks an input too.
        started = (name for name in waiters if _phase(name, search) not in (None, JobPhase.IDLE))
        roots = [name for name in started if _is_stuck(name, breach, search)][-1:]
    causes = [cause for root in roots for cause in _causes_at(root, waiters, breach, search)]
    # With no stuck job: what it was blamed on before, a root just mended, or else the slowest job.
    causes = causes or breach.causes or _fixed_too_late(breach, search)
    if not causes:
        slowest = max(ends, key=search.progress.least_left)
        causes = _causes_at(slowest, waiters, breach, search)
    return Explanation(causes, visited=set(waiters))


def _walk(late: Name, search: RootSearch) -> tuple[_Waiters, list[Name]]:
    """Also returns the ends: the datasets that wait for nothing."""
    waiters: _Waiters = {late: None}
    ends = []
    queue = deque(waiters)
    while queue:
        dataset = queue.popleft()
        awaited = [] if dataset in search.split_by else search.awaited(dataset)
        if not awaited:
            ends.append(dataset)
        for name in awaited:
            if name not in waiters:
                waiters[name] = dataset
                queue.append(name)
    return waiters, ends or [_whose_turn(list(waiters), search)]


def _whose_turn(cycle: list[Name], search: RootSearch) -> Name:
    """Jobs in a cycle all wait for each other: blame one that failed, or that wrote longest ago."""
    graph = search.snapshot.graph
    failed = [name for name in cycle if _phase(name, search) is JobPhase.FAILED]
    return failed[0] if failed else min(cycle, key=lambda n: (graph.facts(n).fresh_at or EPOCH, n))


def _phase(dataset: Name, search: RootSearch) -> JobPhase | None:
    status = search.job_status(dataset)
    return status.phase if status else None


def _is_blamed(dataset: Name, breach: Breach, search: RootSearch) -> bool:
    incidents = filter(None, map(search.snapshot.state.incidents.get, breach.incidents))
    return any(fault.write is None for one in incidents for fault in one.faults_at(dataset))


def _is_stuck(dataset: Name, breach: Breach, search: RootSearch) -> bool:
    """Its job is known to have stalled; or the deadline is missed, and it has had time to run."""
    status, now = search.job_status(dataset), search.snapshot.state.now
    if status is None or status.is_stalled(now):
        return True
    return not breach.predicted and status.moving_until <= now


def _causes_at(root: Name, waiters: _Waiters, breach: Breach, search: RootSearch) -> list[Cause]:
    graph, now, phase = search.snapshot.graph, search.snapshot.state.now, _phase(root, search)
    job = graph.producer(root)
    words = f"its job {job.name} {search.progress.describe(job)}" if job else "no job writes it"
    chain = [Evidence(root, words)]
    while (waiter := waiters[chain[-1].dataset]) is not None:
        chain.append(Evidence(waiter, f"waiting for {chain[-1].dataset}"))
    if root != breach.dataset:
        chain[-1].note += f"; {describe(breach.finding)}"
    if phase and (upstream := rule3_other_fault.stopping_job(root, phase, search)):
        return [replace(cause, chain=cause.chain + chain) for cause in upstream]
    fault = Fault.FAILED if phase is JobPhase.FAILED else Fault.LATE
    finding = Finding(freshness.CHECK, Status.CRITICAL, fault, detail=words)
    reason = "It is waiting for no input, and everything that is late is waiting for it."
    groups = rule4_grouping.groups_of_job(root, graph)
    return [Cause(root, finding, now, now, reason, chain=chain, groups=groups)]


def _fixed_too_late(breach: Breach, search: RootSearch) -> list[Cause]:
    """A late root that is good again still explains the deadlines that pass while jobs catch up."""
    began = breach.window.start if breach.window else breach.since
    above, table = search.snapshot.graph.upstream(breach.dataset), search.snapshot.state.incidents
    incidents = {incident.id: incident for name in above for incident in table.rooted_at(name)}
    return [
        replace(incident.root, incident=incident.id)
        for _, incident in sorted(incidents.items())
        if incident.root.is_lateness
        and (incident.restored_at or EPOCH) >= began
        and incident.merged_into is None
    ]
