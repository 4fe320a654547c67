"""The part of Airflow 3's API that the runner uses, with the real one's defaults and limits."""

import base64
import json
from datetime import datetime
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.standins import StandIn

PASSWORD = "open sesame"
PAGE = 50


class AirflowStandIn(StandIn):
    """One DAG. It has no scheduler: `finish` ends whatever waits."""

    path = ""

    def __init__(self, dag="shop", tasks=("load", "sum")):
        super().__init__()
        self.dag, self.tasks = {"dag_id": dag, "is_paused": False}, tasks
        self.runs, self.instances = {}, []
        self.token = "first"
        self.unknown_fields = set()

    def __enter__(self):
        super().__enter__()
        handler = self._server.RequestHandlerClass
        self._server.RequestHandlerClass = type(
            "Handler", (handler,), {"do_PATCH": handler.do_POST}
        )
        return self

    def add_run(self, date, state="success", copies=1, **fields):
        logical = date and date.isoformat()
        run = {"dag_run_id": f"scheduled__{logical}", "logical_date": logical, "state": state}
        run |= {"data_interval_start": logical} | fields
        self.runs[run["dag_run_id"]] = run
        self.instances += [
            {"dag_run_id": run["dag_run_id"], "task_id": task, "note": None}
            | {"state": None if state == "queued" else state}
            for task in self.tasks
            for _ in range(copies)
        ]
        return run

    @property
    def waiting(self):
        return [
            (one["task_id"], (self.runs[one["dag_run_id"]]["logical_date"] or "")[:10])
            for one in self.instances
            if one["state"] is None
        ]

    def finish(self, state="success"):
        for instance in self.instances:
            instance["state"] = instance["state"] or state
        for run in self.runs.values():
            run["state"] = "success"  # as when a later task runs whatever happened

    def _serves(self, request):
        return True

    def _judge(self, request, size):
        status, document = self._respond(request)
        return status, json.dumps(document), {}

    def _respond(self, request):
        url, body = urlsplit(request.path), request.body
        if url.path == "/auth/token":
            is_known = body == {"username": "admin", "password": PASSWORD}
            return (201, {"access_token": self.token}) if is_known else (401, {"detail": body})
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return 401, {"detail": "Token Expired"}
        dag, *path = map(unquote, url.path.removeprefix("/api/v2/dags/").split("/"))
        if dag != self.dag["dag_id"]:
            return 404, {"detail": f"Dag with id {dag} was not found"}
        if path == ["clearTaskInstances"]:
            return self._clear(body)
        if len(path) > 1:
            return self._about_run(request, dict(parse_qsl(url.query)), *path[1:])
        if body:
            date = body["logical_date"] and datetime.fromisoformat(body["logical_date"])
            if date and f"scheduled__{date.isoformat()}" in self.runs:
                return 409, {"detail": "Unique constraint violation"}
            return 200, self.add_run(date, "queued", **body)
        if path:
            since = dict(parse_qsl(url.query))["logical_date_gte"]
            runs = [run for run in self.runs.values() if (run["logical_date"] or "") >= since]
            return 200, {"dag_runs": sorted(runs, key=lambda run: run["logical_date"])[:PAGE]}
        return 200, self.dag

    def _about_run(self, request, query, run_id, *instances):
        if run_id not in self.runs:
            return 404, {"detail": "no such run"}
        if not instances:
            self.runs[run_id] |= request.body or {}
            return 200, self.runs[run_id]
        found = self._of(run_id, [query["task_id"]] if "task_id" in query else None)
        page = found[int(query["offset"]) :][:PAGE]
        return 200, {"task_instances": page, "total_entries": len(found)}

    def _clear(self, body):
        if unknown := self.unknown_fields & body.keys():
            return 422, {
                "detail": [{"type": "extra_forbidden", "loc": ["body", k]} for k in unknown]
            }
        found = self._of(body["dag_run_id"], body.get("task_ids"))
        if body.get("only_failed", True):
            found = [instance for instance in found if instance["state"] == "failed"]
        for instance in [] if body.get("dry_run", True) else found:
            instance |= {"state": None, "note": body.get("note", instance["note"])}
            self.runs[body["dag_run_id"]]["state"] = "queued"
        return 200, {"task_instances": found, "total_entries": len(found)}

    def _of(self, run_id, tasks):
        of_run = [instance for instance in self.instances if instance["dag_run_id"] == run_id]
        return [instance for instance in of_run if tasks is None or instance["task_id"] in tasks]


class Airflow2StandIn(AirflowStandIn):
    """Airflow 2.10's API: it refuses fields that it does not know, and filters by no task."""

    def _respond(self, request):
        url, body, headers = urlsplit(request.path), request.body, request.headers
        if url.path == "/api/v1/version":
            return 200, {"version": "2.10.5"}
        if not url.path.startswith("/api/v1/"):
            return 404, "<html>Airflow 404</html>"
        basic = f"Basic {base64.b64encode(f'admin:{PASSWORD}'.encode()).decode()}"
        if headers["Authorization"] != basic and headers["Cookie"] != f"session={self.token}":
            return 401, {"detail": None, "title": "Unauthorized"}
        query = dict(parse_qsl(url.query))
        query.pop("task_id", None)
        _, *path = map(unquote, url.path.removeprefix("/api/v1/dags/").split("/"))
        if path == ["clearTaskInstances"]:
            known = {"dag_run_id", "task_ids", "only_failed", "reset_dag_runs", "dry_run"}
            return (400, {"detail": "Unknown field."}) if body.keys() - known else self._clear(body)
        if len(path) > 1:
            return self._about_run(request, query, *(p for p in path[1:] if p != "setNote"))
        if path:
            since = query.get("execution_date_gte", "")
            runs = [run for run in self.runs.values() if run["logical_date"] >= since]
            return 200, {"dag_runs": sorted(runs, key=lambda run: run["logical_date"])[:PAGE]}
        return 200, self.dag
