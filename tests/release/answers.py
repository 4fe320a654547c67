"""Asks every command and route about the eventful platform, in this process."""

import hmac
import io
import json
import re
import shlex
import shutil
import sys
from collections import defaultdict
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from datetime import datetime
from functools import cache
from unittest.mock import patch

import typer

from lineage_sentinel.cli.main import main
from lineage_sentinel.notify.alerts import dedup_key
from tests.operating.site import serving, write
from tests.release import eventful
from tests.release.offered import commands
from tests.support.standins import ROUTING_KEY
from tests.support.standins_api import TOKEN, WebhookStandIn

_QUESTIONS = """
validate
validate --project mistaken
validate --project doubtful
replay events.jsonl
test --all
lineage orders
lineage raw
lineage orders --column email
check raw
check raw --day 2026-04-15
check raw --day 2026-04-16
check mart
gate raw
incidents list
incidents show INC-1
incidents show INC-3
incidents show INC-4
incidents show INC-6
incidents show INC-7
silence list
quarantine list
backfill plan INC-4
backfill plan INC-6
backfill plan INC-7
backfill apply INC-4 --dry-run
backfill notice INC-4 --out drafts
report coverage --team data
report review --since 60d
report retro INC-4
report retro INC-5
report retro INC-7
report what-if --since 60d --against other
report digest
doctor
init --project fresh --beside http://127.0.0.1:9
init --project fresh
import dbt dbt_shop --project fresh
import dagster shop.defs --python ./dagster_python --project fresh
import odcs contracts --project fresh
"""
_ORDERS = """
backfill apply INC-4 --yes
backfill status INC-4
report handoff
report review --answer INC-4 --no-needed-action --decision downgrade
incidents ack INC-6
incidents open orders --reason wrong
backfill plan INC-8
report retro INC-8
incidents merge INC-8 INC-6
incidents show INC-8
incidents split INC-6 orders
incidents resolve INC-7
incidents open leads --reason wrong
report retro INC-10
silence add mart --for 1h --reason moving
silence end SIL-1
quarantine release mart --reason fine
baseline accept raw --reason smaller
baseline show raw
incidents expected INC-4 --reason sale
replay seasoned/events.jsonl --project seasoned --db sqlite:///seasoned/sentinel.db
init --from-history --project seasoned
"""
_GETS = """
/incidents
/incidents/INC-1
/incidents/INC-3
/incidents/INC-4
/incidents/INC-6
/incidents/INC-7
/incidents/INC-4/plan
/incidents/INC-6/plan
/incidents/INC-7/plan
/incidents/INC-4/backfill
/incidents/INC-3/evidence
/incidents/INC-4/evidence
/gate?name=raw
/silences
/quarantines
/datasets
/datasets/baseline?name=raw
/datasets/lineage?name=orders
/datasets/lineage?name=raw
/datasets/history?name=raw
/datasets/history?name=mart
/reports/coverage
/reports/retro/INC-4
/reports/retro/INC-5
/reports/retro/INC-7
/reports/review?since=60d
/reports/handoff
/reports/digest
/reports/fever
/now
"""
_STEPS = (
    ("/incidents/INC-4/review", {"decision": "downgrade"}),
    ("/incidents/INC-6/ack", {}),
    ("/incidents", {"name": "orders", "reason": "wrong"}),
    ("/incidents/INC-8/plan", None),
    ("/reports/retro/INC-8", None),
    ("/incidents/INC-8/merge", {"into": "INC-6"}),
    ("/incidents/INC-6/split", {"name": "orders"}),
    ("/incidents/INC-7/resolve", {}),
    ("/incidents", {"name": "leads", "reason": "wrong"}),
    ("/reports/retro/INC-10", None),
    ("/now", None),
    ("/silences", {"pattern": "mart", "for": "1h", "reason": "moving"}),
    ("/silences/SIL-1/end", {}),
    ("/quarantines/release", {"name": "mart", "reason": "fine"}),
    ("/datasets/baseline/accept", {"name": "raw", "reason": "smaller"}),
    ("/incidents/INC-4/expected", {"reason": "sale"}),
    ("/lineage/batch", [{"eventTime": "soon"}]),
)


def answers(folder):
    """The JSON documents that each command and route gave, and the webhook's bodies."""
    found = defaultdict(list)
    project = folder / "project"
    with WebhookStandIn() as hook:
        eventful.furnish(project, hook.url)
        now, events = eventful.live_through(project)
        eventful.add_inputs(project, events)
        _stand_in_for_dagster(project / "dagster_python")
        _write_contracts(project / "contracts")

        class Stopped(datetime):
            @classmethod
            def now(cls, tz=None):
                return now

        with (
            patch("lineage_sentinel.clock.datetime", Stopped),
            patch("typer.main.get_command", cache(typer.main.get_command)),  # only for speed
        ):
            orders = _ORDERS.strip().splitlines()
            _run(project, [*_QUESTIONS.strip().splitlines(), *orders[:3]], found)
            served = shutil.copytree(project, folder / "served")
            _run(project, orders[3:], found)
            write(served, "alert-tests/mistaken.yml", {"tests": [{"name": "unfinished"}]})
            _request(served, now, hook, found)
            _run(served, ["rejected", "report coverage"], found)
            _start_and_stop(served, found)
            found["a command's failure"].append(_document(project, "incidents show INC-99"))
        found["the webhook's body"] = hook.bodies
    return dict(found)


