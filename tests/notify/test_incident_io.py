import pytest
import sqlalchemy as sa
from markdown_it import MarkdownIt

from lineage_sentinel.config.receivers import IncidentIoSettings
from lineage_sentinel.model.notifications import Kind, Section
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.store import tables
from tests.support.standins_api import TOKEN, IncidentIoStandIn


@pytest.fixture
def source(rig):
    with IncidentIoStandIn(lambda: rig.now) as made:
        rig.add("io", IncidentIoSettings(url=made.url, token=TOKEN))
        yield made


def test_only_a_page_is_critical_and_all_that_opens_is_closed(rig, source):
    rig.queue("io", "trigger", "a")
    rig.queue("io", "trigger", "t", kind=Kind.TICKET, severity=Severity.P2)
    rig.queue("io", "update", "a", kind=Kind.UPDATE)
    rig.queue("io", "update", "a", kind=Kind.UPDATE, matters=True)
    rig.queue("io", "acknowledge", "a")
    rig.queue("io", "inform", "d", kind=Kind.DIGEST)
    rig.deliver()
    levels = {alert["deduplication_key"]: alert["metadata"]["severity"] for alert in source.alerts}
    assert levels == {"a": "critical", "t": "warning", "a/news-1": "warning", "d/inform": "info"}
    page = source.alerts[0]
    assert (page["metadata"]["team"], page["source_url"]) == ("payments", rig.page().link)
    assert TOKEN not in str(rig.database.rows(sa.select(tables.outbox)))
    rig.queue("io", "resolve", "a", "t")
    rig.queue("io", "update", "a")
    rig.deliver()
    assert not source.open_alerts


def test_an_update_opens_nothing_at_a_new_source(rig, source):
    rig.queue("io", "trigger", "a")
    rig.deliver()
    rig.add("io", IncidentIoSettings(url=f"{source.url}2", token=TOKEN))
    rig.queue("io", "update", "a")
    rig.deliver()
    assert rig.states("a") == ["sent", "skipped"]


@pytest.mark.parametrize("times", [1, 20_000])
def test_markdown_stays_text_and_fits(rig, source, times):
    text = "```\n````\n![a](https://example.com/x) <b>é</b> [c](https://example.com)\n" * times
    sections = [Section(text, [text]) for _ in range(3)]
    runbook = "https://example.com/a>)[b](https://example.com/c"
    rig.queue("io", "trigger", "a", summary=text, sections=sections, runbook=runbook)
    rig.deliver()
    shown = MarkdownIt().render(source.alerts[0]["description"])
    assert ("<img" in shown, "<b>" in shown, shown.count("<a ")) == (False, False, 1)


def test_a_storm_keeps_to_the_limit(rig, source):
    rig.queue("io", "trigger", *map(str, range(130)), severity=Severity.P2)
    for _ in range(16):
        rig.deliver(5)
    assert [request.status for request in source.requests] == [202] * 130


def test_a_refused_page_falls_over_and_a_token_in_the_url_is_masked(rig, source, caplog):
    rig.add("io", IncidentIoSettings(url=f"{source.url}?token=an-old-token", fallback="chat"))
    rig.queue("io", "trigger", "a")
    rig.deliver()
    assert "could not be delivered to io" in rig.chat.texts[0]
    assert "an-old-token" not in caplog.text + str(rig.outbox.states(["a"]))
