"""A safe first week: shadow mode, and what is kept out altogether."""

import pytest

from lineage_sentinel.model.commands import AddSilence
from lineage_sentinel.model.log import Served
from lineage_sentinel.model.names import Name
from lineage_sentinel.quarantine.holds import Quarantine
from tests.support.on_call import breaks, keys, lines, mends, paging, sent
from tests.support.world import at, name


def test_everything_is_decided_and_recorded_and_nothing_is_sent(world):
    w = world(paging(shadow=True, team={"secondary": "second"}, customer_impact="boss"), live=True)
    breaks(w, "orders")
    w.until(at(1))
    mends(w, "orders")
    kinds = {str(one.kind) for one in w.notifications if one.shadow}
    assert kinds == {"page", "update", "escalation", "digest", "resolve"}
    assert (len(w.incidents), w.deliveries) == (1, [])


def test_what_is_still_broken_pages_at_local_midnight_on_its_end_date(world):
    w = world(paging(shadow="2026-03-04", timezone="Asia/Kolkata"), live=True)
    for table in ("orders", "mended"):
        mends(w, table)
        breaks(w, table)
    mends(w, "mended")
    w.until(at(2))
    (page,) = (one.notification for one in w.deliveries)
    assert (page.at, page.root, page.shadow) == (at(1, "18:30"), name("orders"), False)


def test_tests_that_never_passed_make_one_ticket_and_page_only_after_passing(world):
    w = world(paging(shadow=True), live=True)
    for night in range(3):
        w.until(at(night))
        breaks(w, "a")
        breaks(w, "b", ["a"])
    w.load(paging())
    w.restart()
    breaks(w, "a")
    w.wait(hours=1)
    (ticket,) = w.deliveries
    assert (ticket.receiver, ticket.notification.kind) == ("tickets", "ticket")
    assert lines(ticket.notification) == {
        "Fix or delete": ["a: test not_null on email", "b: test not_null on email"]
    }
    assert Quarantine(w.snapshot).all() == []
    mends(w, "a")
    breaks(w, "a")
    assert sent(w, "trigger") == [("trigger", "pager")]


def test_a_relapse_just_after_shadow_mode_does_not_wait_on_a_page_that_nobody_got(world):
    w = world(paging(shadow=True), live=True)
    breaks(w, "orders")
    mends(w, "orders")
    w.load(paging())
    breaks(w, "orders")
    assert sent(w, "trigger") == [("trigger", "pager")]


def test_a_real_page_is_resolved_even_in_shadow_mode(world):
    w = world(paging(), live=True)
    breaks(w, "orders")
    w.load(paging(shadow=True))
    mends(w, "orders")
    assert sent(w, "trigger", "resolve") == [("trigger", "pager"), ("resolve", "pager")]


def test_a_silence_that_ends_in_shadow_mode_leaves_a_real_page_open(world):
    w = world(paging(), live=True)
    breaks(w, "orders")
    w.command(AddSilence("ops", "orders", "a move", at(0, "02:00")))
    w.load(paging(shadow=True))
    w.until(at(0, "03:00"))
    assert sent(w, "trigger", "resolve") == [("trigger", "pager")]
    assert "orders is still broken" in w.deliveries[-1].notification.summary


def test_a_ticket_that_became_a_page_in_shadow_mode_pages_when_that_ends(world):
    raw = {"name": "raw", "severity": {"contract": "P2"}}
    w = world(paging(raw), live=True)
    breaks(w, "raw")
    w.load(paging(shadow=True))
    assert (w.paged, sent(w, "trigger")) == (["raw"], [("trigger", "tickets")])
    w.load(paging())
    assert sent(w, "trigger") == [("trigger", "tickets"), ("trigger", "pager")]
    mends(w, "raw")
    assert keys(w, "resolve") == keys(w, "trigger")


def test_serving_a_replayed_store_announces_only_what_is_still_open(world):
    w = world(paging())
    breaks(w, "open")
    breaks(w, "mended")
    mends(w, "mended")
    w.enter(Served())
    assert [one.notification.root for one in w.deliveries] == [name("open")]


@pytest.mark.parametrize(
    ("ignore", "table"),
    [
        ({"datasets": "dev_*"}, "dev_orders"),
        ({"jobs": ["build.ci_*", "test.ci_*"]}, "ci_orders"),
        ({"namespaces": "postgres://ci*"}, Name("postgres://ci-7:5432", "orders")),
    ],
)
def test_what_is_ignored_leaves_no_trace(world, ignore, table):
    w = world(paging(ignore=ignore))
    breaks(w, table, ["source"])
    breaks(w, "orders")
    assert w.paged == ["orders"]
    assert set(w.snapshot.graph.datasets) == {name("orders")}


def test_an_ignored_input_is_left_out_of_a_run_that_counts(world):
    w = world(paging(ignore={"datasets": "tmp_*"}))
    w.run("orders", ["tmp_1", "raw"])
    assert set(w.snapshot.graph.datasets) == {name("orders"), name("raw")}
