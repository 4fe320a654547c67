"""How a reader's process answers a question, in a form that is quick to pass on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec

from lineage_sentinel.model.teams import Teams

# The first question imports them all, so that it is the only one to wait.
from lineage_sentinel.queries import plans, trust  # noqa: F401
from lineage_sentinel.reports import coverage, fever, handoff, retro, review  # noqa: F401
from lineage_sentinel.reports.report import Report
from lineage_sentinel.server.reader_process import Parent
from lineage_sentinel.store.view import View


def answer(
    teams: Teams,
    question: Callable[..., object],
    args: tuple[object, ...],
    named: dict[str, Any],
    parent: Parent,
) -> object:
    with parent.view() as view:
        return question(replace(view, teams=teams), *args, **named)


def get_ready(view: View) -> None:
    """Looks up what nearly every report needs of each dataset, which the catalog then keeps."""
    catalog = view.catalog
    for dataset in view.graph.datasets:
        catalog.contract(dataset)
        catalog.tier(dataset)


def as_json(view: View, question: Callable[..., Any], *args: object) -> bytes:
    """A large plan is tens of megabytes, which the engine's process should only have to copy."""
    answer = question(view, *args)
    return msgspec.json.encode(answer.document if isinstance(answer, Report) else answer)


def laid_out(view: View, question: Callable[..., Report[Any]], *args: object) -> Report[None]:
    """For a page that shows only the blocks."""
    report = question(view, *args)
    return Report(report.title, None, report.blocks)