def _write_contracts(folder):
    """One that imports but for a promise in prose, and one that is refused."""
    column = {"name": "id", "required": True, "quality": [{"type": "text", "description": "Tidy"}]}
    table = {"name": "refunds", "properties": [column]}
    contract = {"apiVersion": "v3.1.0", "kind": "DataContract", "version": "1", "status": "active"}
    folder.mkdir()
    (folder / "good.odcs.yaml").write_text(json.dumps(contract | {"id": "a", "schema": [table]}))
    (folder / "empty.odcs.yaml").write_text(json.dumps(contract | {"id": "b"}))


def _stand_in_for_dagster(python):
    """An interpreter that exports two assets, one with a key that cannot be imported."""
    usual = {"inputs": ["raw"], "owners": [], "is_built": True, "looks_back": 0}
    assets = [{"name": name, "partitions": "daily"} | usual for name in ("sums", "a,b")]
    python.write_text(f'#!/bin/sh\nprintf %s {shlex.quote(json.dumps(assets))} > "$4"\n')
    python.chmod(0o755)


def _run(project, lines, found):
    names = commands()
    for line in lines:
        document = _document(project, line)
        assert "error" not in document, (line, document)
        name = next(one for one in names if f"{line} ".startswith(f"{one} "))
        name = "backfill plan" if "--dry-run" in line else name
        other_shape = [one for one in ("--column", "--answer", "--from-history") if one in line]
        found[" ".join([name, *other_shape])].append(document)


def _document(project, line):
    arguments = ["lineage-sentinel", *shlex.split(line), "--json"]
    with (
        chdir(project),
        patch.object(sys, "argv", arguments),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()),
        suppress(SystemExit),
    ):
        main()
    return json.loads(out.getvalue())


def _start_and_stop(project, found):
    """The two commands that run until they are stopped are stopped at once."""
    with (
        patch("signal.signal"),
        patch("lineage_sentinel.cli.logs.start_logging", str),  # which a child can be sent
        patch("uvicorn.Server.run"),
        patch("lineage_sentinel.workers.worker.Worker.run"),
    ):
        _run(project, ["serve --port 0", "worker --project working"], found)


def _request(project, now, hook, found):
    pager = {"type": "pagerduty", "routing_key": ROUTING_KEY, "url": hook.url}
    write(project, "routing/pager.yml", {"receivers": {"pager": pager | {"webhook_secret": TOKEN}}})
    with serving(project, now=now) as site:

        def call(method, path, **more):
            response = site.http.request(method, path, **more)
            assert response.is_success, (path, response.text)
            found[_route_of(method, path)].append(response.json())

        for path in _GETS.split():
            call("GET", f"/api/v1{path}")
        call("POST", "/api/v1/pagerduty", **_acknowledgement(site))
        for path, body in _STEPS:
            call("GET" if body is None else "POST", f"/api/v1{path}", json=body)
        plan = site.http.get("/api/v1/incidents/INC-6/plan").json()
        approval = {"by": "ops", "fingerprint": plan["fingerprint"]}
        call("POST", "/api/v1/incidents/INC-6/backfill", json=approval)
        write(project, "expectations/mistaken.yml", "datasets: [")
        site.reload()
        (project / "expectations/mistaken.yml").unlink()
        for path in (
            "/api/v1/now",
            "/api/v1/datasets/trust?name=raw",
            "/api/v1/actions",
            "/api/v1/datasets/baseline?name=raw",
            "/healthz",
            "/readyz",
        ):
            call("GET", path)
        found["a route's refusal"].append(site.http.get("/api/v1/incidents/INC-99").json())


def _acknowledgement(site):
    """As PagerDuty would send it."""
    with site.service.view() as view:
        key = dedup_key(view.incident("INC-7").alerts[0].key)
    happened = {"id": "1", "event_type": "incident.acknowledged", "data": {"incident_key": key}}
    body = json.dumps({"event": happened}).encode()
    signature = hmac.digest(TOKEN.encode(), body, "sha256").hex()
    return {"content": body, "headers": {"X-PagerDuty-Signature": f"v1={signature}"}}


def _route_of(method, path):
    path = re.sub(r"INC-\d+", "{incident}", path.partition("?")[0])
    return f"{method} {re.sub(r'SIL-[0-9]+', '{silence}', path)}"
