"""Proposes the checks that each dataset above a consumer lacks."""

import glob
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from lineage_sentinel.checks.seasons import holidays_of
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.lineage.updater import freshens
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, Window, show_time
from lineage_sentinel.model.writes import Write
from lineage_sentinel.onboarding.history.levels import (
    FEWEST,
    Keys,
    is_spellable,
    null_rate_for,
    volume_for,
)
from lineage_sentinel.reports.edits import can_be_checked
from lineage_sentinel.reports.landings import freshness_for

CHECKS = ("freshness", "volume", "null_rate")
_DAYS_NEEDED = 14  # each weekday twice


@dataclass
class Proposed:
    dataset: Name
    checks: Keys = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # why, by check
    first_write: datetime | None = None

    @property
    def entry(self) -> Keys:
        namespace, name = self.dataset
        exact = glob.escape(name) if "*" in name or "?" in name else name
        return {"name": exact, "namespace": namespace, **self.checks}


def depended_on(snapshot: Snapshot) -> list[Name]:
    found: set[Name] = set()
    for dataset in snapshot.graph.datasets:
        if dataset not in found and snapshot.catalog.readers(dataset):
            found |= {dataset, *snapshot.graph.upstream(dataset)}
    return sorted(found)


def propose(dataset: Name, snapshot: Snapshot, period: Window) -> Proposed:
    writes = [
        one for one in snapshot.write_history.since(dataset, period.start) if one.job is not None
    ]
    proposed = Proposed(dataset, first_write=writes[0].at if writes else None)
    obstacle = _obstacle(dataset, writes, snapshot, period.end)
    decided = snapshot.catalog.contract(dataset).model_fields_set  # `false` is a decision too
    for check in CHECKS:
        if check in decided:
            answer: Keys | bool | str = "the project already says"
        elif obstacle:
            answer = obstacle
        elif check == "freshness":
            answer = _freshness(dataset, writes, snapshot, period.end)
        else:
            answer = volume_for(writes) if check == "volume" else null_rate_for(writes)
        if isinstance(answer, str):
            proposed.left_out[check] = answer
        else:
            proposed.checks[check] = answer
    return proposed


def _obstacle(dataset: Name, writes: list[Write], snapshot: Snapshot, now: datetime) -> str | None:
    if snapshot.graph.facts(dataset).is_view:
        return "it holds no data of its own"
    if not can_be_checked(dataset, snapshot):
        return "no job reports writing it"
    if not all(map(is_spellable, dataset)):
        return "a project file cannot spell its name"
    days = round((now - writes[0].at) / DAY) + 1 if writes else 0
    if days < _DAYS_NEEDED:
        return f"too little history: {days} of the {_DAYS_NEEDED} days needed"
    if len(writes) < FEWEST:
        return f"too little history: {len(writes)} of the {FEWEST} writes needed"
    return None


def _freshness(dataset: Name, writes: list[Write], snapshot: Snapshot, now: datetime) -> Keys | str:
    catalog, landings, newest = snapshot.catalog, [], None
    for write in writes:
        if freshens(write, catalog.window(write), newest):
            landings.append(write.at)
            newest = write.slot
    if len(landings) < FEWEST:
        return "too few of its writes brought new data"
    longest = max(after - before for before, after in pairwise(landings))
    if now - landings[-1] > max(2 * longest, 7 * DAY):
        return f"nothing has landed since {show_time(landings[-1], catalog.rules.zone)}"
    found = freshness_for(landings, catalog.rules.zone, holidays_of(dataset, catalog))
    return found or "it lands at no regular time"
