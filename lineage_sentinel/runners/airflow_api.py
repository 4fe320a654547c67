"""Airflow's REST API, for one DAG. As a program, it makes the requests of one attempt."""

import json
import subprocess
import sys
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from lineage_sentinel.events.secrets import MASK, scrub
from lineage_sentinel.model.errors import NotFoundError, UnavailableError, UsageError
from lineage_sentinel.runners import airflow_2

Document = dict[str, Any]
_TOKEN_WAIT = 60  # seconds


class Access(NamedTuple):
    url: str
    dag: str
    username: str
    password: str
    token: str
    token_command: list[str]
    token_cookie: str
    folder: str  # that the command runs in


class AirflowApi:
    def __init__(self, access: Access) -> None:
        self.access = access
        self.is_airflow_2 = False  # until it turns out to have no newer API
        self._token = access.token
        self._trust = httpx.create_ssl_context()

    def call(self, method: str, path: str, body: Document | None = None, **query: Any) -> Document:
        """`path` is below the DAG's own. The body and the query are as Airflow 3 takes them."""
        if self.is_airflow_2:
            return self._call_airflow_2(method, path, body, query)
        full_path = f"/api/v2{self._dag_path}{path}"
        response = self._send_signed_in(method, full_path, body, query)
        if self.is_airflow_2 or (response.status_code in (404, 405) and self._is_older()):
            return self._call_airflow_2(method, path, body, query)
        if body and (unknown := _unknown_fields(response) & airflow_2.NEWER_FIELDS):
            older = {key: value for key, value in body.items() if key not in unknown}
            response = self._send(method, full_path, older, query)
        return self._document(response)

    def run_for(self, nominal: datetime) -> Document | None:
        """Events give a run's interval, which for a manual run may precede its logical date."""
        runs: list[Document] = self.call(
            "GET", "/dagRuns", logical_date_gte=nominal.isoformat(), order_by="logical_date"
        )["dag_runs"]
        for run in runs:
            if datetime.fromisoformat(run["data_interval_start"] or run["logical_date"]) == nominal:
                return run
        if runs and datetime.fromisoformat(runs[0]["logical_date"]) == nominal:
            start = runs[0]["data_interval_start"]
            raise UsageError(
                f"the Airflow run {runs[0]['dag_run_id']} holds that logical date, "
                f"but reads the data from {start}: run it by hand"
            )
        return None

    def instances(self, run: Document, task: str | None) -> list[Document]:
        """Of one task, with each of its mapped copies, or of the whole DAG."""
        found: list[Document] = []
        only: Document = {"task_id": task} if task else {}
        while True:
            page = self.call("GET", f"{run_path(run)}/taskInstances", offset=len(found), **only)
            found += page["task_instances"]
            if not page["task_instances"] or len(found) >= page["total_entries"]:
                ours = (instance for instance in found if task in (None, instance["task_id"]))
                return [instance for instance in ours if instance["state"] != "removed"]

    @property
    def _dag_path(self) -> str:
        return f"/dags/{quote(self.access.dag, safe='')}"

    def _is_older(self) -> bool:
        response = self._send("GET", "/api/v1/version", None, {})
        self.is_airflow_2 = response.is_success and '"version"' in response.text
        return self.is_airflow_2

    def _call_airflow_2(
        self, method: str, path: str, body: Document | None, query: Document
    ) -> Document:
        root = f"/api/v1{self._dag_path}"
        first, *following = airflow_2.requests_for(method, path, body, query)
        answer = self._document(self._send_signed_in(first.method, root + first.path, *first[2:]))
        for then in following:
            self._send_signed_in(then.method, root + then.path, *then[2:])
        return answer

    def _send_signed_in(
        self, method: str, path: str, body: Document | None, query: Document
    ) -> httpx.Response:
        access = self.access
        can_renew = access.token_command or (access.password and not self.is_airflow_2)
        if self._token or not can_renew:
            response = self._send(method, path, body, query)
            # A token expires, and a backfill can outlast it. A proxy may then send us to sign in.
            if not (can_renew and (response.status_code in (401, 403) or response.is_redirect)):
                return response
        self._token = ""
        self._token = self._token_from_command() if access.token_command else self._log_in()
        return self._send(method, path, body, query)

    def _token_from_command(self) -> str:
        """What it prints is the secret, so only its errors are ever shown."""
        try:
            done = subprocess.run(
                self.access.token_command,
                cwd=self.access.folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TOKEN_WAIT,
                check=False,
            )
        except OSError as error:
            raise UsageError(f"`token_command` cannot be run: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise UnavailableError(f"`token_command` took over {_TOKEN_WAIT} s") from None
        if done.returncode:
            said = scrub(done.stderr.strip())[-300:]
            raise UnavailableError(f"`token_command` failed (exit {done.returncode}): {said}")
        if len(words := done.stdout.split()) != 1:
            raise UsageError("`token_command` must print the token, and nothing else")
        return words[0]

    def _log_in(self) -> str:
        """Airflow 2 gives no token: it takes the password with each request."""
        login = {"username": self.access.username, "password": self.access.password}
        response = self._send("POST", "/auth/token", login, {})
        if response.status_code in (404, 405):
            if self._is_older():
                return ""
            raise UsageError("there is no Airflow at that `url`: it has no /auth/token or /api/v1")
        return str(self._document(response).get("access_token", ""))

    def _credentials(self) -> dict[str, str]:
        if self._token and self.access.token_cookie:
            return {"Cookie": f"{self.access.token_cookie}={self._token}"}
        return {"Authorization": f"Bearer {self._token}"} if self._token else {}

    def _send(
        self, method: str, path: str, body: Document | None, query: Document
    ) -> httpx.Response:
        login = self.access.username, self.access.password
        try:
            return httpx.request(
                method,
                self.access.url.rstrip("/") + path,
                json=body,
                params=query,
                headers=self._credentials(),
                auth=login if self.is_airflow_2 and self.access.password else None,
                timeout=httpx.Timeout(60, connect=5),
                verify=self._trust,
            )
        except (httpx.InvalidURL, httpx.UnsupportedProtocol):
            raise UsageError("Airflow's `url` is not an http or https address") from None
        except (httpx.LocalProtocolError, UnicodeError):
            raise UsageError("Airflow's `token` has characters that no token has") from None
        except httpx.HTTPError as error:
            cause = self._masked(f"{type(error).__name__}: {error}")
            raise UnavailableError(f"Airflow cannot be reached ({cause})") from None

    def _document(self, response: httpx.Response) -> Document:
        status = response.status_code
        try:
            document = response.json()
        except ValueError:
            document = None
        if response.is_success and isinstance(document, dict):
            return document
        said = document.get("detail") if isinstance(document, dict) else None
        answer = self._masked(f"HTTP {status}: {said or response.reason_phrase}")[:300]
        if status in (408, 429) or status >= 500:
            raise UnavailableError(f"Airflow is not answering properly ({answer})")
        if status in (401, 403):
            is_basic = self.is_airflow_2 and self.access.password
            hint = ". Airflow 2 needs basic_auth among its `auth_backends`" if is_basic else ""
            raise UsageError(f"Airflow refused the credentials ({answer}){hint}")
        if status < 400:
            raise UsageError(f"what answers at Airflow's `url` is not its API ({answer})")
        raise (NotFoundError if status == 404 else UsageError)(f"Airflow refused ({answer})")

    def _masked(self, text: str) -> str:
        for secret in filter(None, (self.access.password, self._token)):
            text = text.replace(secret, MASK)
        return scrub(text)


def run_path(run: Document) -> str:
    return f"/dagRuns/{quote(run['dag_run_id'], safe='')}"


def _unknown_fields(response: httpx.Response) -> set[str]:
    try:
        faults = response.json()["detail"] if response.status_code == 422 else []
        return {fault["loc"][-1] for fault in faults if fault["type"] == "extra_forbidden"}
    except (ValueError, LookupError, TypeError):
        return set()


def main() -> None:
    access, posts = json.load(sys.stdin)
    api = AirflowApi(Access(*access))
    try:
        for path, body in posts:
            api.call("POST", path, body)
    except (UsageError, UnavailableError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
