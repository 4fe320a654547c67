import json
from contextlib import closing

import kombu
import pytest

from lineage_sentinel.clock import utc_now
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.measurements import SuiteTask, TrustedTask
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.log import Log
from lineage_sentinel.workers.broker import open_queues
from lineage_sentinel.workers.scheduler import WorkerReport
from tests.cli.conftest import cli  # noqa: F401
from tests.conftest import POSTGRES, scratch_database
from tests.support.broker import Relay
from tests.support.waiting import wait_until

MANNED = "workers are measuring slow"


@pytest.fixture
def store_url():
    yield from scratch_database(POSTGRES, "drop database {} with (force)")


def staffed(site, **options):
    site.serve()
    worker = site.worker(**options)
    site.said(MANNED)
    return worker


def test_a_slow_warehouse_starves_no_other_and_urgent_requests_go_first(site):
    staffed(site)
    first = site.ask("gated")
    site.until_gated()
    routine, urgent = site.ask(), site.ask(urgent=True)
    wait_until(lambda: site.broker.waiting(site.queue("slow")) == 2)
    other = site.ask(warehouse="quick")
    assert site.answer(other).rows == 6
    site.open_gate()
    assert site.answer(routine).rows == 6
    assert list(site.answers()) == [other, first, urgent, routine]
    assert site.by_server == []


def test_the_server_measures_until_a_worker_comes_and_while_the_broker_is_down(site):
    with Relay() as relay:
        site.through(relay)
        site.serve()
        assert site.answer(alone := site.ask()).rows == 6
        site.said("no worker answers for slow, so this server measures it")
        worker = site.worker()
        site.said(MANNED)
        held = site.ask("gated")
        site.until_gated()

        relay.cut()
        site.said("workers are out of reach")
        site.said("waiting for work: the broker at")
        worker.well.clear()
        assert site.answer(cut_off := site.ask()).rows == 6
        assert not worker.well.is_set()
        relay.restore()
        site.said(MANNED, times=2)
        site.open_gate()
        assert [site.answer(one).rows for one in (held, site.ask())] == [6, 6]
    assert site.by_server == [alone, cut_off]


def test_a_warehouse_that_keeps_failing_on_a_worker_is_in_the_servers_log(site):
    staffed(site)
    for _ in range(3):
        assert site.answer(site.ask("absent")).error
    site.said("slow keeps failing on the worker")
    assert site.by_server == []


def test_a_broker_that_hangs_holds_up_no_request(site):
    with Relay() as relay:
        site.through(relay)
        relay.freeze()
        site.serve()
        assert site.answer(site.ask()).rows == 6


def test_requests_outlive_their_queue(site, monkeypatch):
    monkeypatch.setattr("lineage_sentinel.workers.scheduler.OFFER_LASTS", 2)
    staffed(site)
    asked = [site.ask("gated")]
    site.until_gated()
    asked += [site.ask(), site.ask(), site.ask()]
    wait_until(lambda: site.broker.waiting(site.queue("slow")))
    site.broker.connection.default_channel.queue_delete(site.queue("slow"))
    site.open_gate()
    assert [site.answer(one).rows for one in asked] == [6] * 4


def test_a_new_holder_leaves_work_where_it_is_and_shares_the_rest(site):
    worker = staffed(site)
    held = site.ask("gated")
    site.until_gated()
    site.measuring.end()
    never_offered = site.owe(warehouse="quick").id
    site.serve()
    assert site.answer(never_offered).rows == 6
    assert site.broker.waiting(site.queue("slow")) == 0
    site.open_gate()
    assert site.answer(held).rows == 6
    worker.stop()
    worker.thread.join()
    assert (worker.measured, site.by_server) == (2, [])


def test_trusted_views_and_budgets_stay_with_the_server(site):
    url = site.warehouse_url
    site.configure(warehouses={"slow": url, "metered": {"url": url, "daily_queries": 1}})
    staffed(site)
    step = site.ask(profile=None, trusted=TrustedTask("publish", "good", utc_now()))
    assert "`writer` URL" in site.answer(step).error
    assert site.answer(within := site.ask(warehouse="metered")).rows == 6
    assert "budget of metered is spent" in site.answer(over := site.ask(warehouse="metered")).error
    assert site.by_server == [step, within, over]


def test_a_suite_that_a_worker_has_yet_to_load_is_left_to_the_server(site):
    staffed(site)
    request = site.ask(suite=SuiteTask("expectations/new.json"))
    site.answer(request)
    assert site.by_server == [request]


