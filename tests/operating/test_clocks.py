"""A command from a machine whose clock is a day ahead."""

from contextlib import closing
from datetime import datetime, timedelta

import httpx

from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.commands import AddSilence
from lineage_sentinel.model.log import Downtime
from lineage_sentinel.queries.silences import period
from lineage_sentinel.server.operator import Operator
from lineage_sentinel.store import clock
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.view import View
from tests.support.server import Server


def test_it_moves_neither_the_logs_time_nor_a_silences_end(folder, database_url, monkeypatch):
    monkeypatch.setattr(clock, "utc_now", lambda: utc_now() + timedelta(days=1))
    with Server(folder, db=database_url) as server, closing(Database(database_url)) as store:
        project = Project(folder)
        _, end = period(View.load(project, store), None, "1h", None)
        assert Operator(project, store).carry_out(AddSilence("on-call", "orders", "why", end)).done

        soon = utc_now() + timedelta(seconds=5)
        assert Log(store).head().at < soon
        assert not [one for one in Log(store).read(0, 100) if isinstance(one.payload, Downtime)]
        (silence,) = httpx.get(f"{server.url}/api/v1/silences", trust_env=False).json()["silences"]
        assert datetime.fromisoformat(silence["end"]) < soon + timedelta(hours=1)
        server.wait_until_idle()
        assert "taken over" not in server.output
