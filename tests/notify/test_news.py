"""An update that matters is seen in PagerDuty, where a repeated trigger is only a log entry."""

from lineage_sentinel.model.commands import Acknowledge, Merge
from lineage_sentinel.model.notifications import Kind
from lineage_sentinel.model.severity import Severity
from tests.support.on_call import breaks, keys, lines, mends, paging, silence, write


def news(rig, key, summary, **more):
    rig.queue("pager", "update", key, kind=Kind.UPDATE, summary=summary, matters=True, **more)


def still_open(rig):
    return [key for _, key in rig.pager.open_alerts]


def test_it_opens_a_quiet_alert_that_is_replaced_acknowledged_and_resolved_with_the_page(rig):
    rig.queue("pager", "trigger", "a")
    news(rig, "a", "The root is raw")
    rig.deliver()
    rig.restart(routing_key="f" * 32)
    news(rig, "a", "customers")
    rig.queue("pager", "acknowledge", "a")
    rig.deliver()
    assert [(a["payload"]["severity"], a["payload"]["summary"]) for a in rig.pager.alerts[1:]] == [
        ("warning", "Update on INC-1: The root is raw"),
        ("warning", "Update on INC-1: customers"),
    ]
    assert still_open(rig) == rig.pager.acknowledged == ["a", "a/news-2"]
    rig.queue("pager", "resolve", "a")
    news(rig, "a", "too late")
    rig.deliver()
    assert (still_open(rig), len(rig.pager.pages)) == ([], 1)


def test_it_outlasts_an_outage_and_a_former_ticket_gets_none(rig):
    rig.queue("pager", "trigger", "ticket", severity=Severity.P2)
    rig.queue("pager", "trigger", "page")
    news(rig, "ticket", "news")
    rig.deliver()
    news(rig, "page", "news")
    rig.pager.fail(500, times=2)
    for _ in range(3):
        rig.deliver(7200)
    assert still_open(rig) == ["page", "ticket", "page/news-1"]


def mattering(w):
    return [told.summary for told in w.notifications if told.matters]


def test_a_new_root_matters_and_an_acknowledgement_does_not(world):
    w = world(paging(), live=True)
    breaks(w, "mart", ["raw"])
    w.command(Acknowledge("ops", "INC-1"))
    assert not mattering(w)
    w.test("raw", email=False)
    w.wait(minutes=3)
    assert "raw" in mattering(w)[0]
    assert len(w.pages) == 1


def test_customers_who_are_reached_after_the_page_matter(world):
    w = world(paging({"name": "raw", "severity": {"contract": "P1"}}, reads=["mart"]), live=True)
    write(w, "raw", good=True)
    write(w, "mart", ["raw"], good=True)
    breaks(w, "raw")
    assert (len(w.pages), mattering(w)) == (1, [])
    write(w, "mart", ["raw"], good=True)
    w.wait(minutes=3)
    assert [text.split(";")[0] for text in mattering(w)] == [
        "Bad data from raw has now reached customers"
    ]


def test_the_end_of_a_tickets_silence_matters(world):
    w = world(paging({"name": "minor", "severity": {"contract": "P2"}}), live=True)
    breaks(w, "minor")
    silence(w, "minor", 30)
    w.wait(hours=1)
    (reminder,) = mattering(w)
    assert "minor is still broken" in reminder


def test_a_merge_that_moves_the_page_matters(world):
    w = world(paging({"name": "minor", "severity": {"contract": "P2"}}), live=True)
    breaks(w, "minor")
    breaks(w, "orders")
    w.command(Merge("ops", "INC-2", "INC-1"))
    assert "INC-2 is part of INC-1, at minor" in mattering(w)


def test_a_storm_matters_when_it_doubles_or_grows_after_it_was_acknowledged(world):
    w = world(paging(), live=True)
    for number in range(10):
        write(w, f"table_{number}", good=False)
        w.wait(seconds=5)
    w.wait(minutes=2)
    w.command(Acknowledge("ops", "INC-6"))
    write(w, "last", good=False)
    w.wait(minutes=2)
    assert [text.split()[2] for text in mattering(w)] == ["2", "4", "6"]


def test_a_rise_to_p1_and_a_relapse_each_have_a_new_key(world):
    w = world(paging({"name": "orders", "severity": {"contract": "P2"}}), live=True)
    breaks(w, "orders")
    breaks(w, "mart", ["orders"])
    assert (len(set(keys(w, "trigger"))), keys(w, "resolve")) == (2, [])
    mends(w, "orders")
    mends(w, "mart", ["orders"])
    before = set(keys(w, "trigger"))
    breaks(w, "orders")
    w.wait(hours=1)
    assert set(keys(w, "trigger")) > before


def test_at_alertmanager_the_page_takes_the_place_of_its_ticket(world):
    rules = paging({"name": "orders", "severity": {"contract": "P2"}}, team={"ticket": "pager"})
    rules["receivers"]["pager"] = {"type": "alertmanager"}
    w = world(rules, live=True)
    breaks(w, "orders")
    breaks(w, "mart", ["orders"])
    ticket, page = keys(w, "trigger")
    (ended,) = (delivery for delivery in w.deliveries if delivery.action == "resolve")
    assert (ended.key, ended.after) == (ticket, page)
    assert lines(w.pages[0])["Escalation"] == ["only by the rules of pager, if it has any"]
    assert ended.notification.summary.startswith("Not over")
    mends(w, "orders")
    assert keys(w, "resolve") == [ticket, page]
