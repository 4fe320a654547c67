"""Now, an incident, its plan, and what on-call does from them."""

import glob
import logging

from fastapi import APIRouter, Request, Response

from lineage_sentinel.backfill.scope import bounds_for
from lineage_sentinel.model.commands import Acknowledge, AddSilence, EndSilence, Expected, Resolve
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.queries import silences
from lineage_sentinel.queries.evidence import NodeJson, incident_evidence
from lineage_sentinel.queries.incidents import show_incident
from lineage_sentinel.queries.on_call import now_summary
from lineage_sentinel.queries.plans import PlanAtAGlance, plan_at_a_glance, scope_called
from lineage_sentinel.server.service import Service
from lineage_sentinel.store.history import HistoryQueries
from lineage_sentinel.store.view import View
from lineage_sentinel.web.api import label_of
from lineage_sentinel.web.pages.drawing import stops
from lineage_sentinel.web.pages.forms import Form
from lineage_sentinel.web.pages.rendering import render
from lineage_sentinel.web.pages.slow import SlowPages

logger = logging.getLogger(__name__)
# A larger plan would delay the first screen, and the engine.
_INLINE_TABLES, _INLINE_TABLE_DAYS, _INLINE_WRITES = 25, 300, 1_000


def incident_pages(service: Service) -> APIRouter:
    routes, slow = APIRouter(), SlowPages(service)

    @routes.get("/")
    def now(request: Request) -> Response:
        with service.view() as view:
            summary = now_summary(view)
        return render(request, "now.html", summary=summary)

    @routes.get("/incidents/{label}")
    def incident(request: Request, label: str) -> Response:
        with service.view() as view:
            shown, evidence = show_incident(view, label), incident_evidence(view, label)
            backfill = _small_backfill(view, label, evidence["datasets"])
        return render(
            request,
            "incident.html",
            incident=shown,
            said={section["label"]: section["lines"] for section in shown["sections"]},
            evidence=evidence,
            stops=stops(evidence["datasets"]),
            backfill=backfill,
        )

    @routes.get("/incidents/{label}/tables")
    def tables(request: Request, label: str) -> Response:
        with service.view() as view:
            label, evidence = view.incident(label).label, incident_evidence(view, label)
        return render(request, "tables.html", label=label, nodes=evidence["datasets"])

    @routes.get("/incidents/{label}/plan")
    def plan(request: Request, label: str) -> Response:
        return slow.render(request, "plan", "backfill", plan_at_a_glance, label)

    return routes


def incident_forms(service: Service) -> APIRouter:
    routes = APIRouter()

    @routes.post("/incidents/{incident}/ack")
    def acknowledge(incident: str, form: Form) -> Response:
        label = label_of(service, incident)
        return form.carry_out(Acknowledge(form.by, label), f"incidents/{label}")

    @routes.post("/incidents/{incident}/resolve")
    def resolve(incident: str, form: Form) -> Response:
        label = label_of(service, incident)
        return form.carry_out(Resolve(form.by, label, form.text("reason")), f"incidents/{label}")

    @routes.post("/incidents/{incident}/expected")
    def expected(incident: str, form: Form) -> Response:
        label = label_of(service, incident)
        return form.carry_out(Expected(form.by, label, form.text("reason")), f"incidents/{label}")

    @routes.post("/incidents/{incident}/silence")
    def silence(incident: str, form: Form) -> Response:
        with service.view() as view:
            found = view.incident(incident)
            label, (namespace, name) = found.label, found.root.dataset
            _, end = silences.period(view, None, form.text("for"), None)
        pattern = glob.escape(name) if {"*", "?"} & set(name) else name
        below = bool(form.text("downstream"))
        command = AddSilence(form.by, pattern, form.text("reason"), end, None, namespace, below)
        return form.carry_out(command, f"incidents/{label}")

    @routes.post("/silences/{label}/end")
    def end_silence(label: str, form: Form) -> Response:
        return form.carry_out(EndSilence(form.by, label), "")

    return routes


def _small_backfill(view: View, label: str, nodes: list[NodeJson]) -> PlanAtAGlance | None:
    """The one plan that the engine waits for, so that on-call's first screen waits for nothing."""
    # Whatever is wrong with the plan, on-call must still be able to acknowledge.
    try:
        is_small = len(nodes) <= _INLINE_TABLES and _is_short(view, label, nodes)
        return plan_at_a_glance(view, label) if is_small else None
    except UsageError:
        return None  # the plan's own page gives the cause
    except Exception:
        logger.exception("the plan for %s could not be made", label)
        return None


def _is_short(view: View, label: str, nodes: list[NodeJson]) -> bool:
    bounds = bounds_for(scope_called(view, label), view.snapshot.write_history)
    since = min([bounds.onset, *(seed.since for seed in bounds.seeds.values())])
    if len(nodes) * ((view.now - since).days + 1) > _INLINE_TABLE_DAYS:
        return False
    names = (name for node in nodes for name in view.graph.spellings(Name(**node["dataset"])))
    history = HistoryQueries(view.database)
    return history.count_writes(Window(since, view.now), names, _INLINE_WRITES) < _INLINE_WRITES
