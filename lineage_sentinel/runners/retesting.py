"""Runs a producer's failed tests again where no step would: on a source, or on a view."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

from lineage_sentinel.lineage.graph import reachable
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.runners.runner import Runner
from lineage_sentinel.runners.work import runner_of
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.view import View

_LONGEST_CATCH_UP_SECONDS = 60


class Retest(NamedTuple):
    runner: Runner
    tests: list[str]


def retests_on(view: View, datasets: Iterable[Name]) -> list[Retest]:
    """One for each set of runner's settings."""
    found: dict[object, Retest] = {}
    for dataset in sorted(set(datasets)):
        if (tests := list(_failed_tests(view, dataset))) and (runner := _tester(view, dataset)):
            found.setdefault(runner.settings, Retest(runner, [])).tests.extend(tests)
    return [Retest(runner, sorted(set(tests))) for runner, tests in found.values()]


def datasets_of(incident: Incident | None, view: View) -> set[Name]:
    """Its roots, and all that has breached under it."""
    if incident is None:
        return set()
    names = (*incident.all_roots, *(entry.dataset for entry in incident.affected))
    return set(map(view.graph.canonical, names))


def wait_for_the_engine(look: Callable[[], AbstractContextManager[View]]) -> None:
    """Until it has applied what is in the log now, such as the results of tests just run."""
    wanted, deadline = None, time.monotonic() + _LONGEST_CATCH_UP_SECONDS
    while time.monotonic() < deadline:
        with look() as view:
            wanted = wanted or Log(view.database).head().position
            if view.state.head.position >= wanted:
                return
        time.sleep(0.2)


def _failed_tests(view: View, dataset: Name) -> Iterator[str]:
    findings = [breach.finding for breach in view.state.breaches.on(dataset)]
    findings += (found for hold in Quarantine(view.snapshot).on(dataset) for found in hold.findings)
    return (finding.name for finding in findings if finding.source == TESTS and finding.name)


def _tester(view: View, dataset: Name) -> Runner | None:
    """A source has no job, so its tests belong to the nearest one that reads it."""
    jobs = filter(None, map(view.graph.producer, reachable([dataset], view.graph.children)))
    runners = (runner_of(view, job) for job in jobs)
    return next((runner for runner in runners if runner and runner.runs_tests), None)
