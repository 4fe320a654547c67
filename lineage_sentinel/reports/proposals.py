"""Checks that the coverage report proposes, as YAML ready to paste."""

from typing import Any

import yaml

from lineage_sentinel.checks.seasons import holidays_of
from lineage_sentinel.lineage import schedule as rhythm
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import AlertClass
from lineage_sentinel.model.time import DAY
from lineage_sentinel.reports.landings import freshness_for, max_age_for
from lineage_sentinel.reports.unseen import Proposal

_NEED_NO_SETTINGS = {
    AlertClass.VOLUME: "volume",
    AlertClass.OUTCOME: "null_rate",
    AlertClass.CONTRACT: "schema",
}


def can_be_checked(dataset: Name, snapshot: Snapshot) -> bool:
    """A check runs when a write lands, so it needs a job that reports one."""
    is_stored = not snapshot.graph.facts(dataset).is_ephemeral
    return is_stored and snapshot.graph.producer(dataset) is not None


def settings_for(proposal: Proposal, snapshot: Snapshot) -> dict[str, Any]:
    if proposal.kind in _NEED_NO_SETTINGS:
        return {_NEED_NO_SETTINGS[proposal.kind]: True}
    job = snapshot.graph.producer(proposal.dataset)
    landed = [one.ended for one in (job.successes if job else ()) if one.ended]
    holidays = holidays_of(proposal.dataset, snapshot.catalog)
    fitted = freshness_for(landed, snapshot.catalog.rules.zone, holidays)
    period = (rhythm.cadence(job) if job else None) or DAY
    return {"freshness": fitted or {"max_age": max_age_for(period)}}


def as_yaml(proposals: list[Proposal], snapshot: Snapshot) -> str:
    entries: dict[Name, dict[str, Any]] = {}
    for one in proposals:
        entries.setdefault(one.dataset, one.dataset.to_json()).update(settings_for(one, snapshot))
    listed = [{"name": entry.pop("name"), **entry} for entry in entries.values()]
    return yaml.safe_dump({"datasets": listed}, sort_keys=False, allow_unicode=True)
