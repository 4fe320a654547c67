"""What a question is told when it reaches past what the store has kept."""

from dataclasses import replace
from datetime import datetime

from lineage_sentinel.backfill.plan import Plan
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.time import EPOCH, MINUTE, Window, show_time
from lineage_sentinel.quarantine.gate import GateDecision
from lineage_sentinel.store.prune_marks import HISTORY, PruneMarks
from lineage_sentinel.store.view import View


def need_kept(view: View, start: datetime, subject: str = HISTORY) -> None:
    """A report of a pruned period would show a quiet one."""
    horizon = PruneMarks(view.database).of(subject).at
    if horizon > EPOCH and start <= horizon:
        since = (horizon + MINUTE).astimezone(view.project.rules.zone)
        raise UsageError(
            f"the period reaches past what is kept: retention has pruned the {subject}, so start "
            f"at {since.isoformat(timespec='minutes')} or later"
        )


def with_gate_caveat(view: View, answer: GateDecision, window: Window | None) -> GateDecision:
    """Quarantines are never pruned, so the answer itself stands."""
    horizon = PruneMarks(view.database).of(HISTORY).at if window else EPOCH
    if window is None or max(window.start, EPOCH) >= horizon:
        return answer
    before = show_time(horizon, view.project.rules.zone)
    caveat = f"writes from before {before} may have been pruned, but no quarantine has"
    return replace(answer, reason=f"{answer.reason}; {caveat}")


def plan_caveats(view: View, plan: Plan) -> list[str]:
    """Bounds that a person gives can lie further back than anything was kept for."""
    starts = [plan.bounds.onset, *(seed.since for seed in plan.bounds.seeds.values())]
    starts += [plan.scope.window.start] if plan.scope.window else []
    datasets = {*plan.bounds.seeds, *plan.taint.region}
    names = (name for dataset in datasets for name in view.snapshot.graph.spellings(dataset))
    horizon = PruneMarks(view.database).latest(names)
    if horizon is None or horizon < min(starts):
        return []
    return [
        f"Writes up to {show_time(horizon, view.project.rules.zone)} have been pruned, so what ran "
        "before then is assumed or unknown, and the plan may leave out work."
    ]
