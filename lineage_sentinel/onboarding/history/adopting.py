"""Tries the proposed contracts on the recorded log, and adds them to the project."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, MINUTE, Window
from lineage_sentinel.onboarding.history.contracts import Proposed, depended_on, propose
from lineage_sentinel.onboarding.new_files import write_new
from lineage_sentinel.reports.report import ReportContext, report_context
from lineage_sentinel.reports.rerun import what_if
from lineage_sentinel.reports.what_if import PageJson
from lineage_sentinel.store.retention import LOG, PruneMarks
from lineage_sentinel.store.view import View

_LOOK_BACK = 30 * DAY
_HEADER = """\
# Proposed by `lineage-sentinel init --from-history`, from what landed up to {day}.
# These say what is usual, not what consumers need. The file is yours to edit.
"""


def adopt_history(view: View, progress: Callable[[float], None] = lambda _: None) -> dict[str, Any]:
    datasets = _datasets(view)
    # A server that has been off since then saw nothing, which is not the same as nothing landing.
    view = replace(view, now=view.snapshot.state.now)
    context = report_context(view, _LOOK_BACK)
    proposals = [propose(dataset, view.snapshot, context.period) for dataset in datasets]
    made = [one for one in proposals if one.checks]
    trial = _trial(view, context, made, progress) if made else None
    return {
        "written": [str(_write(view, made))] if made else [],
        "datasets": [
            {**one.dataset.to_json(), "checks": one.checks, "left_out": one.left_out}
            for one in proposals
        ],
        "trial": trial,
    }


def _datasets(view: View) -> list[Name]:
    if not view.project.rules.consumers:
        raise UsageError(
            "contracts are proposed for what consumers depend on: name one under routing/ first"
        )
    if not view.snapshot.state.jobs:
        raise UsageError("the store has no history yet: `serve` or `replay --db` records it")
    if found := depended_on(view.snapshot):
        return found
    raise UsageError("no consumer reads a dataset that an event has named: `doctor` says why")


def _trial(
    view: View, context: ReportContext, made: list[Proposed], progress: Callable[[float], None]
) -> dict[str, Any]:
    """The pages of the whole project, with the proposals in it."""
    earliest = min(one.first_write or view.now for one in made)
    kept_from = PruneMarks(view.database).of(LOG).at + MINUTE
    period = Window(min(max(earliest, kept_from), view.now), view.now)
    document = view.project.rules.document
    entries = [*document.get("datasets", ()), *(one.entry for one in made)]
    rules = Rules.from_document(document | {"datasets": entries})
    report = what_if(view, replace(context, period=period), rules, progress)
    pages = [page for page in report.document["after"] if not _is_before_its_table(page, view)]
    return {"period": period.to_json(), "pages": pages}


def _is_before_its_table(page: PageJson, view: View) -> bool:
    """The trial has every contract from its first day, but a table not yet made was not late."""
    writers = view.snapshot.graph.writers(Name(**page["root"])) if page["root"] else []
    first = min((output.first_write for _, output in writers if output.first_write), default=None)
    return first is not None and datetime.fromisoformat(page["at"]) < first


def _write(view: View, made: list[Proposed]) -> Path:
    listed = {"datasets": [one.entry for one in made]}
    text = _HEADER.format(day=view.now.astimezone(view.project.rules.zone).date())
    text += yaml.safe_dump(listed, sort_keys=False, allow_unicode=True)
    names = (f"from-history{f'-{n}' if n > 1 else ''}.yml" for n in count(1))
    paths = (view.project.folder / "expectations" / name for name in names)
    return next(path for path in paths if write_new(path, text))
