import threading
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

import pytest
from pydantic import ValidationError

from lineage_sentinel.config.project import Retention
from lineage_sentinel.model.commands import Acknowledge, Open, Resolve
from lineage_sentinel.model.log import Rejection, Tick
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Action, Delivery, Kind, Notification
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import DAY
from lineage_sentinel.quarantine.gate import Gate
from lineage_sentinel.rootcause.thresholds import ATTEMPTS_KEPT
from lineage_sentinel.server.pruner import Pruner
from lineage_sentinel.store import retention, tables
from lineage_sentinel.store.checkpoints import Checkpoints
from lineage_sentinel.store.database import digest
from lineage_sentinel.store.outbox import Memo, Outbox, OutboxState
from tests.store.aging import SHORTEST, aged, column, deliver, in_one_commit, pruned, retro_of
from tests.support.plans import BAD, load, nights, rules
from tests.support.waiting import wait_until
from tests.support.world import at, day, name

LOG = tables.log.c
BELOW = {"mart": ["raw"]}


def lived(world, days, bad=(), below=BELOW, project=None, **options):
    w = world(project or rules(), **{"live": True} | options)
    with in_one_commit(w):
        nights(w, days, bad, below)
    return w


def days_kept(w, table):
    return [(one.window.start - at(0)).days for one in w.writes(table)]


def contents(w):
    with w.database.reading() as connection:
        return {
            table.name: sorted(map(repr, connection.execute(table.select())))
            for table in tables.metadata.sorted_tables
        }


def test_old_events_go_and_the_record_of_commands_and_projects_stays(world, database_url):
    w = lived(world, range(30), bad=[3], url=database_url)
    w.command(Acknowledge("me", "INC-1"))
    w.log.reject([Rejection("line 1", "not JSON", "{")] * 3, w.now)
    aged(w, 40)
    load(w, 40)

    pruned(w)

    kinds = set(column(w, LOG.kind, LOG.at <= at(32)))
    assert kinds == {"rules", "served", "acknowledge", "pruned"}
    assert column(w, LOG.kind, LOG.at > at(32)) == ["event", "event", "tick"]
    assert len(column(w, tables.outcomes.c.position)) == 1
    assert len(column(w, tables.runs.c.id)) == 2 * ATTEMPTS_KEPT
    assert column(w, tables.rejections.c.id) == [3]
    assert days_kept(w, "raw") == [*range(30), 40]


def test_nothing_goes_until_a_checkpoint_is_old_enough(world):
    w = lived(world, range(30))

    pruned(w)
    w.wait(days=6)
    pruned(w)

    assert "pruned" not in column(w, LOG.kind)
    assert len(Checkpoints(w.database).heads()) == 1


def test_a_replayed_store_is_never_touched(world):
    w = lived(world, range(10), live=False)
    before = contents(w)

    pruned(w)

    assert contents(w) == before


def test_entries_that_the_engine_has_not_applied_stay(world):
    w = lived(world, range(10))
    aged(w, 20)
    waiting = [one.position for one in w.log.append([(at(21), Tick()), (at(900), Tick())])]

    w.now = at(900)
    pruned(w)

    assert column(w, LOG.position)[-2:] == waiting
    assert days_kept(w, "raw") == list(range(10))


@pytest.mark.parametrize("kept", [{"history": "forever"}, {"events": "forever", "history": None}])
def test_history_can_be_kept_for_ever(world, kept):
    w = lived(world, range(10))
    aged(w, 900)

    pruned(w, **kept)

    assert days_kept(w, "raw") == list(range(10))
    assert ("event" in column(w, LOG.kind)) == ("events" in kept)


def test_old_writes_go_but_not_the_last_few_nor_the_baseline(world, database_url):
    volume = {"name": "raw", "volume": {"critical": "35%"}}
    w = lived(world, range(40), project=rules(volume), url=database_url)
    aged(w, 161)
    pruned(w)
    assert days_kept(w, "raw") == days_kept(w, "mart") == list(range(20, 40))

    aged(w, 400)
    pruned(w)
    w.restart()

    assert days_kept(w, "raw") == [36, 37, 38, 39]
    assert "pruned" not in column(w, LOG.kind)
    w.run("raw", window=day(399), rows=100)
    assert w.paged == ["raw"]


def test_a_pruned_event_is_still_known_when_it_comes_again(world):
    w = world(rules(), live=True)
    events = w.run("raw", window=day(-1), rows=1000, nulls={"email": BAD})
    aged(w, 30)
    pruned(w)
    head = w.log.head()

    w.send(*events)

    assert "event" not in column(w, LOG.kind)
    assert w.log.head() == head


def test_a_retro_and_a_plan_are_the_same_after_pruning(world):
    below = BELOW | {"total": ["mart"]}
    project = rules(jobs={"total": {"writes": "cumulative"}})
    w = lived(world, range(300), [290, 291], below, project)
    w.command(Open("me", name("mart"), "totals are off", "a customer", Severity.P2, at(295)))
    deliver(w)
    aged(w, 900)
    labels = ("INC-1", "INC-2")
    before = [(retro_of(w, one), w.plan(one), w.incident(one)) for one in labels]
    assert all(plan["steps"] for _, plan, _ in before)

    pruned(w)

    assert [(retro_of(w, one), w.plan(one), w.incident(one)) for one in labels] == before
    assert 0 < days_kept(w, "raw")[0] < 90 < days_kept(w, "total")[0] < 290


