"""What a phone's first screen of an incident has, and where its links land."""

import threading

from lineage_sentinel.server.questions import Questions
from lineage_sentinel.web.pages import incidents
from tests.pages.browsing import on_first_screen
from tests.support.on_call import breaks, paging
from tests.support.world import World


def test_every_consumer_of_the_highest_tier_is_counted(tmp_path, phone):
    tiers = {"app": "T0", "billing": "T0", "portal": "T0", "wiki": "T1"}
    consumers = [{"name": name, "tier": tier, "reads": ["raw"]} for name, tier in tiers.items()]
    world = World(tmp_path, paging(consumers=consumers))
    breaks(world, "raw")
    assert world.pages[0].summary.endswith("; affects app (T0) and 2 more T0 consumers")
    page, _ = phone(world)
    page.goto("/incidents/INC-1")
    assert on_first_screen(page, page.get_by_text("Affects app (T0) and 2 more T0 consumers."))


def test_acknowledge_is_on_the_first_screen_whatever_the_names(tmp_path, phone):
    def long(start, gap="_"):
        return f"{start}{f'{gap}WIDE{gap}merchant{gap}settlement' * 9}"[:119] + "z"

    table, mart, column, team = long("lake.raw"), long("lake.mart"), long("id"), long("team", "-")
    consumers = [{"name": long(name, " "), "tier": "T0", "reads": [mart]} for name in "abc"]
    rules = paging(consumers=consumers)
    rules["teams"][team] = {"page": "pager", "secondary": "second"}
    rules["datasets"] = [{"name": "*", "owner": team, "runbook": "https://wiki.example.com"}]
    world = World(tmp_path, rules)
    for name, reads in ((table, []), (mart, [table])):
        world.run(name, reads)
        world.test(name, **{column: False})
    world.wait(minutes=3)
    page, _ = phone(world)

    for path in ("/", "/incidents", "/incidents/INC-1/plan", "/incidents/INC-1"):
        page.goto(path)
        page.locator(".card").first.wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    button = page.get_by_role("button", name="Acknowledge")
    assert on_first_screen(page, button)
    assert on_first_screen(page, page.locator(".lead").get_by_text("and 2 more"))
    assert page.locator(".facts").get_by_role("link", name=table).count()
    box = button.bounding_box()
    with page.expect_navigation():
        page.mouse.click(box["x"] + 5, box["y"] + 5)
    assert page.get_by_text("Acknowledged by web").is_visible()


def test_the_notices_link_lands_on_them_after_a_slow_plan_whose_ids_do_not_wrap(page, monkeypatch):
    go_on, ask = threading.Event(), Questions.ask
    monkeypatch.setattr(incidents, "_INLINE_TABLES", 0)
    monkeypatch.setattr(Questions, "ask", lambda *one: go_on.wait(30) and ask(*one))
    page.goto("/incidents/INC-1")
    page.get_by_role("link", name="Notices").click()
    assert page.locator("h1").inner_text() == "Working it out"
    page.wait_for_url(lambda url: url.endswith("again=1#notices"))
    go_on.set()
    notices = page.locator("#notices h2")
    notices.wait_for()
    page.wait_for_load_state()
    assert page.url.endswith("#notices")
    assert on_first_screen(page, notices)

    lines_of_id = """code => {
        const walker = document.createTreeWalker(code, NodeFilter.SHOW_TEXT), range = new Range();
        while (!walker.nextNode().data.includes("INC-1"));
        const text = walker.currentNode, start = text.data.indexOf("INC-1");
        range.setStart(text, start); range.setEnd(text, start + 5);
        return range.getClientRects().length;
    }"""
    for width in range(280, 480, 10):
        page.set_viewport_size({"width": width, "height": 640})
        assert page.locator("code", has_text="backfill apply").evaluate(lines_of_id) == 1, width
