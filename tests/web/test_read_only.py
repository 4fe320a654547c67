"""No query can change the state that a server works from."""

from copy import deepcopy

import pytest

from lineage_sentinel.checks.learning import learn_pending
from lineage_sentinel.server.service import Service
from tests.support.payments import bad_night
from tests.support.waiting import wait_until
from tests.support.world import name
from tests.web.guarded import serving


@pytest.fixture
def world(tmp_path):
    return bad_night(tmp_path, days=3)


def assert_refuses_changes(view):
    with pytest.raises(RuntimeError, match="tried to change"):
        learn_pending(name("raw_payments"), view.snapshot, blamed=False)
    with pytest.raises(RuntimeError, match="tried to change"):
        view.state.datasets.drop(name("raw_payments"))


def test_a_loaded_view_refuses_changes(world):
    assert_refuses_changes(world.view)


def test_the_view_that_a_standby_keeps_refuses_changes(world):
    standby = Service(world.project, world.database, lambda: world.now)
    with standby.view() as first, standby.view() as second:
        assert not standby.runs_engine
        assert first.snapshot is second.snapshot
        assert_refuses_changes(second)


def test_the_engines_own_view_refuses_changes(world):
    with serving(world) as site:
        wait_until(lambda: site.service.runs_engine, "the engine")
        with site.service.view() as view:
            assert_refuses_changes(view)


def test_showing_a_baseline_teaches_the_engine_nothing(world):
    def learned():
        with site.service.view() as view:
            history = view.snapshot.write_history
            return history.is_learned(history.latest(name("raw_payments"))), deepcopy(
                dict(view.state.baselines)
            )

    with serving(world) as site:
        wait_until(lambda: site.service.runs_engine, "the engine")
        before = learned()
        shown = site.http.get("/api/v1/datasets/baseline?name=raw_payments").json()

        assert shown["baselines"]
        assert before[0] is False
        assert learned() == before
