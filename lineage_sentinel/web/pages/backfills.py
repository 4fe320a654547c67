"""A plan's page, the form that approves it, and the page that follows its progress."""

from fastapi import APIRouter, Request, Response

from lineage_sentinel.model.backfills import Approval
from lineage_sentinel.queries.plans import plan_at_a_glance, scope_called
from lineage_sentinel.queries.repairs import repair_of, runs_started
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.backfills import approval_of, why_not_this_asker
from lineage_sentinel.web.pages.forms import Form
from lineage_sentinel.web.pages.rendering import render
from lineage_sentinel.web.pages.slow import SlowPages

_REFRESH_SECONDS = 3


def backfill_pages(service: Service) -> APIRouter:
    routes, slow = APIRouter(), SlowPages(service)

    @routes.get("/incidents/{label}/plan")
    def plan(request: Request, label: str) -> Response:
        with service.view() as view:
            repair = repair_of(view, scope_called(view, label).label)
        more = {"not_this_asker": why_not_this_asker(request)}
        stage = repair and (repair["state"], repair["ended_at"])
        return slow.render(
            request, "plan", "backfill", plan_at_a_glance, label, version=stage, values=more
        )

    @routes.get("/incidents/{label}/progress")
    def progress(request: Request, label: str) -> Response:
        """The one page that reloads itself, so it has nothing to type in."""
        with service.view() as view:
            scope = scope_called(view, label)
            if scope.incident and (own := view.state.backfills.get(label)):
                scope = own.scope  # it may have been started before its incident was merged
            runs, repair = runs_started(view, scope.label), repair_of(view, scope.label)
            standing = view.incident(scope.label).standing if scope.incident else None
        page = render(request, "progress.html", repair=repair, runs=runs, standing=standing)
        if repair and repair["state"] in ("starting", "running"):
            page.headers["Refresh"] = str(_REFRESH_SECONDS)
        return page

    @routes.post("/incidents/{incident}/backfill")
    def approve(request: Request, incident: str, form: Form) -> Response:
        slow.forget()  # if the plan has changed, its page must show the new one
        approval = Approval(
            form.text("fingerprint"),
            full_refreshes=bool(form.text("approve")),
            source_corrected=bool(form.text("source_corrected")),
            retry=form.named("step ", "retry"),
            assume_done=form.named("step ", "assume done"),
        )
        with service.view() as view:
            label = scope_called(view, incident).label
        response = form.carry_out_checked(
            lambda: approval_of(request, incident, form.by, approval), f"incidents/{label}/progress"
        )
        service.approved_backfills.wake()
        return response

    return routes
