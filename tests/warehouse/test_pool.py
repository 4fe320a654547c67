import os
import queue
import re
import signal
import subprocess
import sys
import threading
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.project import Project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import MeasureRequest, ProfileTask, RuleTask, TrustedTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.segments import SegmentTask, Symptom, SymptomKind
from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.workers.budget import Budget
from lineage_sentinel.workers.child import preloads_gx
from lineage_sentinel.workers.pool import Pool
from tests.support.waiting import TIMEOUT, wait_until
from tests.support.warehouses import ANY_ROWS, ENDLESS, MARCH_2, NAMESPACE, expect

NOON = "2026-03-02T12:00Z"


class Answers(queue.Queue):
    def __call__(self, request, measurements):
        self.put((request, *measurements))

    def next(self):
        return self.get(timeout=TIMEOUT)


def one_at_a_time(shop, **settings):
    shop.configure(shop.url, concurrency=1, **settings)
    return Pool(shop.project)


def child_of(pool, other_than=None):
    def started():
        children = list(pool._lanes[NAMESPACE]._children.values())
        return next((child.pid for child in children if child.pid != other_than), None)

    return wait_until(started, "a child to start", every=0.005)


def test_urgent_requests_go_first_and_a_failing_callback_stops_nothing(sqlite):
    answers, entered, release = Answers(), threading.Event(), threading.Event()

    def block_then_fail(*_):
        entered.set()
        release.wait(TIMEOUT)
        raise RuntimeError

    with closing(one_at_a_time(sqlite)) as pool:
        pool.submit(sqlite.request(ANY_ROWS), block_then_fail)
        assert entered.wait(TIMEOUT)
        os.kill(child := child_of(pool), signal.SIGINT)
        requests = [sqlite.request(ANY_ROWS, urgent=urgent) for urgent in (False, False, True)]
        for request in requests:
            pool.submit(request, answers)
        release.set()
        answered = [answers.next() for _ in requests]
        assert child_of(pool) == child
    assert [request for request, _ in answered] == [requests[2], requests[0], requests[1]]
    assert [measurement.rows for _, measurement in answered] == [6, 6, 6]
    assert answers.empty()


@pytest.mark.usefixtures("unforked")
def test_a_child_that_dies_or_hangs_is_replaced(sqlite, monkeypatch):
    monkeypatch.setattr("lineage_sentinel.workers.pool.MARGIN", timedelta())
    answers = Answers()
    with closing(one_at_a_time(sqlite, timeout="1s")) as pool:  # less than GX takes to import
        pool.warm()
        pool.submit(sqlite.request(ANY_ROWS), answers)
        os.kill(child_of(pool), signal.SIGKILL)
        assert answers.next()[1].rows == 6

        os.kill(hung := child_of(pool), signal.SIGSTOP)
        pool.submit(sqlite.request(ANY_ROWS), answers)
        assert answers.next()[1].error.startswith("timed out after 1 s")
        assert child_of(pool, other_than=hung)


@pytest.mark.usefixtures("unforked")
def test_a_request_is_tried_only_twice(sqlite, monkeypatch):
    starts = sqlite.folder / "starts"
    dying = sqlite.folder / "python"
    dying.write_text(f"#!/bin/sh\nsleep 0.3\necho >> '{starts}'\n")
    dying.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(dying))
    answers = Answers()
    with closing(one_at_a_time(sqlite)) as pool:
        pool.submit(sqlite.request(ANY_ROWS), lambda _, got: answers.put((starts.read_text(), got)))
        tries, [measurement] = answers.next()
    assert tries == "\n\n"
    assert "died twice" in measurement.error


def test_closing_leaves_unfinished_requests_unanswered(sqlite):
    answers = Answers()
    pool = Pool(sqlite.project)
    for _ in range(3):
        pool.submit(sqlite.request(ENDLESS), answers)
    child_of(pool)
    pool.close()
    assert answers.empty()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("measure-")]


