"""Pages that can take seconds. The browser is told to come back."""

import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote, urlencode

from fastapi import Request, Response

from lineage_sentinel.config.project import Project
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.server.asker import ASKERS_TEAMS
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.pages.lists import ANCHOR
from lineage_sentinel.web.pages.rendering import render

PATIENCE_SECONDS = 0.2
_KEPT_FOR = MINUTE  # too low works it out again for each of its pages; too high hides progress
_MOST_KEPT = 8


@dataclass
class _Pending:
    answer: Future[object]
    project: Project
    asked: datetime
    ended: datetime | None = None


class SlowPages:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._workers = ThreadPoolExecutor(2, "page")
        self._jobs: dict[object, _Pending] = {}
        self._lock = threading.Lock()

    def render(
        self,
        request: Request,
        page: str,
        name: str,
        question: Callable[..., object],
        *args: object,
        version: Hashable = None,
        values: Mapping[str, object] | None = None,
    ) -> Response:
        """The page gets the answer by that `name`, and the `values`.

        Requests of the same `version` share an answer that was slow to come.
        """
        key = ASKERS_TEAMS.get(), question, args, version
        with self._lock:
            job = self._jobs.get(key)
            is_new = job is None or self._is_stale(job)
            if job is None or is_new:
                job = self._start(key, question, args)
        if not wait([job.answer], PATIENCE_SECONDS).done or job.answer.cancelled():
            waiting = render(request, "waiting.html", 202)
            waiting.headers["Refresh"] = f"1; url={_again(request)}"
            return waiting
        if is_new or job.answer.exception():
            with self._lock:
                self._jobs.pop(key, None)
        as_of = None if is_new else job.asked
        given = {name: job.answer.result(), **(values or {})}
        return render(request, f"{page}.html", 200, as_of=as_of, **given)

    def forget(self) -> None:
        with self._lock:
            self._jobs.clear()

    def _is_stale(self, job: _Pending) -> bool:
        is_old = job.ended is not None and self._service.clock() - job.ended > _KEPT_FOR
        return is_old or job.project is not self._service.project

    def _start(
        self, key: object, question: Callable[..., object], args: tuple[object, ...]
    ) -> _Pending:
        service, project = self._service, self._service.project
        self._jobs = {name: kept for name, kept in self._jobs.items() if not self._is_stale(kept)}
        answer = self._workers.submit(
            copy_context().run, lambda: service.questions.ask(question, *args)
        )
        job = self._jobs[key] = _Pending(answer, project, service.clock())
        job.answer.add_done_callback(lambda _: setattr(job, "ended", service.clock()))
        if len(self._jobs) > _MOST_KEPT:
            self._jobs.pop(next(iter(self._jobs))).answer.cancel()
        return job


def _again(request: Request) -> str:
    """Sent to the address that it is at, with a fragment, a browser would only scroll."""
    query = dict(request.query_params)
    if not (anchor := query.get(ANCHOR)):
        return f"?{urlencode(query)}"
    if query.pop("again", None) is None:
        query["again"] = "1"
    return f"?{urlencode(query)}#{quote(anchor)}"
