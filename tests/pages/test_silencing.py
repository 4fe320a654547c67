"""Silencing an incident from its page, on a phone."""

from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.store.history import StoredHistory
from tests.pages.browsing import on_first_screen


def kinds_sent(site):
    return [str(one.kind) for one in StoredHistory(site.world.database).notifications("INC-1")]


def test_a_silence_is_shown_says_who_is_next_and_pages_again_when_it_is_ended(site, page):
    page.goto("/incidents/INC-1")
    lead = page.locator(".lead")
    assert "to the secondary (pager) at 2026-03-05 02:35 UTC" in lead.inner_text()
    page.get_by_label("Your name").first.fill("night shift")
    page.get_by_role("button", name="Acknowledge").click()
    page.get_by_label("Why silence it").fill("the gateway is sending it again")
    page.get_by_role("button", name="Silence", exact=True).click()

    assert on_first_screen(page, lead.get_by_text("silenced", exact=True))
    assert "Silenced by night shift until" in lead.inner_text()
    assert "to on-call (pager) at 2026-03-05 03:25 UTC, when SIL-1 ends" in lead.inner_text()
    assert "secondary" not in lead.inner_text()
    assert "the gateway is sending it again" in page.locator("#timeline").inner_text()
    breaches = site.http.get("/api/v1/incidents/INC-1").json()["breaches"]
    assert [one["silenced_by"] for one in breaches] == ["SIL-1"] * 3
    page.goto("/")
    assert "silenced" in page.locator("#open").inner_text()
    assert "INC-1, at raw_payments" in page.locator("#silences").inner_text()

    pages = kinds_sent(site).count("page")
    site.world.now += MINUTE
    page.goto("/incidents/INC-1")
    page.get_by_role("button", name="End SIL-1").click()
    page.get_by_role("button", name="Acknowledge").wait_for()
    assert kinds_sent(site).count("page") == pages + 1
    assert "night shift ended SIL-1" in page.locator("#timeline").inner_text()
