"""Against the real program. Its clock is the real one; only the dispatcher's is virtual."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from lineage_sentinel.config.receivers import AlertmanagerSettings
from lineage_sentinel.model.notifications import Action, Delivery, Kind, Section
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.notify.dispatcher import Dispatcher
from lineage_sentinel.notify.receiver import RetryError, open_receiver
from lineage_sentinel.notify.receivers import alertmanager as receiver_module
from lineage_sentinel.store import tables
from tests.support.alertmanager import Alertmanager
from tests.support.standins import StandIn
from tests.support.waiting import wait_until


@pytest.fixture
def am(tmp_path):
    with Alertmanager(tmp_path / "first") as running:
        yield running


def use(rig, *instances, **more):
    rig.add("am", AlertmanagerSettings(url=[one.url for one in instances], **more))


def send(rig, action, *keys, **changes):
    rig.queue("am", action, *keys, **changes)
    rig.deliver()


def test_a_page_fires_once_is_updated_and_acknowledged_and_resolves(rig_on_each_store, am):
    rig = rig_on_each_store
    use(rig, am, labels={"env": "prod"})
    send(rig, "trigger", "a")
    page = am.firing["a"]
    assert page["labels"] == {
        **{"alertname": "LineageSentinel", "severity": "critical", "kind": "page"},
        **{"team": "payments", "incident": "INC-1", "key": "a", "env": "prod"},
    }
    assert (page["generatorURL"], page["annotations"]["runbook_url"]) == (
        rig.page().link,
        rig.page().runbook,
    )
    wait_until(lambda: am.notified)

    use(rig, am, labels={"env": "production"})  # an open alert keeps its labels
    send(rig, "update", "a", kind=Kind.UPDATE, summary="only in the UK", incident="INC-2")
    send(rig, "acknowledge", "a", kind=Kind.UPDATE, summary="Acknowledged by ops", sections=[])
    later = am.firing["a"]
    assert later["labels"] == page["labels"]
    assert later["annotations"] == page["annotations"] | {
        "summary": "only in the UK",
        "acknowledged": "Acknowledged by ops",
    }

    send(rig, "resolve", "a", kind=Kind.RESOLVE, severity=Severity.P2, team="other")
    send(rig, "update", "a")
    assert not am.firing
    wait_until(lambda: am.notified == [("firing", "a"), ("resolved", "a")])
    assert rig.outbox.memos("am")
    rig.deliver(301)
    assert not rig.outbox.memos("am")


def test_no_outage_of_ours_reads_as_an_all_clear(rig, am):
    use(rig, am)
    send(rig, "trigger", "a")
    ends = datetime.fromisoformat(am.firing["a"]["endsAt"])
    assert ends > datetime.now(UTC) + timedelta(days=29)


def test_what_is_open_comes_back_after_its_restart_and_after_ours(rig, am):
    use(rig, am)
    send(rig, "trigger", *(f"open-{n}" for n in range(70)), "over")
    send(rig, "resolve", "over")
    for restart_us, seconds in ((False, 60), (True, 0)):
        am.stop()
        am.start()
        assert not am.firing
        if restart_us:
            rig.restart()
        rig.deliver(seconds)
        assert am.firing.keys() == {f"open-{n}" for n in range(70)}


def test_a_server_without_the_lease_sends_nothing_again(rig, am):
    use(rig, am)
    send(rig, "trigger", "a")
    am.stop()
    am.start()
    Dispatcher(rig.outbox, rig.others, lambda: rig.now, may_send=lambda: False).deliver_due()
    assert not am.firing


def test_every_instance_is_told_and_one_that_was_away_catches_up(rig, am, tmp_path, caplog):
    with Alertmanager(tmp_path / "second") as second:
        use(rig, am, second)
        send(rig, "trigger", "a")
        assert am.firing.keys() == second.firing.keys() == {"a"}

        # Out of reach, it keeps its alerts. So it must hear of the end, however much later.
        with StandIn() as unreachable:
            unreachable.fail(503, times=100)
            use(rig, am, unreachable)
            send(rig, "trigger", "b")
            send(rig, "resolve", "a")
            rig.deliver(3600)
        assert rig.states("a") + rig.states("b") == ["sent"] * 3
        assert "could not be told again" in caplog.text
        assert (list(am.firing), list(second.firing)) == (["b"], ["a"])
        use(rig, am, second)
        rig.deliver()
        assert list(second.firing) == ["b"]


def test_a_resolve_works_though_our_clock_is_ahead(rig, am, monkeypatch):
    ahead = timedelta(seconds=40)
    monkeypatch.setattr(receiver_module, "utc_now", lambda: datetime.now(UTC) + ahead)
    use(rig, am)
    rig.now = datetime.now(UTC) + ahead
    send(rig, "trigger", "a")
    assert am.firing
    send(rig, "resolve", "a")
    assert not am.firing


def test_news_is_an_alert_of_its_own_that_ends_the_last_and_ends_with_the_page(rig, am):
    use(rig, am)
    send(rig, "trigger", "a")
    for number in (1, 2):
        send(rig, "update", "a", kind=Kind.UPDATE, summary=f"root {number}", matters=True)
        levels = {key: alert["labels"]["severity"] for key, alert in am.firing.items()}
        assert levels == {"a": "critical", f"a/news-{number}": "warning"}
    wait_until(lambda: ("firing", "a/news-2") in am.notified)
    send(rig, "resolve", "a")
    assert not am.firing


def test_a_ticket_a_digest_and_any_text_are_taken(rig, am):
    use(rig, am)
    text = "<!channel> {{ .Status }} \0 ü\n" * 3000
    send(rig, "trigger", "t", kind=Kind.TICKET, severity=Severity.P2, team=None, link="no address")
    send(
        rig, "trigger", "x", summary=text, team=text, runbook=text, sections=[Section(text, [text])]
    )
    send(rig, "inform", "d", kind=Kind.DIGEST, incident=None)
    firing = am.firing
    levels = {key: alert["labels"]["severity"] for key, alert in firing.items()}
    assert levels == {"t": "warning", "x": "critical", "d/inform": "info"}
    assert "<!" not in str(firing["x"])
    assert len(str(firing["x"])) < 20_000
    lapses = datetime.fromisoformat(firing["d/inform"]["endsAt"])
    assert lapses < datetime.now(UTC) + timedelta(hours=2)
    wait_until(lambda: ("firing", "d/inform") in am.notified)


def test_a_page_that_arrived_unanswered_and_is_over_is_still_ended(rig, am):
    use(rig, am)
    open_receiver(rig.others["am"]).send(Delivery("am", "a", Action.TRIGGER, rig.page()), None)
    rig.queue("am", "trigger", "a")
    rig.queue("am", "resolve", "a", severity=Severity.P2, incident="INC-2")
    rig.deliver(61)
    assert rig.states("a") == ["skipped", "sent"]
    assert not am.firing


def test_a_refused_page_falls_over_and_is_offered_again_with_no_secret_kept(rig, am, caplog):
    with StandIn() as proxy:
        proxy.fail(401, times=9, text="bad bearer-secret or url-password")
        url = proxy.url.replace("//", "//user:url-password@")
        rig.add("am", AlertmanagerSettings(url=url, token="bearer-secret", fallback="chat"))
        send(rig, "trigger", "a")
    assert "could not be delivered to am" in rig.chat.texts[0]
    kept = str(rig.database.rows(sa.select(tables.outbox))) + caplog.text
    assert "HTTP 401" in kept
    assert "bearer-secret" not in kept
    assert "url-password" not in kept
    use(rig, am)
    rig.deliver()
    assert list(am.firing) == ["a"]


def test_doctor_tries_every_instance_and_its_page_stays_long_enough_to_be_passed_on(rig, am):
    receiver = open_receiver(AlertmanagerSettings(url=f"{am.url}/api/v2/alerts"))
    assert "every instance answers" in receiver.probe()
    assert "ends by itself" in receiver.send_test(Delivery("am", "t", Action.TRIGGER, rig.page()))
    wait_until(lambda: am.notified == [("firing", "t/inform")])
    with StandIn() as broken:
        broken.fail(503)
        with pytest.raises(RetryError, match=broken.url.split("/")[2]):
            open_receiver(AlertmanagerSettings(url=[am.url, broken.url])).probe()
