import pytest

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.model.measurements import MeasureRequest, ProfileTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.workers.scheduler import (
    MOST_OFFERS,
    OFFER_LASTS,
    SILENCE,
    WorkerReport,
    WorkScheduler,
)

BOTH = frozenset({"slow", "quick"})


def requests(*numbers, warehouse="slow", urgent=False):
    dataset = Name(warehouse, "payments")
    return [MeasureRequest(n, n, dataset, profile=ProfileTask(), urgent=urgent) for n in numbers]


class Rig:
    """A scheduler on a virtual clock, with workers that report every second."""

    def __init__(self):
        self.answered = set()
        settings = WarehouseSettings(url="sqlite://", concurrency=1, timeout="1m")
        self.scheduler = WorkScheduler(
            dict.fromkeys(BOTH, settings), lambda ids: set(ids) - self.answered
        )
        self.workers = {}
        self.now = 0

    def after(self, seconds=1, **workers):
        """A worker is given with the requests that it has, or with None once it is dead."""
        self.workers |= workers
        assigned = {}
        for _ in range(int(seconds)):
            self.now += 1
            for name, running in self.workers.items():
                if running is not None:
                    self.scheduler.hear(WorkerReport(name, BOTH, frozenset(running)), self.now)
            for kind, chosen in vars(self.scheduler.plan(self.now)).items():
                for request in chosen:
                    assigned.setdefault(kind, []).append(request.id)
        return assigned


@pytest.fixture
def rig():
    return Rig()


def test_with_no_worker_the_server_measures_and_leaves_the_backlog_to_one_that_comes(rig):
    rig.scheduler.add(requests(1, 2, 3) + requests(4, urgent=True))
    assert rig.after() == {"measure": [4]}
    rig.scheduler.measured_here(4)
    assert rig.after() == {"measure": [1]}
    assert rig.after(a=[]) == {"offer": [2, 3]}


def test_a_long_measurement_is_left_with_its_worker_and_forgotten_once_answered(rig):
    rig.scheduler.add(requests(1))
    assert rig.after(a=[]) == {"offer": [1]}
    assert rig.after(300, a=[1]) == {}
    rig.answered.add(1)
    assert rig.after(60, a=[]) == {}


def test_a_backlog_holds_up_neither_an_urgent_request_nor_another_warehouse(rig):
    rig.scheduler.add(requests(*range(1, 1000)))
    assert rig.after(a=[]) == {"offer": list(range(1, MOST_OFFERS + 1))}
    rig.scheduler.add(requests(1000, warehouse="quick") + requests(1001, urgent=True))
    assert rig.after() == {"offer": [1001, 1000]}
    assert rig.after(a=[1001, 1]) == {"offer": [MOST_OFFERS + 1]}


def test_offers_that_nobody_takes_are_made_again_and_the_server_helps(rig):
    rig.scheduler.add(requests(1, 2, 3))
    assert rig.after(OFFER_LASTS, a=[]) == {"offer": [1, 2, 3]}
    assert rig.after(2) == {"measure": [1], "offer": [2, 3]}


def test_a_dead_workers_request_runs_again_unless_its_answer_was_stored(rig):
    rig.scheduler.add(requests(1, 2))
    rig.after(a=[1, 2], b=[])
    rig.answered.add(2)
    assert rig.after(SILENCE - 1, a=None) == {}
    assert rig.after() == {"offer": [1]}


def test_a_request_that_kills_three_workers_is_given_up_but_its_neighbour_is_not(rig):
    rig.scheduler.add(requests(1) + requests(2, warehouse="quick"))
    rig.after(a=[1, 2], spare=[])
    assert rig.after(SILENCE, a=None) == {"offer": [1, 2]}
    rig.after(b=[1, 2])
    assert rig.after(SILENCE, b=None) == {"offer": [1]}
    rig.after(c=[1])
    assert rig.after(SILENCE, c=None) == {"give_up": [1], "offer": [2]}


def test_outages_of_the_broker_are_not_counted_as_deaths(rig):
    rig.scheduler.add(requests(1, 2))
    assert rig.after() == {"measure": [1]}
    for _ in range(5):
        rig.after(a=[2])
        rig.scheduler.cut_off()
        assert rig.after(30, a=None) == {}
    rig.scheduler.measured_here(1)
    assert rig.after() == {"measure": [2]}


def test_when_the_broker_goes_the_server_takes_its_offers_back_at_once(rig):
    rig.scheduler.add(requests(1))
    rig.after(a=[])
    rig.scheduler.cut_off()
    assert rig.after(a=None) == {"measure": [1]}


def test_a_request_that_workers_keep_handing_back_is_measured_by_the_server(rig):
    rig.scheduler.add(requests(1))
    outcomes = [rig.after(a=[1]) | rig.after(a=[]) for _ in range(3)]
    assert outcomes == [{"offer": [1]}, {"offer": [1]}, {"measure": [1]}]


def test_a_worker_that_reports_but_never_finishes_loses_the_request(rig):
    rig.scheduler.add(requests(1))
    assert rig.after(3600, a=[1]) == {"measure": [1]}


def test_a_new_holder_repeats_nothing_that_is_under_way_or_answered(rig):
    rig.scheduler.inherit(requests(1, 2, 3), rig.now)
    rig.answered.add(2)
    assert rig.after() == {}
    assert rig.after(10, a=[1]) == {"offer": [3]}