def test_children_end_when_the_parent_is_killed(sqlite):
    (sqlite.folder / "unguarded.py").write_text(
        "import pathlib, time\n"
        "from lineage_sentinel.config.project import Project\n"
        "from lineage_sentinel.workers.pool import Pool\n"
        "from lineage_sentinel.config.connections import WarehouseSettings\n"
        "warehouses = {'w': WarehouseSettings(url='sqlite://')}\n"
        "pool = Pool(Project(pathlib.Path(), warehouses=warehouses))\n"
        "pool.warm()\n"
        "while not pool._lanes['w']._children: time.sleep(0.01)\n"
        "print('started', flush=True)\n"
        "time.sleep(600)\n"
    )
    command = [sys.executable, "-m", "unguarded"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=sqlite.folder, **pipes) as parent:
        started = parent.stdout.readline()
        parent.kill()
        # The child shares the parent's standard error, which ends only once both have.
        assert (started, *parent.communicate(timeout=TIMEOUT)) == (b"started\n", b"", b"")


def settling(shop, number):
    request = shop.ask(trusted=TrustedTask("publish", "good", datetime.fromisoformat(NOON)))
    request.id = number
    return request


def test_a_busy_warehouse_keeps_to_its_limit_and_delays_no_other(sqlite):
    sqlite.configure(sqlite.url, concurrency=1)
    settings = sqlite.project.warehouses[NAMESPACE]
    project = Project(sqlite.folder, warehouses={NAMESPACE: settings, "other": settings})
    endless = RuleTask("slow", query=ENDLESS["kwargs"]["unexpected_rows_query"])
    answers = Answers()
    with closing(Pool(project)) as pool:
        pool.submit(sqlite.ask(profile=ProfileTask(rules=[endless])), answers)
        pool.submit(sqlite.ask(profile=ProfileTask()), answers)
        for namespace in ("unlisted", "other"):
            dataset = Name(namespace, "payments")
            pool.submit(MeasureRequest(1, 1, dataset, profile=ProfileTask()), answers)
        got = {request.dataset.namespace: one for request, one in (answers.next(), answers.next())}
        assert len(pool._lanes[NAMESPACE]._threads) == 1
    assert got["other"].rows == 6
    assert "no warehouse for unlisted" in got["unlisted"].error
    assert answers.empty()


def test_a_dataset_is_settled_in_order_while_other_work_goes_on(sqlite):
    answers, release = Answers(), threading.Event()

    def slowly(*answer):
        release.wait(TIMEOUT)
        answers(*answer)

    with closing(Pool(sqlite.project)) as pool:
        pool.submit(settling(sqlite, 7), slowly)
        pool.submit(settling(sqlite, 8), answers)
        pool.submit(sqlite.ask(profile=ProfileTask()), answers)
        assert answers.next()[1].rows == 6
        release.set()
        assert [answers.next()[0].id for _ in range(2)] == [7, 8]


def test_a_spent_budget_is_an_error_but_stops_no_settling(sqlite):
    answers = Answers()
    with closing(one_at_a_time(sqlite, daily_queries=1)) as pool:
        got = []
        for request in (*[sqlite.ask(profile=ProfileTask())] * 2, settling(sqlite, 3)):
            pool.submit(request, answers)
            got.append(answers.next()[1])
    assert (got[0].rows, got[1].rows) == (6, None)
    assert "daily query budget of postgres://db:5432 is spent (1 of 1" in got[1].error
    assert "`writer` URL" in got[2].error


def test_the_budget_outlasts_a_restart_and_renews_at_the_projects_midnight(sqlite):
    sqlite.configure(sqlite.url, daily_queries=3)
    rules = Rules.from_document({"timezone": "Asia/Kolkata"})
    project = Project(
        sqlite.folder, rules, warehouses=sqlite.project.warehouses, suites=sqlite.suites
    )

    def charge(at):
        Budget(project, lambda: datetime.fromisoformat(at)).charge(sqlite.request(*[ANY_ROWS] * 2))

    charge(NOON)
    with pytest.raises(UsageError, match="2 of 3 used, 2 more needed"):
        charge("2026-03-02T18:29Z")
    charge("2026-03-02T18:30Z")


