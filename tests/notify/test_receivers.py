import re

import pytest

from lineage_sentinel.config.receivers import SlackSettings
from lineage_sentinel.model.notifications import Kind, Section, incident_in_key
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.notify.text import plain_text
from tests.support.standins import buttons


def test_pagerduty_severity_follows_ours(rig):
    for severity in Severity:
        rig.queue("pager", "trigger", severity, severity=severity)
    rig.deliver()
    severities = [alert["payload"]["severity"] for alert in rig.pager.alerts]
    assert severities == ["critical", "warning", "info"]


def test_an_update_changes_an_open_alert_and_never_opens_one(rig):
    for action in ("update", "trigger"):
        rig.queue("pager", action, "a", severity=Severity.P2)
    rig.queue("pager", "update", "a", summary="new root")
    for action in ("resolve", "update"):
        rig.queue("pager", action, "a")
    rig.deliver()
    assert rig.states("a") == ["skipped", "sent", "sent", "sent", "skipped"]
    update = rig.pager.triggers[1]["payload"]
    assert (update["summary"], update["severity"]) == ("new root", "warning")
    assert len(rig.pager.alerts) == 1


def test_informing_pages_nobody_and_closes_only_itself(rig):
    rig.queue("pager", "trigger", "a")
    rig.queue("pager", "inform", "a")
    rig.deliver()
    assert len(rig.pager.alerts) == 2
    assert list(rig.pager.open_alerts.values()) == rig.pager.pages == rig.pager.alerts[:1]


def test_an_incident_of_500_tables_fits_and_keeps_its_first_step(rig):
    tables = [f"warehouse.finance.<!channel> & ünïcode_{n}" * 4 for n in range(500)]
    sections = [Section("Affected", tables), Section("First step", ["Check the loader."])]
    for receiver in ("pager", "chat"):
        rig.queue(receiver, "trigger", "a", summary="<!here> & " * 500, sections=sections)
    rig.deliver()
    for text in (str(rig.pager.triggers[0]), rig.chat.texts[0]):
        for part in ("ünïcode_0", "Check the loader.", rig.page().runbook, rig.page().link):
            assert part in text
        assert re.search(r"… and \d+ more", text)
    assert not rig.chat.refs
    assert not re.search(r"&(?!amp;|lt;|gt;)", rig.chat.texts[0])


@pytest.mark.parametrize("text", ["", "&" * 5000, "x\n" * 5000], ids=["empty", "long", "tall"])
def test_any_page_is_accepted(rig, text):
    sections = [Section(text, [text]) for _ in range(60)]
    address = f"https://example.com/{text[:200]}"
    fields = {"summary": text, "team": text, "runbook": address, "link": text, "root": None}
    rig.add("buttons", SlackSettings(url=rig.chat.url, signing_secret="secret"))
    key = "a" * 560
    for receiver in ("pager", "chat", "buttons"):
        rig.queue(receiver, "trigger", key, sections=sections, **fields)
    rig.deliver()
    assert rig.states(key) == ["sent"] * 3
    assert [len(buttons(message)) for message in rig.chat.messages] == [0, 2]


def test_plain_text_is_aligned(rig):
    assert plain_text(rig.page()).splitlines() == [
        "P1 PAGE · INC-1 · team payments · 2026-03-02 02:30 UTC",
        "raw.payments: utr is 41% null",
        "",
        "  What broke  utr is 41% null",
        "              usually 3%",
        "  Runbook     https://wiki.example.com/payments",
        "  Incident    https://sentinel.example.com/incidents/INC-1",
    ]


def test_plain_text_wraps_prose_but_no_command(rig):
    command = "`lineage-sentinel backfill plan INC-1`"
    text = plain_text(rig.page(sections=[Section("First step", ["word " * 14 + command])]))
    assert command in text
    assert max(map(len, text.splitlines())) <= 100


def test_plain_text_shows_terminal_controls_instead_of_obeying_them(rig):
    name = "a\x1b[2J\x9b\u202e\rb"
    text = plain_text(rig.page(summary=name, team=name, sections=[Section(name, [name])]))
    assert text.replace("\n", "").isprintable()
    assert r"a\x1b[2J" in text


def test_an_escalation_pages_again_and_a_digest_of_many_sections_pages_nobody(rig):
    sections = [Section(f"Part {n}", [f"warning {n}.{m}" for m in range(99)]) for n in range(20)]
    for receiver in ("pager", "chat"):
        rig.queue(receiver, "trigger", "a")
        rig.queue(receiver, "trigger", "a/secondary", kind=Kind.ESCALATION)
        rig.queue(receiver, "inform", "d", kind=Kind.DIGEST, incident=None, sections=sections)
    rig.deliver()
    assert [page["dedup_key"] for page in rig.pager.pages] == ["a", "a/secondary"]
    headings = [text.splitlines()[0] for text in rig.chat.texts[1:]]
    assert headings == ["P1 ESCALATION · INC-1 · team payments", "DIGEST · team payments"]
    assert all(f"warning {n}.0" in rig.chat.texts[2] for n in range(20))


@pytest.mark.parametrize(
    ("key", "incident"),
    [
        ("a/b/0f3c/INC-7.1/P1", "INC-7"),
        ("INC-1.1/0f3c/INC-72.3/P1/storm", "INC-72"),
        ("a/digest/20260302T090500", None),
    ],
)
def test_the_incident_is_read_from_a_key(key, incident):
    assert incident_in_key(key) == incident
