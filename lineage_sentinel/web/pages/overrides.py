"""The forms that release a hold and accept a baseline. Several pages have them."""

from fastapi import APIRouter, Response

from lineage_sentinel.model.commands import AcceptBaseline, Release
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.queries.baselines import checks_to_accept
from lineage_sentinel.web.pages.forms import Form

_LONGEST_LIST = 200_000


def override_forms() -> APIRouter:
    routes = APIRouter()

    @routes.post("/quarantines/release")
    def release(form: Form) -> Response:
        dataset, given = form.dataset(), form.text("writes", _LONGEST_LIST).split()
        if not given or not all(part.isdecimal() and len(part) < 16 for part in given):
            raise UsageError("choose what to release")
        command = Release(form.by, dataset, form.reason, writes=list(map(int, given)))
        return form.carry_out(command, form.page)

    @routes.post("/baselines/accept")
    def accept(form: Form) -> Response:
        dataset, checks = form.dataset(), checks_to_accept(form.text("checks").split())
        return form.carry_out(AcceptBaseline(form.by, dataset, form.reason, checks), form.page)

    return routes
