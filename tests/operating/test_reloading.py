"""A changed project is loaded with no restart, and a broken file keeps its old version."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from lineage_sentinel.config.loader import SERVING, load_project
from lineage_sentinel.model.measurements import MeasureRequest, SuiteTask
from lineage_sentinel.server import reloading
from lineage_sentinel.server.reloading import ProjectWatch
from lineage_sentinel.warehouse.measure import Measurer
from lineage_sentinel.workers.worker import Worker
from tests.operating.site import broke, contracts, routing, write
from tests.support.broker import broker as broker
from tests.support.standins import PagerDutyStandIn
from tests.support.waiting import wait_until
from tests.support.warehouses import ANY_ROWS, expect
from tests.support.world import NAMESPACE, name

PROMISE = {"name": "payments", "namespace": NAMESPACE, "freshness": {"max_age": "2m"}}


def loaded_by(watch, looks=2):
    loaded = []
    for _ in range(looks):
        watch.look(loaded.append)
    return loaded


def test_a_new_contract_pages(site, pagerduty):
    site.write("expectations/all.yml", contracts(PROMISE))
    site.reload()
    wait_until(lambda: site.service.loop.logged is site.service.project)
    site.wait(minutes=4)
    wait_until(lambda: pagerduty.pages)
    assert "payments" in pagerduty.pages[0]["payload"]["summary"]


def test_a_new_receiver_gets_the_next_page(site, pagerduty):
    with PagerDutyStandIn() as other:
        site.write("routing/routing.yml", routing(other))
        site.reload()
        wait_until(lambda: site.service.loop.logged is site.service.project)
        site.send(*broke("payments", site.now))
        wait_until(lambda: other.pages)
    assert not pagerduty.requests


def test_a_broken_project_leaves_the_old_paging_until_it_is_mended(site, pagerduty, caplog):
    site.write("routing/routing.yml", "teams:\n  data: {page: nobody}\n")
    site.reload()
    site.reload()
    assert caplog.text.count("the old one stays") == 1
    assert "routing/routing.yml:2" in caplog.text
    assert site.metric("sentinel_project_broken") == 1
    assert site.http.get("/readyz").status_code == 200
    site.send(*broke("payments", site.now))
    wait_until(lambda: pagerduty.pages)

    site.write("routing/routing.yml", routing(pagerduty))
    site.reload()
    assert site.metric("sentinel_project_broken") == 0


def test_a_removed_token_stops_working_though_another_file_has_a_typo(site):
    def status(secret):
        return site.send(Authorization=f"Bearer {secret * 16}").status_code

    def use(*secrets, key="tokens"):
        tokens = {one: {"token": one * 16, "may": "send"} for one in secrets}
        site.write("sentinel.yml", {key: tokens})
        site.reload()

    use("a", "b")
    site.write("routing/routing.yml", "teams: [")
    use("b", "c")
    assert [status(one) for one in "abc"] == [401, 200, 200]
    assert site.watch.mistakes
    use("b", key="tokns")
    assert [status(one) for one in "abx"] == [401, 200, 401]

    unset = {"token": "${NOT_IN_THIS_PROCESS}", "may": "send"}
    site.write("sentinel.yml", {"tokens": {"b": unset, "new": unset}})
    site.reload()
    assert [status(one) for one in "bc"] == [200, 401]
    site.write("sentinel.yml", {"tokens": {"new": unset}})
    site.reload()
    assert [status(one) for one in "bx"] == [401, 401]


def test_a_change_is_loaded_once_and_only_when_it_has_settled(folder):
    watch = ProjectWatch(folder, SERVING)
    write(folder, "expectations/.all.yml.swp", "an editor's")
    assert not loaded_by(watch)
    for text in ("name: ha", "name: half", "name: half-saved"):
        write(folder, "sentinel.yml", text)
        assert not loaded_by(watch, looks=1)
    assert [one.rules.name for one in loaded_by(watch, looks=5)] == ["half-saved"]


@pytest.mark.parametrize("at_the_start", [True, False])
def test_an_edit_made_while_the_files_are_read_is_not_missed(folder, monkeypatch, at_the_start):
    def load_and_then_edit(*arguments, **options):
        monkeypatch.setattr(reloading, "load_project", load_project)
        project = load_project(*arguments, **options)
        write(folder, "sentinel.yml", "name: the-later")
        return project

    watch = None if at_the_start else ProjectWatch(folder, SERVING)
    write(folder, "sentinel.yml", "name: earlier")
    monkeypatch.setattr(reloading, "load_project", load_and_then_edit)
    loaded = loaded_by(watch or ProjectWatch(folder, SERVING), looks=5)
    assert [one.rules.name for one in loaded] == ["the-later"]


def test_a_release_swapped_in_by_a_link_is_loaded(folder, tmp_path, sqlite_url):
    (current := tmp_path / "current").symlink_to(folder)
    watch = ProjectWatch(current, SERVING, sqlite_url)
    write(tmp_path / "next", "sentinel.yml", "name: next")
    current.unlink()
    current.symlink_to(tmp_path / "next")
    assert [one.rules.name for one in loaded_by(watch)] == ["next"]


def test_a_folder_that_has_gone_does_not_load_as_the_defaults(folder, caplog):
    watch = ProjectWatch(folder, SERVING)
    shutil.rmtree(folder)
    assert (loaded_by(watch), bool(watch.mistakes)) == ([], True)
    assert "has no project files" in caplog.text


def test_another_store_takes_a_restart_unless_the_command_line_overrides_it(folder, sqlite_url):
    own, overridden = ProjectWatch(folder, SERVING), ProjectWatch(folder, SERVING, sqlite_url)
    write(folder, "sentinel.yml", {"database": "sqlite:///another.db"})
    assert (loaded_by(own), bool(own.mistakes)) == ([], True)
    assert len(loaded_by(overridden)) == 1


def test_a_bug_in_following_leaves_the_watch_working(folder, caplog):
    watch = ProjectWatch(folder, SERVING)
    write(folder, "sentinel.yml", "name: one")
    for _ in range(2):
        watch.look(lambda _: 1 / 0)
    assert watch.mistakes and "ZeroDivisionError" in caplog.text
    write(folder, "sentinel.yml", "name: another")
    assert (len(loaded_by(watch)), bool(watch.mistakes)) == (1, False)


def write_suite(folder, path, *expectations):
    write(folder, path, json.dumps({"name": "s", "expectations": expectations}))


@pytest.mark.parametrize("path", ["expectations/suite.json", "gx/suite.json"])
def test_a_broken_suite_leaves_the_old_checking_and_a_sound_one_is_loaded(folder, path):
    with closing(sqlite3.connect(folder / "shop.db")) as shop:
        shop.executescript("create table payments (id integer); insert into payments values (null)")
    write(folder, "sentinel.yml", {"warehouses": {NAMESPACE: "sqlite:///shop.db"}})
    write(folder, "expectations/all.yml", contracts({"name": "payments", "suite": f"../{path}"}))
    write_suite(folder, path, ANY_ROWS)
    watch = ProjectWatch(folder, SERVING)

    def verdicts(project):
        with closing(Measurer(project)) as measurer:
            [made] = measurer.measure(MeasureRequest(1, 1, name("payments"), suite=SuiteTask(path)))
        return made.error or [one.status for one in made.verdicts]

    write(folder, path, "{")
    assert (loaded_by(watch), bool(watch.mistakes)) == ([], True)
    assert verdicts(watch.first) == ["ok"]
    write_suite(folder, path, expect("column_values_to_not_be_null", "id"))
    assert [verdicts(one) for one in loaded_by(watch)] == [["critical"]]


def test_a_worker_starts_afresh_for_a_changed_suite_but_not_for_a_changed_contract(folder):
    entry = {"name": "payments", "suite": "suite.json"}
    write(folder, "sentinel.yml", {"broker": "amqp://127.0.0.1"})
    write(folder, "expectations/all.yml", contracts(entry))
    write_suite(folder, "expectations/suite.json", ANY_ROWS)
    worker = Worker(first := load_project(folder), database=None)  # never run, so it calls nobody
    write(folder, "expectations/all.yml", contracts(entry | {"duplicates": "id"}))
    worker.follow(load_project(folder))
    assert worker._project is first
    write_suite(folder, "expectations/suite.json", ANY_ROWS, ANY_ROWS)
    worker.follow(changed := load_project(folder))
    assert worker._project is changed


def test_a_broker_is_added_and_removed(site, broker):
    connected = 'sentinel_broker_connected{broker="amqp"}'
    site.write("sentinel.yml", {"broker": {"url": broker.url, "queue": broker.queue}})
    site.reload()
    wait_until(lambda: site.metric(connected) == 1)
    site.write("sentinel.yml", "name: sentinel")
    site.reload()
    assert site.metric(connected) is None
