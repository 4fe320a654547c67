import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.demo.history import NIGHTS
from lineage_sentinel.engine.engine import Engine
from lineage_sentinel.model.log import Entry, Tick
from lineage_sentinel.model.time import HOUR
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.records import load_state
from tests.support.waiting import wait_until

# One night of each kind in place of the sixty, which take a minute.
SHORT_DEMO = """
from datetime import timedelta
from lineage_sentinel.cli.main import main
from lineage_sentinel.demo.history import NIGHTS, Flaw, Night

NIGHTS[:-1] = [
    Night(),
    Night(late=timedelta(hours=4)),
    Night(trade=1.6, excused="A sale"),
    Night(Flaw.REPEATS, mended_after=0),
    Night(late=timedelta(hours=3), announced="Maintenance"),
    Night(Flaw.NEW_STATUS),
    Night(),
]
main()
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The one run that these tests share. Ctrl-C ends it, and must leave nothing behind."""
    scratch = tmp_path_factory.mktemp("served")
    with subprocess.Popen(
        [sys.executable, "-c", SHORT_DEMO, "demo", "--serve", "--json"],
        cwd=scratch,
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as demo:
        try:
            printed = ""
            while not printed.endswith("\n}\n"):
                line = demo.stdout.readline()
                assert line, demo.stderr.read()
                printed += line
            yield json.loads(printed)
        finally:
            demo.send_signal(signal.SIGINT)
        _, complaints = demo.communicate(timeout=60)
    assert (demo.returncode, complaints) == (0, "")
    assert list(scratch.iterdir()) == []
    # Python 3.14's resource tracker ends a moment after its parent.
    wait_until(lambda: is_group_gone(demo.pid), "the demo's children to end", seconds=10)


def is_group_gone(leader):
    try:
        os.killpg(leader, 0)
    except ProcessLookupError:
        return True
    return False


def get(url):
    return httpx.get(url, trust_env=False, timeout=30).raise_for_status()


def test_it_prints_the_one_open_incident_which_has_a_plan_and_a_notice(served):
    (address,) = served["incidents"]
    assert "raw_payments" in get(address).text
    api = address.replace("/incidents/", "/api/v1/incidents/")
    incident, plan = get(api).json(), get(f"{api}/plan").json()
    assert (incident["status"], incident["severity"]) == ("open", "P1")
    assert plan["steps"]
    assert [notice["consumer"] for notice in plan["notices"]] == ["merchant-portal"]


def test_its_history_has_each_kind_of_trouble_and_one_false_alarm(served):
    chart = get(f"{served['url']}/api/v1/reports/fever").json()
    assert (len(chart["days"]), len(NIGHTS)) == (8, 60)  # only the nights that were run are drawn
    assert chart["false_alarms"] == 1
    states = {state for table in chart["datasets"] for state in table["states"]}
    assert states >= {"ok", "warning", "breach", "late"}


def test_nothing_is_announced_in_the_twelve_hours_after_it_starts(served):
    with closing(Database(load_project(Path(served["project"])).database)) as database:
        sent = StoredHistory(database).notifications()
        state = load_state(database)
        Engine(state).apply(Entry(state.head.position + 1, state.now + 12 * HOUR, Tick()))
    assert [one.summary for one in sent if one.incident is None and one.kind != "digest"] == []
    assert [one.summary for one in state.effects.notifications if one.kind != "digest"] == []