def test_a_worker_runs_only_what_the_store_says_is_its_to_run(site):
    worker = site.worker()
    step = site.owe(trusted=TrustedTask("stage", "good", utc_now()))
    elsewhere, answered, owed = site.owe(warehouse="quick"), site.owe(), site.owe()
    site.log.append_live([Measured(answered.id, 1, [])], utc_now())
    numbers = [step.id, elsewhere.id, answered.id, 999, 2**70, "1"]
    producer = kombu.Producer(site.broker.connection, routing_key=site.queue("slow"))
    producer.publish(b"\xff", headers={"compression": "application/x-gzip"})
    for body in [b"\xff", [], *({"request": one} for one in numbers)]:
        producer.publish(body)
    producer.publish({"request": owed.id, "table": "gated"})
    wait_until(lambda: site.log.head().position == 2)
    worker.stop()
    worker.thread.join()
    answer = site.log.read(1, 9)[0].payload
    assert (worker.measured, answer.request, answer.measurements[0].rows) == (1, owed.id, 6)


def test_a_worker_that_loses_the_store_steps_aside_until_it_is_back(site, store_url):
    site.database = site.stack.enter_context(closing(Database(store_url)))
    site.log = Log(site.database)
    relay = site.stack.enter_context(Relay(store_url))
    staffed(site, database=site.stack.enter_context(closing(Database(relay.url))))
    held = site.ask("gated")
    site.until_gated()
    relay.cut()
    site.open_gate()
    assert site.answer(held).rows == 6
    site.said("no worker answers for slow")  # or the store may be back before anyone has noticed
    relay.restore()
    site.said(MANNED, times=2)
    assert site.answer(site.ask()).rows == 6
    assert site.by_server == [held]


def test_the_job_of_a_killed_worker_is_run_again_and_no_child_is_left(site, monkeypatch):
    monkeypatch.setattr("lineage_sentinel.workers.scheduler.SILENCE", 4)
    site.serve()
    doomed = site.process()
    site.said(MANNED)
    request = site.ask("gated")
    site.until_gated()
    site.worker()
    doomed.kill()
    doomed.communicate(timeout=60)  # its child shares its standard error
    site.open_gate()
    assert site.answer(request).rows == 6
    assert (site.log.head().position, site.by_server) == (1, [])


def test_a_request_whose_every_taker_falls_silent_ends_as_an_error(site, monkeypatch):
    monkeypatch.setattr("lineage_sentinel.workers.scheduler.SILENCE", 2)
    site.serve()
    taken = []

    with open_queues(site.project.broker, ["slow"]) as queues:

        def take_and_die(done):
            queues.report(WorkerReport("next in line", frozenset({"slow"})))
            queues.wait(0.05)
            for _, number in queues.take(lambda _: True):
                taken.append(number)
                queues.report(WorkerReport(f"doomed {len(taken)}", requests=frozenset({number})))
            return done()

        wait_until(lambda: take_and_die(lambda: site.has_said(MANNED)))
        request = site.ask()
        wait_until(lambda: take_and_die(site.answers))
    assert taken == [request] * 3
    assert "3 workers died while measuring it" in site.answer(request).error


def test_a_worker_follows_the_project_and_hands_back_its_job_on_sigterm(site):
    receivers = {"hook": {"type": "slack", "url": "${NOT_GIVEN_TO_WORKERS}"}}
    site.serve()
    site.configure(["quick"])
    (site.folder / "routing").mkdir()
    process = site.process("--json", "--log-format", "json")
    site.configure()
    (site.folder / "routing" / "routing.yml").write_text(json.dumps({"receivers": receivers}))
    site.said(MANNED)
    assert site.answer(site.ask()).rows == 6
    unfinished = site.ask("gated")
    site.until_gated()

    process.terminate()
    printed, log = process.communicate(timeout=60)
    assert (process.returncode, json.loads(printed)) == (0, {"measured": 1})
    assert "handing back 1 unfinished" in [json.loads(one)["message"] for one in log.splitlines()]
    site.open_gate()
    assert site.answer(unfinished).rows == 6
    assert site.by_server == [unfinished]


def test_a_request_that_was_committed_but_never_asked_for_is_found(site, monkeypatch):
    monkeypatch.setattr("lineage_sentinel.workers.measuring.SWEEP_SECONDS", 0.2)
    site.configure(broker=None)
    site.serve()
    missed = site.owe()
    assert site.answer(missed.id).rows == 6
    site.measuring.ask([missed])
    assert site.answer(later := site.ask()).rows == 6
    assert site.by_server == [missed.id, later]
    assert StoredHistory(site.database).unanswered([missed.id, site.owe("gated").id, 99]) == {3}


def test_a_worker_without_a_broker_says_so_and_makes_no_store(cli, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)  # it would outlast the test
    ended = cli("worker")
    assert (ended.status, list(tmp_path.iterdir())) == (2, [])
    assert "needs `broker` in sentinel.yml" in ended.err
