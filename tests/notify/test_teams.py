import pytest

from lineage_sentinel.config.receivers import TeamsSettings
from lineage_sentinel.model.notifications import Kind, Section
from lineage_sentinel.model.severity import Severity
from tests.support.standins import TeamsStandIn


@pytest.fixture
def teams(rig):
    with TeamsStandIn(lambda: rig.now) as flow:
        rig.add("teams", TeamsSettings(url=flow.url, connection="bot", fallback="pager"))
        yield flow
        assert not flow.dropped


def test_each_delivery_is_a_card_that_says_what_it_is(rig, teams):
    for action, kind in (("trigger", "page"), ("update", "update"), ("resolve", "resolve")):
        rig.queue("teams", action, "a", kind=Kind(kind))
    rig.deliver()
    rig.queue("teams", "trigger", "b", kind=Kind.TICKET, severity=Severity.P2)
    rig.queue("teams", "inform", "d", kind=Kind.DIGEST, incident=None)
    rig.deliver()
    headings = [text.split(" · ")[0] for text in teams.texts]
    assert headings == ["P1 PAGE", "P1 UPDATE", "RESOLVED", "P2 TICKET", "DIGEST"]
    assert "What broke\nutr is 41% null\nusually 3%" in teams.texts[0]
    opened = [action["url"] for action in teams.cards[0]["actions"]]
    assert opened == [rig.page().runbook, rig.page().link]


def test_markdown_stays_text_and_no_function_or_script_is_offered(rig, teams):
    name = "[a](https://example.com) **b** _c_"
    summary = f"{name} {{{{DATE(2026-01-01T00:00:00Z)}}}}"
    rig.queue("teams", "trigger", "a", summary=summary, runbook="javascript:alert(1)")
    rig.deliver()
    assert name in teams.texts[0]
    assert "{{DATE" not in teams.texts[0]
    assert [action["title"] for action in teams.cards[0]["actions"]] == ["Incident"]


@pytest.mark.parametrize("text", ["", '"' * 9000, "😀\n" * 5000], ids=["empty", "long", "tall"])
def test_any_page_fits(rig, teams, text):
    address = f"https://example.com/{'a' * 980}"
    sections = [Section(text, [text], is_code=True) for _ in range(60)]
    fields = {"summary": text, "team": text, "runbook": address, "link": address}
    rig.queue("teams", "trigger", "a", sections=sections, **fields)
    rig.deliver()
    assert len(teams.cards) == 1


def test_receivers_of_one_connection_keep_to_its_limit_together(rig, teams):
    rig.add("second", TeamsSettings(url=f"{teams.url}#2", connection="bot"))
    for name in ("teams", "second"):
        rig.queue(name, "trigger", *(f"{name}{n}" for n in range(15)), severity=Severity.P2)
    for _ in range(50):
        rig.deliver(9)
    assert len(teams.cards) == 30


def test_in_a_storm_old_updates_give_way_so_that_the_resolve_is_not_late(rig, teams):
    rig.queue("teams", "trigger", "a")
    for number in range(40):
        rig.queue("teams", "update", "a", summary=f"update {number}", matters=number == 20)
    rig.queue("teams", "resolve", "a", kind=Kind.RESOLVE, summary="over")
    for _ in range(15):
        rig.deliver(9)
    assert [text.splitlines()[1] for text in teams.texts[-3:]] == ["update 20", "update 39", "over"]


def test_a_refused_page_falls_over_and_the_signature_is_masked(rig, teams, caplog):
    teams.fail(401, text=f"bad signature in {teams.path}")
    rig.queue("teams", "trigger", "a")
    rig.deliver()
    assert len(rig.pager.pages) == 1
    assert "standInSignature" not in caplog.text + str(rig.outbox.states(["a"]))
