"""Puts a request to Airflow 3's API in the terms of Airflow 2's."""

from typing import Any, NamedTuple
from urllib.parse import quote

# Of a request to clear tasks. Airflow rejects fields that it does not know, and Airflow 2 and
# the first releases of 3 lack these.
NEWER_FIELDS = frozenset({"note", "prevent_running_task", "run_on_latest_version"})


class Request(NamedTuple):
    method: str
    path: str
    body: dict[str, Any] | None
    query: dict[str, Any]


def requests_for(
    method: str, path: str, body: dict[str, Any] | None, query: dict[str, Any]
) -> list[Request]:
    """The first gives the answer."""
    query = {
        key.replace("logical_date", "execution_date"): value
        for key, value in query.items()
        if key != "task_id"
    }
    if "order_by" in query:
        query["order_by"] = "execution_date"
    if body is None:
        return [Request(method, path, None, query)]
    given = {key: value for key, value in body.items() if value is not None}
    if path != "/clearTaskInstances":
        return [Request(method, path, given, query)]
    clearing = {key: value for key, value in given.items() if key not in NEWER_FIELDS}
    requests = [Request(method, path, clearing, query)]
    if not given["dry_run"]:
        # A note cannot go with the clearing, so the run gets it.
        run = f"/dagRuns/{quote(given['dag_run_id'], safe='')}"
        requests.append(Request("PATCH", f"{run}/setNote", {"note": given["note"]}, {}))
    return requests
