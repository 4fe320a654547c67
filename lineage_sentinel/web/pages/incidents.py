"""Now, the list of incidents, an incident, and what on-call does from them."""

import logging

from fastapi import APIRouter, Request, Response

from lineage_sentinel.backfill.scope import bounds_for
from lineage_sentinel.model.commands import (
    Acknowledge,
    EndSilence,
    Expected,
    Merge,
    Resolve,
    Split,
)
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.queries import silences
from lineage_sentinel.queries.choices import incident_choices, splittable
from lineage_sentinel.queries.evidence import NodeJson, incident_evidence
from lineage_sentinel.queries.incident_search import PAGE_SIZE, STATUSES, Search, find_incidents
from lineage_sentinel.queries.incidents import show_incident
from lineage_sentinel.queries.on_call import now_summary
from lineage_sentinel.queries.permissions import may_end
from lineage_sentinel.queries.plans import PlanAtAGlance, plan_at_a_glance, scope_called
from lineage_sentinel.queries.quarantine import by_table
from lineage_sentinel.queries.repairs import repair_of
from lineage_sentinel.server.service import Service
from lineage_sentinel.store.history import HistoryQueries
from lineage_sentinel.store.view import View
from lineage_sentinel.web.api import label_of
from lineage_sentinel.web.backfills import why_not_this_asker
from lineage_sentinel.web.pages.drawing import stops
from lineage_sentinel.web.pages.forms import Form, Submission
from lineage_sentinel.web.pages.rendering import render

logger = logging.getLogger(__name__)
# A larger plan would delay the first screen, and the engine.
_INLINE_TABLES, _INLINE_TABLE_DAYS, _INLINE_WRITES = 25, 300, 1_000
_INLINE_COMPARISONS = 500  # to offer a plan for approval, each step is compared with every job


def incident_pages(service: Service) -> APIRouter:
    routes = APIRouter()

    @routes.get("/")
    def now(request: Request) -> Response:
        with service.view() as view:
            summary = now_summary(view, service.mistakes)
            teams, known = request.state.identity.teams_for("operate"), view.state.silences.values()
            endable = {silence.label for silence in known if may_end(teams, silence, view)}
        held = by_table(summary["quarantines"])
        return render(request, "now.html", summary=summary, held=held, endable=endable)

    @routes.get("/incidents")
    def find(
        request: Request,
        q: str = "",
        status: str = "",
        severity: str = "",
        team: str = "",
        since: str = "",
        reached_customers: bool = False,
        page: int = 1,
    ) -> Response:
        search = Search(q, status, severity, team, since, reached_customers, page)
        found = service.questions.ask(find_incidents, search)
        return render(
            request, "incidents.html", found=found, search=search, size=PAGE_SIZE, statuses=STATUSES
        )

    @routes.get("/incidents/{label}")
    def incident(request: Request, label: str) -> Response:
        with service.view() as view:
            shown, evidence = show_incident(view, label), incident_evidence(view, label)
            backfill = _small_backfill(view, label, evidence["datasets"])
            choices, repair = incident_choices(view, label), repair_of(view, shown["id"])
        return render(
            request,
            "incident.html",
            incident=shown,
            said={section["label"]: section["lines"] for section in shown["sections"]},
            evidence=evidence,
            stops=stops(evidence["datasets"]),
            backfill=backfill,
            choices=choices,
            repair=repair,
            not_this_asker=why_not_this_asker(request),
        )

    @routes.get("/incidents/{label}/tables")
    def tables(request: Request, label: str) -> Response:
        with service.view() as view:
            found, nodes = view.incident(label), incident_evidence(view, label)["datasets"]
            label, split_at = found.label, set(splittable(view, found))
        return render(request, "tables.html", label=label, nodes=nodes, split_at=split_at)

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
        return form.carry_out(Resolve(form.by, label, form.reason), f"incidents/{label}")

    @routes.post("/incidents/{incident}/expected")
    def expected(incident: str, form: Form) -> Response:
        label = label_of(service, incident)
        return form.carry_out(Expected(form.by, label, form.reason), f"incidents/{label}")

    @routes.post("/incidents/{incident}/silence")
    def silence(incident: str, form: Form) -> Response:
        with service.view() as view:
            found, below = view.incident(incident), bool(form.text("downstream"))
            label, (_, end) = found.label, silences.period(view, None, *_length_or_end(form))
            command = silences.silence_of(found, form.by, form.reason, end, all_below=below)
        return form.carry_out(command, f"incidents/{label}")

    @routes.post("/incidents/{incident}/merge")
    def merge(incident: str, form: Form) -> Response:
        if not form.text("into"):
            raise UsageError("choose the incident to merge it into")
        label, into = label_of(service, incident), label_of(service, form.text("into"))
        return form.carry_out(Merge(form.by, label, into, form.reason), f"incidents/{into}")

    @routes.post("/incidents/{incident}/split")
    def split(incident: str, form: Form) -> Response:
        label = label_of(service, incident)
        return form.carry_out(Split(form.by, label, form.dataset()), f"incidents/{label}")

    @routes.post("/silences/{label}/end")
    def end_silence(label: str, form: Form) -> Response:
        return form.carry_out(EndSilence(form.by, label), form.page)

    return routes


def _length_or_end(form: Submission) -> tuple[str | None, str | None]:
    """The length is filled in beforehand, so an end that a person has given wins."""
    if until := form.text("until"):
        return None, until
    if length := form.text("for"):
        return length, None
    raise UsageError("say for how long, such as 90m or 3d, or until when")


def _small_backfill(view: View, label: str, nodes: list[NodeJson]) -> PlanAtAGlance | None:
    """The one plan that the engine waits for, so that on-call's first screen waits for nothing."""
    # Whatever is wrong with the plan, on-call must still be able to acknowledge.
    try:
        is_small = len(nodes) <= _INLINE_TABLES and _is_quick(view, label, nodes)
        return plan_at_a_glance(view, label) if is_small else None
    except UsageError:
        return None  # the plan's own page gives the cause
    except Exception:
        logger.exception("the plan for %s could not be made", label)
        return None


def _is_quick(view: View, label: str, nodes: list[NodeJson]) -> bool:
    if view.project.rules.web_backfill and len(nodes) * len(view.state.jobs) > _INLINE_COMPARISONS:
        return False
    bounds = bounds_for(scope_called(view, label), view.snapshot.write_history)
    since = min([bounds.onset, *(seed.since for seed in bounds.seeds.values())])
    if len(nodes) * ((view.now - since).days + 1) > _INLINE_TABLE_DAYS:
        return False
    names = (name for node in nodes for name in view.graph.spellings(Name(**node["dataset"])))
    history = HistoryQueries(view.database)
    return history.count_writes(Window(since, view.now), names, _INLINE_WRITES) < _INLINE_WRITES
