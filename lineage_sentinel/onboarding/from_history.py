"""`init --from-history`: proposes contracts that fit what the store has seen, and tries them."""

import glob
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count, pairwise
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from lineage_sentinel.checks.baselines import holidays_of
from lineage_sentinel.config.checks import NullRate, Volume
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.lineage.updater import freshens
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.measurements import NUMBER_SOURCES
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, MINUTE, Window, show_time
from lineage_sentinel.model.writes import Write, WriteMode
from lineage_sentinel.onboarding.starter.files import write_new
from lineage_sentinel.reports.edits import can_be_checked
from lineage_sentinel.reports.landings import freshness_for, ordinary_most
from lineage_sentinel.reports.report import ReportContext, report_context
from lineage_sentinel.reports.rerun import what_if
from lineage_sentinel.reports.what_if import PageJson
from lineage_sentinel.store.retention import LOG, PruneMarks
from lineage_sentinel.store.view import View

Keys = dict[str, Any]
FEWEST = 3
_HEADROOM = 1.25  # a warning that repeats is a breach, so ordinary writes must stay clear of it
_WIDEST_WARNING = 0.45  # twice that is the last threshold that an empty write would cross
CHECKS = ("freshness", "volume", "null_rate")
_DAYS_NEEDED = 14  # each weekday twice
_LOOK_BACK = 30 * DAY
_HEADER = """\
# Proposed by `lineage-sentinel init --from-history`, from what landed up to {day}.
# These say what is usual, not what consumers need. The file is yours to edit.
"""


def volume_for(writes: list[Write]) -> Keys | bool | str:
    """The settings, or why there are none."""
    findings = _findings(writes, "volume")
    offs = [abs(finding.off) for finding in findings if finding.off is not None]
    if len(offs) < FEWEST:
        return "too few row counts were recorded"
    usual = Volume()
    warn = math.ceil(20 * _HEADROOM * ordinary_most(offs, 0.05)) / 20
    if warn > _WIDEST_WARNING:
        return "its row counts vary too much"
    settings: Keys = {}
    if expected := _one_level(writes, usual.warn):
        settings["expected"] = expected
    if warn > usual.warn:
        settings |= {"warn": _percent(warn), "critical": _percent(max(2 * warn, usual.critical))}
    return settings or True


def null_rate_for(writes: list[Write]) -> Keys | str:
    """The settings, or why there are none."""
    rates: dict[str, list[float]] = {}
    for write in writes:
        for column, rate in _null_rates(write).items():
            if is_spellable(column):
                rates.setdefault(column, []).append(rate)
    latest = {column for write in writes[-FEWEST:] for column in _null_rates(write)}
    known = {name: seen for name, seen in rates.items() if len(seen) >= FEWEST and name in latest}
    if not known:
        return "too few null counts were recorded"
    steady = {name: _percent(median(seen)) for name, seen in known.items() if _is_steady(seen)}
    return {"columns": steady} if steady else "its null rates vary too much"


def is_spellable(name: str) -> bool:
    """Project files fill in variables, and trim what they are given."""
    return "${" not in name and name == name.strip()


def _findings(writes: list[Write], check: str) -> list[Finding]:
    return [finding for write in writes for finding in write.findings if finding.check == check]


def _null_rates(write: Write) -> dict[str, float]:
    """From the most trusted source of each. A wide table's findings do not keep their values."""
    rates = {}
    for taken in filter(None, map(write.measurements.get, reversed(NUMBER_SOURCES))):
        for column, stats in taken.columns.items():
            if taken.rows and stats.nulls is not None:
                rates[column] = min(stats.nulls / taken.rows, 1)
    return rates


def _one_level(writes: list[Write], tolerance: float) -> int | None:
    """`expected` seeds every weekday, hour and source, so it must fit them all."""
    counts = [m.rows for write in writes for m in write.measurements.values() if m.rows is not None]
    if not counts or writes[-1].mode is WriteMode.MERGE:  # a warehouse would count the whole table
        return None
    level = median(counts)
    fitting = sum(abs(rows - level) <= level * tolerance / _HEADROOM for rows in counts)
    return round(float(f"{level:.3g}")) if fitting >= 0.9 * len(counts) else None


def _is_steady(rates: list[float]) -> bool:
    limits, usual = NullRate(), median(rates)
    multiplied = max(limits.critical_times * usual, limits.critical_above)
    room = min(limits.warn, multiplied - usual)
    return _HEADROOM * (ordinary_most(rates, 0.01) - usual) < room


def _percent(share: float) -> str:
    return f"{round(100 * share, 1):g}%"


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
    recent = snapshot.write_history.since(dataset, period.start)
    writes = [write for write in recent if write.job is not None]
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


def adopt_history(view: View, progress: Callable[[float], None] = lambda _: None) -> dict[str, Any]:
    datasets = _datasets(view)
    # A server that has been off since then saw nothing, which is not the same as nothing landing.
    view = replace(view, now=view.state.now)
    context = report_context(view, _LOOK_BACK)
    proposals = [propose(dataset, view.snapshot, context.period) for dataset in datasets]
    made = [proposal for proposal in proposals if proposal.checks]
    trial = _trial(view, context, made, progress) if made else None
    written = [str(_write(view, made))] if made else []
    listed = [
        {**proposal.dataset.to_json(), "checks": proposal.checks, "left_out": proposal.left_out}
        for proposal in proposals
    ]
    return {"written": written, "datasets": listed, "trial": trial}


def _datasets(view: View) -> list[Name]:
    if not view.project.rules.consumers:
        raise UsageError(
            "contracts are proposed for what consumers depend on: name one under routing/ first"
        )
    if not view.state.jobs:
        raise UsageError("the store has no history yet: `serve` or `replay --db` records it")
    if found := depended_on(view.snapshot):
        return found
    raise UsageError("no consumer reads a dataset that an event has named: `doctor` says why")


def _trial(
    view: View, context: ReportContext, made: list[Proposed], progress: Callable[[float], None]
) -> dict[str, Any]:
    """The pages of the whole project, with the proposals in it."""
    earliest = min(proposal.first_write or view.now for proposal in made)
    kept_from = PruneMarks(view.database).of(LOG).at + MINUTE
    period = Window(min(max(earliest, kept_from), view.now), view.now)
    document = view.project.rules.document
    entries = [*document.get("datasets", ()), *(proposal.entry for proposal in made)]
    rules = Rules.from_document(document | {"datasets": entries})
    report = what_if(replace(context, period=period), rules, progress)
    pages = [page for page in report.document["after"] if not _is_before_its_table(page, view)]
    return {"period": period.to_json(), "pages": pages}


def _is_before_its_table(page: PageJson, view: View) -> bool:
    """The trial has every contract from its first day, but a table not yet made was not late."""
    writers = view.graph.writers(Name(**page["root"])) if page["root"] else []
    first = min((output.first_write for _, output in writers if output.first_write), default=None)
    return first is not None and datetime.fromisoformat(page["at"]) < first


def _write(view: View, made: list[Proposed]) -> Path:
    listed = {"datasets": [proposal.entry for proposal in made]}
    text = _HEADER.format(day=view.now.astimezone(view.project.rules.zone).date())
    text += yaml.safe_dump(listed, sort_keys=False, allow_unicode=True)
    names = ("from-history.yml" if n == 1 else f"from-history-{n}.yml" for n in count(1))
    paths = (view.project.folder / "expectations" / name for name in names)
    return next(path for path in paths if write_new(path, text))
