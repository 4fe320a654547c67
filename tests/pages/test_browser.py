"""On-call's way through the pages, in Chromium, with scripts switched off."""

import threading
from urllib.parse import urlsplit

import pytest

from lineage_sentinel.server.questions import Questions
from tests.pages.browsing import SIZES, on_first_screen, tab


@pytest.mark.parametrize("page", SIZES, indirect=True)
def test_from_the_link_in_a_page_to_acknowledging_the_plan_and_the_notice(world, http, page):
    page.goto(urlsplit(world.pages[0].link).path)
    heading, button = page.locator("h1"), page.get_by_role("button", name="Acknowledge")
    assert heading.inner_text() == "raw_payments has missing values in merchant_id"
    assert on_first_screen(page, page.get_by_text("Look at the gateway's export"))
    assert on_first_screen(page, button)

    page.get_by_label("Your name").first.fill("night shift")
    button.click()
    assert page.get_by_role("status").inner_text() == "INC-1 acknowledged"
    assert http.get("/api/v1/incidents/INC-1").json()["acknowledged_by"] == "night shift"
    page.reload()
    assert page.get_by_text("Acknowledged by night shift").is_visible()
    assert not page.get_by_role("status").count()

    page.get_by_role("link", name="Plan", exact=True).click()
    steps = http.get("/api/v1/incidents/INC-1/plan").json()["steps"]
    assert page.locator("#plan ol b").all_inner_texts() == [one["job"]["name"] for one in steps]
    assert "0 of 6 runs done" in page.locator("#plan").inner_text()
    page.get_by_role("link", name="Notices").click()
    assert on_first_screen(page, page.get_by_text("A data issue in your payout statements"))


def test_the_keyboard_alone_acknowledges(http, page):
    page.goto("/incidents/INC-1")
    for key in ("Tab", "Enter", "Tab", "Tab", "Tab", "Enter"):  # skip, runbook, name, button
        page.keyboard.press(key)
    page.get_by_text("Acknowledged by web").wait_for()
    assert http.get("/api/v1/incidents/INC-1").json()["acknowledged_by"] == "web"


def test_the_review_records_answers_and_shows_the_edit(http, page):
    page.goto("/review")
    page.get_by_role("group", name="Did it need action?").get_by_label("No").check()
    page.get_by_label("Delete").check()
    page.get_by_role("button", name="Record").click()
    assert "null_rate" in page.locator("#edits pre").inner_text()
    (alert,) = http.get("/api/v1/reports/review").json()["alerts"]
    assert alert["decision"] == "delete"
    assert list(alert["answers"].values()) == [False, None, None, None]


def test_no_page_is_wider_than_the_screen(browser, reading):
    parts = [f"/incidents/INC-1{part}" for part in ("", "/tables", "/plan", "/retro")]
    others = ["/", "/datasets", "/dataset?name=stg_payments", "/coverage", "/review", "/handoff"]
    with tab(browser, reading, "phone") as page:
        for path in (*parts, *others, "/fever"):
            page.goto(path)
            page.locator(".card").first.wait_for()
            for size in SIZES.values():
                page.set_viewport_size(size)
                assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], path


def test_a_slow_plan_holds_up_nothing_and_appears_by_itself(http, page, monkeypatch):
    go_on, ask = threading.Event(), Questions.ask
    monkeypatch.setattr(Questions, "ask", lambda *one: go_on.wait(30) and ask(*one))
    assert page.goto("/incidents/INC-1/plan#notices").status == 202
    assert http.post("/api/v1/incidents/INC-1/ack", json={}).is_success
    go_on.set()
    assert "your payout statements" in page.locator("#notices").inner_text()


def test_a_form_on_another_site_does_nothing(reading, browser):
    with browser.new_page() as page:
        action = f"{reading.base_url}/incidents/INC-1/ack"
        page.set_content(f'<form method="post" action="{action}"><button>Go</button></form>')
        with page.expect_response(action) as answer:
            page.click("button")
        assert answer.value.status == 403
    assert reading.get("/api/v1/incidents/INC-1").json()["acknowledged_by"] is None