@pytest.mark.parametrize(
    ("screen_suites", "column", "profile", "spent"),
    [
        (True, "amount", ProfileTask(), 1),
        (True, "amount", None, 1),
        (True, "id", ProfileTask(), 4),
        (False, "amount", None, 3),
    ],
)
@pytest.mark.usefixtures("unforked")
def test_a_suite_costs_the_queries_that_it_took(sqlite, screen_suites, column, profile, spent):
    suite = [expect("column_values_to_be_unique", column), *[ANY_ROWS] * 5]
    request = sqlite.request(*suite, profile=profile)
    answers = Answers()
    with closing(one_at_a_time(sqlite, daily_queries=9, screen_suites=screen_suites)) as pool:
        pool.submit(request, answers)
        assert answers.next()[-1].verdicts
        maps = Path(f"/proc/{child_of(pool)}/maps")
        if maps.exists():  # only GX needs SciPy
            assert ("scipy" in maps.read_text()) == (spent > 1)
    with pytest.raises(UsageError, match=f"{spent} of 9 used"):
        Budget(sqlite.project, utc_now).charge(sqlite.request(*[ANY_ROWS] * 10))


def test_a_held_window_costs_a_query_only_if_it_is_measured(sqlite):
    sqlite.configure(sqlite.url, daily_queries=20)
    budget = Budget(sqlite.project, lambda: datetime.fromisoformat(NOON))
    week = Window(MARCH_2.start, MARCH_2.start + 7 * DAY)
    last_year = Window(MARCH_2.start - 365 * DAY, MARCH_2.end - 365 * DAY)
    profile = ProfileTask(parts=[last_year, MARCH_2])

    def spent_after(**fields):
        request = sqlite.ask(profile=profile, partition_by="paid_on", **fields)
        day, answer = budget.charge(request), sqlite.measurer.measure(request)
        budget.settle(request, day, answer)
        with pytest.raises(UsageError) as refusal:
            budget.charge(sqlite.request(*[ANY_ROWS] * 21))
        return int(re.search(r"(\d+) of 20 used", str(refusal.value))[1]), answer[0]

    assert spent_after(window=MARCH_2)[0] == 1
    assert spent_after(window=week)[0] == 1 + 2
    spent, whole = spent_after(partitions={})  # the search for changed days, the table, and both
    assert spent == 3 + 4
    assert spent_after(partitions=whole.partitions | {"2026-03-02": 0})[0] == 7 + 2


def test_held_windows_never_keep_a_write_from_being_checked(sqlite):
    sqlite.configure(sqlite.url, daily_queries=2)
    held = [Window(MARCH_2.start + n * DAY, MARCH_2.end + n * DAY) for n in range(30)]
    request = sqlite.ask(profile=ProfileTask(parts=held), partition_by="paid_on", partitions={})
    assert Budget(sqlite.project, lambda: datetime.fromisoformat(NOON)).charge(request)


def searching(shop):
    return shop.ask(segments=SegmentTask([Symptom(SymptomKind.NULLS, "nulls", "email")]))


def test_the_search_for_a_segment_waits_for_every_check(sqlite):
    answers, entered, release = Answers(), threading.Event(), threading.Event()
    requests = [searching(sqlite), sqlite.ask(profile=ProfileTask())]
    with closing(one_at_a_time(sqlite)) as pool:
        pool.submit(requests[1], lambda *_: (entered.set(), release.wait(TIMEOUT)))
        assert entered.wait(TIMEOUT)
        for request in requests:
            pool.submit(request, answers)
        release.set()
        (_, first), (_, second) = (answers.next() for _ in requests)
    assert (first.rows, second.location.query is not None) == (6, True)


def test_the_search_for_a_segment_leaves_the_last_of_the_budget_to_checks(sqlite):
    sqlite.configure(sqlite.url, daily_queries=10)
    budget = Budget(sqlite.project, lambda: datetime.fromisoformat(NOON))
    for _ in range(4):
        budget.charge(searching(sqlite))
    with pytest.raises(UsageError, match="kept for checks"):
        budget.charge(searching(sqlite))
    budget.charge(sqlite.ask(profile=ProfileTask()))


def test_gx_is_loaded_beforehand_only_for_a_project_with_a_suite(sqlite):
    assert preloads_gx(sqlite.project)
    assert not preloads_gx(Project(sqlite.folder, warehouses=sqlite.project.warehouses))
