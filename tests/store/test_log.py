from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta, timezone

import pytest

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Measured, Rejection, RulesLoaded, Served, Tick
from lineage_sentinel.server.appender import Appender
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.log import Log
from tests.support.world import at


def numbered(number):
    return Event(at(0), run_id=str(number))


def test_entries_come_back_as_they_went_in(database):
    log = Log(database)
    in_india = at(0, "02:00").astimezone(timezone(timedelta(hours=5.5)))
    entries = log.append([(in_india, numbered(1)), (at(1), Served()), (at(2), Tick())])

    assert log.read(0, 10) == entries
    assert log.read(1, 1) == entries[1:2]
    assert log.head() == (3, at(2), True)
    assert log.lag().entries == 3


def test_an_event_or_answer_is_kept_once_and_a_tick_every_time(database):
    log = Log(database)
    items = [(at(0), one) for one in (numbered(1), numbered(1), Measured(1, 1, []), Tick())]

    assert [one and one.position for one in log.append(items)] == [1, None, 2, 3]
    assert [one and one.position for one in log.append(items)] == [None, None, None, 4]


def test_duplicates_are_found_throughout_a_large_batch(database):
    items = [(at(0), numbered(number)) for number in range(1200)]
    assert all(Log(database).append(items))
    assert not any(Log(database).append(items))


def test_replicas_with_unlike_clocks_leave_no_gap_and_no_fall_in_time(database, database_url):
    def replica(number):
        own = Database(database_url)
        for step in range(15):
            time = at(0) + timedelta(seconds=step - number)
            Log(own).append([(time, numbered((number, step))), (time, numbered(step))])
        own.close()

    log, followed = Log(database), []
    with ThreadPoolExecutor() as pool:
        replicas = [pool.submit(replica, number) for number in range(4)]
        while not all(one.done() for one in replicas):
            followed += log.read(followed[-1].position if followed else 0, 100)
    for one in replicas:
        one.result()
    followed += log.read(followed[-1].position if followed else 0, 100)

    assert [one.position for one in followed] == list(range(1, 4 * 15 + 15 + 1))
    assert [one.at for one in followed] == sorted(one.at for one in followed)


def test_only_the_newest_rejections_are_kept(database, monkeypatch):
    monkeypatch.setattr("lineage_sentinel.store.log._REJECTIONS_KEPT", 2)
    log = Log(database)
    log.reject([Rejection(f"line {number}", "bad", "\0") for number in range(5)], at(0))
    assert [one.origin for _, one in log.rejections(10)] == ["line 4", "line 3"]


def test_callers_share_a_commit_and_each_gets_its_own_answer(database):
    commits = []
    appender = Appender(Log(database), lambda: at(0), lambda *_: commits.append(1))
    answers = [appender.append([numbered(number), numbered("same")]) for number in range(2)]
    appender.start()
    appender.stop()

    positions = [[one and one.position for one in answer.result(0)] for answer in answers]
    assert positions == [[1, 2], [3, None]]
    assert commits == [1]


def test_one_callers_unstorable_entry_fails_no_other_caller(database):
    appender = Appender(Log(database), lambda: at(0), lambda *_: None)
    bad, good = appender.append([RulesLoaded({"name": "\ud800"})]), appender.append([numbered(1)])
    appender.start()
    appender.stop()

    assert isinstance(bad.exception(), UnicodeEncodeError)
    assert Log(database).read(0, 10) == good.result()


def test_a_stopped_appender_refuses_rather_than_leave_its_caller_waiting(database):
    appender = Appender(Log(database), lambda: at(0), lambda *_: None)
    appender.start()
    appender.stop()
    with pytest.raises(UnavailableError, match="shutting down"):
        appender.append([Tick()])
