"""The chaos run's short form. `python -m tests.chaos.run` is the full one."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.chaos.faults import schedule
from tests.chaos.run import Trial
from tests.chaos.services import NotInstalledError
from tests.chaos.verdict import Remains, differences

FAULTS = {
    "sqlite": ["holder_in_a_call", "worker", "holders_intake"],
    "postgres": ["holder_in_a_call", "store_crash", "broker_crash"],
}


@pytest.mark.long
def test_kills_and_crashes_lose_nothing_and_page_nothing_twice(tmp_path):
    with ExitStack() as stack:
        try:
            trial = Trial(stack, tmp_path, rounds=3, chatter=10, workers=1, seed=1)
        except NotInstalledError as error:
            pytest.skip(str(error))
        assert trial.calm_figures["measurements by the last workers"]
        for store, faults in FAULTS.items():
            wrong, figures = trial.run(store, faults)
            assert not wrong, (store, figures)


def test_the_full_schedule_has_the_kills_and_restarts_asked_for():
    faults = Counter(schedule(100, broker_restarts=2, store_restarts=4))
    restarts = {"broker_crash": 1, "broker_restart": 1, "store_crash": 2, "store_restart": 2}

    assert {name: faults.pop(name) for name in restarts} == restarts
    assert faults.total() + faults["both_servers"] == 100


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        ({"logged": Counter()}, "not in the log"),
        ({"incidents": Counter()}, "incidents that are missing"),
        ({"alerts": Counter()}, "did not arrive"),
        ({"alerts": Counter("aa")}, "pages that the calm run lacks"),
        ({"keys": {0: {"one", "another"}}}, "under a new key"),
    ],
)
def test_the_verdict_names_each_broken_promise(harm, words):
    calm = Remains(*[Counter("a")] * 6, keys={0: {"one"}}, repeats=0, oddities=[])

    (found,) = differences(replace(calm, **harm), calm)

    assert words in found
