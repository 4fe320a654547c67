"""What a pruned store says of the time that it no longer holds."""

from contextlib import nullcontext

import pytest

from lineage_sentinel.model.backfills import Scope
from lineage_sentinel.model.errors import NotFoundError, UsageError
from lineage_sentinel.model.time import DAY
from lineage_sentinel.queries.quarantine import GateRequest, Question
from lineage_sentinel.reports.report import report_context
from lineage_sentinel.store.checkpoints import Checkpoints
from lineage_sentinel.store.database import throwaway_store
from lineage_sentinel.store.records import load_state
from tests.store.aging import aged, in_one_commit, pruned
from tests.support.plans import BAD, load, nights, plan_of, rules, says
from tests.support.world import World, at, day


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """On day 300. INC-1 was resolved on day 12 and is gone, and INC-2 is open."""
    w = World(tmp_path_factory.mktemp("project"), rules(), live=True)
    w.first_events = w.run("other", window=day(-1))
    with in_one_commit(w):
        nights(w, range(10), bad=[3])
        for number in (3, *range(11, 20)):
            load(w, number)
    aged(w, 300)
    pruned(w)
    load(w, 299, BAD)
    yield w
    w.database.close()


def test_a_report_of_a_pruned_period_is_refused_with_a_start_that_works(old):
    with pytest.raises(UsageError, match="pruned the history") as refusal:
        report_context(old.view, DAY, "200d")
    earliest = str(refusal.value).split()[-3]
    assert report_context(old.view, DAY, earliest).period.start.date() == at(200).date()


def test_a_pruned_incident_is_told_from_one_that_never_was(old):
    with pytest.raises(NotFoundError, match="retention has pruned it"):
        old.incident("INC-1")
    with pytest.raises(NotFoundError, match=r"no incident INC-3$"):
        old.incident("INC-3")


def test_a_plan_that_reaches_too_far_back_says_so(old):
    assert says(plan_of(old, Scope(2, onset=at(5))), "have been pruned")


@pytest.mark.parametrize(("window", "is_pruned"), [(day(5), True), (day(298), False)])
def test_the_gate_says_when_its_window_is_pruned(old, window, is_pruned):
    question = Question("raw", window="/".join(edge.isoformat() for edge in window))
    answer = GateRequest(question, old.log, lambda: nullcontext(old.view), print).poll()
    assert (answer["open"], "pruned" in answer["reason"]) == (True, is_pruned)


def test_an_event_whose_digest_is_gone_is_listed_as_rejected_and_is_no_write(old):
    head = old.log.head()

    old.send(*old.first_events)

    assert old.log.head() == head
    assert ["may be a duplicate" in one.reason for _, one in old.log.rejections(5)] == [True] * 2


def test_a_checkpoint_has_a_write_as_it_was_before_a_late_test_changed_it(world, database_url):
    w = world(rules(), live=True, url=database_url)
    with in_one_commit(w):
        nights(w, range(8))
    before = w.view.history.write(1)
    assert before.id not in w.snapshot.state.writes.live
    checkpoints = Checkpoints(w.database)
    checkpoints.take(lambda: None)

    w.test("raw", time=at(1, "01:30"), window=day(0), unique=False)

    assert w.view.history.write(1) != before
    with throwaway_store() as scratch:
        state = checkpoints.unpack(checkpoints.heads()[0], scratch, load_state)
        assert state.writes.get(1) == before
