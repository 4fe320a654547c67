import pytest

from lineage_sentinel.model.time import SECOND
from lineage_sentinel.notify import dispatcher
from lineage_sentinel.server import engine_loop, reloading
from tests.operating.site import contracts, routing, serving, write
from tests.support.standins import PagerDutyStandIn, StandIn


class Switch(StandIn):
    """A dead man's switch."""

    path = "/ping/the-secret-of-this-check"

    def _judge(self, request, size):
        return 200, "OK", {}


@pytest.fixture(autouse=True)
def brisk(monkeypatch, caplog):
    """Threads look often, so that they notice a virtual clock. Tests look at the files."""
    monkeypatch.setattr(engine_loop, "POLL", SECOND / 50)
    monkeypatch.setattr(dispatcher, "POLL", 0.05)
    monkeypatch.setattr(reloading, "LOOK_EVERY", 3600)
    caplog.set_level("INFO", "lineage_sentinel")


@pytest.fixture
def pagerduty():
    with PagerDutyStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def switch():
    with Switch() as stand_in:
        yield stand_in


@pytest.fixture
def folder(tmp_path, pagerduty):
    write(tmp_path / "project", "expectations/all.yml", contracts())
    write(tmp_path / "project", "routing/routing.yml", routing(pagerduty))
    return tmp_path / "project"


@pytest.fixture
def site(folder):
    with serving(folder) as running:
        yield running