def test_a_retro_still_tries_its_checks_on_the_writes_before_the_fault(world):
    w = world(rules({"name": "raw", "owner": "data"}), live=True)
    with in_one_commit(w):
        nights(w, range(280), bad=range(275, 280))
    w.command(Open("me", name("raw"), "no addresses", "a customer", Severity.P2, at(276)))
    w.command(Resolve("me", "INC-1"))
    aged(w, 400)
    before = retro_of(w, "INC-1")
    assert before["earliest_check"]["good_writes"] > 190

    pruned(w)

    assert retro_of(w, "INC-1") == before
    assert days_kept(w, "raw")[0] > 0


def test_a_fault_that_nothing_dates_keeps_all_the_writes_before_it(world):
    w = world(rules(), live=True)
    with in_one_commit(w):
        for number in range(260):
            load(w, number, None)
        load(w, 260, BAD)
    aged(w, 900)
    before = w.plan()

    pruned(w)

    assert w.plan() == before
    assert days_kept(w, "raw")[0] == 0


def test_a_quarantine_outlasts_its_incident(world):
    w = lived(world, range(20), bad=[3], below={})
    w.command(Resolve("me", "INC-1"))
    load(w, 21)
    aged(w, 900)
    before = Gate(w.view.snapshot).ask(name("raw"), None, None)
    assert before.holds

    pruned(w)

    assert Gate(w.view.snapshot).ask(name("raw"), None, None) == before
    assert 3 in days_kept(w, "raw")


def test_an_old_resolved_incident_goes_with_all_that_was_sent(world, database_url):
    w = lived(world, range(10), bad=[3], below={}, url=database_url)
    load(w, 3)
    load(w, 11)
    assert [one["status"] for one in w.incidents] == ["resolved"]
    deliver(w, Memo())
    aged(w, 140)
    pruned(w)
    assert w.incident()["notifications"]

    aged(w, 200)
    pruned(w)

    assert w.incidents == w.view.history.notifications("INC-1") == []
    assert column(w, tables.outbox.c.key, tables.outbox.c.created < at(20)) == []
    load(w, 200, BAD)
    assert w.pages[-1].incident == "INC-2"


def test_deliveries_stay_while_a_later_one_could_need_them(world):
    w = world(rules(), live=True)
    outbox, page = Outbox(w.database), Notification(w.now, Kind.PAGE, "down", Severity.P1)
    for key in ("done", "remembered", "owed", "recent"):
        outbox.add([Delivery("pager", key, Action.TRIGGER, page)], w.now)
        deliver(w, Memo(notes={"ticket": "7"}) if key == "remembered" else None)
    outbox.add([Delivery("pager", "owed", Action.RESOLVE, page)], w.now)
    aged(w, 200)
    outbox.add([Delivery("pager", "recent", Action.RESOLVE, page)], w.now)
    outbox.finish(outbox.pages("recent")[-1], OutboxState.SENT, w.now)

    pruned(w)

    assert column(w, tables.outbox.c.key) == ["owed", "owed", "recent", "recent", "remembered"]


def test_a_round_that_is_cut_short_is_finished_by_the_next(world, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 10)
    calm, troubled = (lived(world, range(20), bad=[15]) for _ in range(2))
    for w in (calm, troubled):
        w.run("other", window=day(20))
        aged(w, 300)
    pruned(calm)

    cuts = 0
    for allowed in count(1):
        try:
            pruned(troubled, ([None] * allowed).pop)
            break
        except IndexError:
            cuts += 1

    left, right = contents(calm), contents(troubled)
    assert {one for one in left if left[one] != right[one]} <= {"progress"}
    assert cuts > 10


def test_the_pruner_prunes_by_itself_and_stops_when_told(world, monkeypatch):
    w = lived(world, range(10))
    aged(w, 20)
    monkeypatch.setattr("lineage_sentinel.server.pruner.FIRST_ROUND_AFTER", 0 * DAY)
    project = replace(w.project, retention=Retention.model_validate(SHORTEST))
    pruner = Pruner(project, w.database, lambda: w.now)

    pruner.start()
    try:
        wait_until(lambda: "event" not in column(w, LOG.kind), "the events to be pruned")
    finally:
        pruner.stop()

    assert "pruner" not in {thread.name for thread in threading.enumerate()}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"events": "1d"}, "at least 7d"),
        ({"history": "30d"}, "at least 100d"),
        ({"history": "always"}, "or write forever"),
        ({"events": "forever", "history": "200d"}, "at least as long as events"),
    ],
)
def test_a_retention_that_cannot_work_is_refused(given, words):
    with pytest.raises(ValidationError, match=words):
        Retention.model_validate(given)


def test_the_writes_of_a_dataset_that_has_left_the_working_set_go_too(world):
    w = lived(world, range(8), below={"once": ["raw"]})
    aged(w, 200)
    state = w.driver.engine.state
    for write in w.writes("once"):
        state.writes.retire(write)
    state.datasets.drop(name("once"))
    state.jobs.drop(Name("etl", "build.once"))
    w.driver.apply([])

    pruned(w)

    assert not column(w, tables.writes.c.id, tables.writes.c.subject == digest(name("once")))
    assert days_kept(w, "raw") == [4, 5, 6, 7]


def test_no_transaction_of_a_round_changes_more_than_a_batch(world, monkeypatch):
    """On SQLite each has the write lock, for which another process's events then wait."""
    w = lived(world, range(40))
    aged(w, 200)
    monkeypatch.setattr(retention, "BATCH", 10)
    writing, changed = w.database.writing, []

    @contextmanager
    def counting():
        with writing() as connection:
            before = connection.connection.total_changes
            yield connection
            changed.append(connection.connection.total_changes - before)

    monkeypatch.setattr(w.database, "writing", counting)
    pruned(w)

    assert sum(changed) > 200
    assert max(changed) <= 10 + 2  # and the marks
