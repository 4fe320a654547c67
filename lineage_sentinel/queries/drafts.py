"""The drafts that go with a plan: to customers, and to the supplier of bad data. None is sent."""

from datetime import timedelta
from pathlib import Path
from typing import TypedDict

from jinja2 import (
    ChoiceLoader,
    Environment,
    FileSystemLoader,
    PackageLoader,
    StrictUndefined,
    TemplateError,
)
from jinja2.sandbox import SandboxedEnvironment

from lineage_sentinel.backfill.notices import Exposure, exposures, is_customer_facing, period_of
from lineage_sentinel.backfill.plan import is_from_outside
from lineage_sentinel.backfill.proof import proviso
from lineage_sentinel.checks.wording import explanation, headline, title, without_band
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.time import HOUR, show_duration, show_time
from lineage_sentinel.runners.work import WorkPlan
from lineage_sentinel.store.view import View

DraftJson = TypedDict("DraftJson", {"subject": str, "text": str})


class NoticeJson(DraftJson):
    consumer: str
    kind: str
    to: list[str]


class VendorRequestJson(DraftJson):
    dataset: NameJson
    vendor: str | None


class DraftsJson(TypedDict):
    warnings: list[str]
    notices: list[NoticeJson]
    vendor_requests: list[VendorRequestJson]


class NoticesJson(DraftsJson):
    id: str
    files: list[str]


def drafts_for(view: View, planned: WorkPlan) -> DraftsJson:
    found = exposures(planned.plan, view.catalog)
    warnings = {
        exposure.consumer.name: _commitment_warning(view, exposure, planned) for exposure in found
    }
    is_corrected = any(e.corrected_at for e in filter(is_customer_facing, found))
    assumed = proviso(planned.plan.taint) if is_corrected else None
    templates = _templates(view.project.folder)
    return {
        "warnings": list(filter(None, (*warnings.values(), assumed))),
        "notices": [
            _notice(
                view,
                exposure,
                planned,
                templates,
                keeps_promise=not warnings[exposure.consumer.name],
            )
            for exposure in filter(is_customer_facing, found)
        ],
        "vendor_requests": _vendor_requests(view, planned, templates),
    }


def _notice(
    view: View,
    exposure: Exposure,
    planned: WorkPlan,
    templates: Environment,
    *,
    keeps_promise: bool,
) -> NoticeJson:
    consumer, zone = exposure.consumer, view.project.rules.zone
    kind = "correction" if exposure.corrected_at else "notice"
    promised = exposure.promised_by if keeps_promise else None
    takes = _time_to_correct(view, exposure, planned)
    draft = _draft(
        templates,
        kind,
        product=consumer.product or consumer.name,
        period=exposure.period,
        fault=exposure.fault,
        corrected_by=promised and show_time(promised, zone),
        # Rounded up to whole hours: a customer should not be given a promise to the minute.
        takes=takes and planned.plan.bounds.restoration and show_duration(-(-takes // HOUR) * HOUR),
        corrected_at=exposure.corrected_at and show_time(exposure.corrected_at, zone),
    )
    return {"consumer": consumer.name, "kind": kind, "to": list(consumer.contact), **draft}


def _time_to_correct(view: View, exposure: Exposure, planned: WorkPlan) -> timedelta | None:
    graph = view.graph
    needed = set(exposure.datasets).union(*map(graph.upstream, exposure.datasets))
    repaired = planned.repaired_after
    return max((repaired[name] for name in needed if name in repaired), default=None)


def _commitment_warning(view: View, exposure: Exposure, planned: WorkPlan) -> str | None:
    if exposure.promised_by is None:
        return None
    takes = _time_to_correct(view, exposure, planned) or timedelta(0)
    if (exposure.corrected_at or view.now + takes) <= exposure.promised_by:
        return None
    due = show_time(exposure.promised_by, view.project.rules.zone)
    outlook = f"will be missed, as its backfill takes about {show_duration(takes)}"
    if (exposure.corrected_at or view.now) > exposure.promised_by:
        outlook = "has been missed"
    return f"The commitment to correct {exposure.consumer.name} by {due} {outlook}."


def _vendor_requests(
    view: View, planned: WorkPlan, templates: Environment
) -> list[VendorRequestJson]:
    plan, catalog = planned.plan, view.catalog
    requests: list[VendorRequestJson] = []
    for dataset in plan.bounds.seeds:
        index = plan.taint.ranges.get(dataset)
        tainted_ranges = [] if index is None else index.standing
        if plan.incident and tainted_ranges and is_from_outside(dataset, plan, catalog):
            finding, vendor = plan.incident.root.finding, catalog.contract(dataset).vendor
            draft = _draft(
                templates,
                "vendor",
                vendor=vendor,
                feed=dataset.name.rpartition(".")[2],
                period=period_of(tainted_ranges, catalog.rules.zone, "delivered"),
                fault=headline(finding),
                seen=_seen(finding),
            )
            requests.append({"dataset": dataset.to_json(), "vendor": vendor, **draft})
    return requests


def _seen(finding: Finding) -> str:
    """Ends a sentence. A producer's test may tell no more than that it failed."""
    seen = without_band(explanation(finding)).rstrip(". ")
    if seen in ("failed", finding.status):
        return f'it does not pass our check "{title(finding).removeprefix("test ")}"'
    return seen


def _templates(project: Path) -> Environment:
    """The project's `backfill/KIND.md.j2`, or else ours."""
    own = FileSystemLoader(project / "backfill", encoding="utf-8-sig")
    return SandboxedEnvironment(
        loader=ChoiceLoader([own, PackageLoader("lineage_sentinel.queries")]),
        undefined=StrictUndefined,
        trim_blocks=True,
    )


def _draft(templates: Environment, kind: str, **values: object) -> DraftJson:
    """Its first line is the subject."""
    try:
        text = templates.get_template(f"{kind}.md.j2").render(values).strip()
    except (TemplateError, UnicodeDecodeError) as error:
        line = f":{error.lineno}" if hasattr(error, "lineno") else ""
        raise UsageError(f"backfill/{kind}.md.j2{line} cannot be used: {error}") from None
    return {"subject": " ".join(text.partition("\n")[0].lstrip("#").split()), "text": text}
