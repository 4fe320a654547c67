"""The pages of the reports and of datasets, and the review's form."""

from collections.abc import Callable
from datetime import date
from functools import partial
from itertools import groupby
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from lineage_sentinel.model.commands import AnswerReview
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.queries.choices import acceptable_checks
from lineage_sentinel.queries.datasets import MOST_FOUND, dataset_history, find_datasets
from lineage_sentinel.queries.lineage import lineage
from lineage_sentinel.queries.quarantine import held_tables
from lineage_sentinel.reports.coverage import coverage_report
from lineage_sentinel.reports.fever import fever_chart
from lineage_sentinel.reports.handoff import handoff_report
from lineage_sentinel.reports.report import Report
from lineage_sentinel.reports.retro import retro_report
from lineage_sentinel.reports.review import QUESTIONS, review_report
from lineage_sentinel.server.answers import laid_out
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.api import label_of
from lineage_sentinel.web.pages.forms import Form, Submission
from lineage_sentinel.web.pages.lists import ANCHOR
from lineage_sentinel.web.pages.rendering import render
from lineage_sentinel.web.pages.slow import SlowPages
from lineage_sentinel.web.reports import Answers
from lineage_sentinel.web.trust import trust_of

_LONGEST_NOTES = 50_000  # several people's, joined


def report_pages(service: Service) -> APIRouter:
    routes, slow = APIRouter(), SlowPages(service)

    def show(
        request: Request, page: str, make: Callable[..., Report[Any]], *args: object
    ) -> Response:
        return render(request, f"{page}.html", report=service.questions.ask(make, *args))

    @routes.get("/coverage")
    def coverage_page(request: Request, team: str = "") -> Response:
        return show(request, "coverage", laid_out, coverage_report, None, team or None)

    @routes.get("/handoff")
    def handoff_page(request: Request, team: str = "") -> Response:
        return show(request, "handoff", handoff_report, None, team or None)

    @routes.get("/incidents/{label}/retro")
    def retro_page(request: Request, label: str) -> Response:
        return show(request, "retro", retro_report, label)

    @routes.get("/review")
    def review_page(request: Request, since: str = "", team: str = "") -> Response:
        if not since:
            return show(request, "review", review_report, None, None, team or None)
        # A long period adds the page audit, which is slow.
        return slow.render(request, "review", "report", review_report, since, None, team or None)

    @routes.post("/incidents/{incident}/review")
    def answer(request: Request, incident: str, form: Form) -> Response:
        label = label_of(service, incident)
        back = f"review?{urlencode(dict(request.query_params) | {ANCHOR: label})}#{label}"
        response = form.carry_out(_answers(form, label), back)
        slow.forget()
        return response

    return routes


def _answers(form: Submission, label: str) -> AnswerReview:
    """Only what the person changed: since the page was made, someone else may have answered."""
    keys = (*QUESTIONS, "decision", "note")
    given = {key: " ".join(form.text(key, _LONGEST_NOTES).split()) for key in keys}
    shown = {key: " ".join(form.text(f"shown_{key}", _LONGEST_NOTES).split()) for key in keys}
    changed = {key: given[key] for key in keys if given[key] != shown[key]}
    choices = {key: shown[key] for key in keys if shown[key] and key != "note"}
    try:
        answers = Answers.model_validate(changed | {"by": form.by})
        seen = Answers.model_validate(choices | {"by": form.by}).model_dump(exclude={"by"})
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{first['loc'][0]}: {first['msg']}") from None
    seen["note"] = shown["note"]
    return AnswerReview(incident=label, seen=seen, **answers.model_dump())


def dataset_pages(service: Service) -> APIRouter:
    routes = APIRouter()
    trust = partial(trust_of, service)  # a template asks for the rows that it shows

    @routes.get("/fever")
    def fever_page(
        request: Request,
        since: str = "",
        until: str = "",
        team: str = "",
        page: int = 1,
        q: str = "",
    ) -> Response:
        chart = service.questions.ask(fever_chart, since, until or None, team or None, page, q)
        dates = [date.fromisoformat(totals["day"]) for totals in chart["days"]]
        weeks = [list(days) for _, days in groupby(dates, lambda day: day.isocalendar().week)]
        asked = {"since": since, "until": until, "team": team, "q": q}
        asked = {key: value for key, value in asked.items() if value}
        return render(request, "fever.html", chart=chart, dates=dates, weeks=weeks, asked=asked)

    @routes.get("/datasets")
    def find(request: Request, q: str = "", page: int = 1) -> Response:
        with service.view() as view:
            found = find_datasets(view, q, page)
        return render(request, "datasets.html", found=found, size=MOST_FOUND, trust_of=trust)

    @routes.get("/dataset")
    def dataset(request: Request, name: str, namespace: str | None = None) -> Response:
        with service.view() as view:
            found = view.dataset(name, namespace)
            near, history = lineage(view, found, depth=1), dataset_history(view, found)
            held = held_tables(view, Quarantine(view.snapshot).on(found))
            acceptable = acceptable_checks(view, found)
        return render(
            request,
            "dataset.html",
            lineage=near,
            history=history,
            held=held,
            acceptable=acceptable,
            trust_of=trust,
        )

    return routes
