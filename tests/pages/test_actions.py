"""Each action on the pages, on a phone, and that a double tap does it once."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.pages.browsing import double_tap, fields_of, follow, news, opened
from tests.support.on_call import breaks, paging, write
from tests.support.payments import night
from tests.support.world import World, at, name, project
from tests.web.guarded import serving


def actions(http, kind):
    return [one for one in http.get("/api/v1/actions").json()["actions"] if one["action"] == kind]


def held(http):
    holds = http.get("/api/v1/quarantines").json()["quarantines"]
    return [(hold["dataset"]["name"], hold["windows"][0]["start"][:10]) for hold in holds]


def two_incidents(folder):
    world = World(folder, paging())
    breaks(world, "raw")
    breaks(world, "mart", ["raw"])
    world.wait(minutes=40)
    breaks(world, "other")
    return world


def test_holds_are_released_from_now_the_incident_and_the_table(world, phone):
    night(world, 3, missing=0.34)
    page, site = phone(world)
    assert len(held(site.http)) == 6

    def release(row, what):
        opened(row, "Release")
        row.get_by_label("What to release").select_option(label=what)
        row.get_by_label("Why it is right").fill("a guest checkout has no merchant")
        double_tap(page, row.get_by_role("button", name="Release"))

    page.goto("/")
    release(page.locator("#quarantines li", has_text="merchant_payouts"), "2026-03-04")
    assert (page.url, news(page)) == (f"{site.url}/", "Released the write of merchant_payouts")
    assert ("merchant_payouts", "2026-03-04") not in held(site.http)
    assert ("merchant_payouts", "2026-03-05") in held(site.http)

    page.goto("/incidents/INC-1")
    release(page.locator("#quarantines li", has_text="stg_payments"), "All 2 held writes")
    assert news(page) == "Released 2 writes of stg_payments"
    assert "a guest checkout has no merchant" in page.locator("#timeline").inner_text()

    page.goto("/dataset?name=raw_payments")
    release(page.locator("#quarantines li"), "All 2 held writes")
    assert page.locator("h1").inner_text() == "raw_payments"
    assert held(site.http) == [("merchant_payouts", "2026-03-05")]
    assert len(actions(site.http, "release")) == 3


def test_a_release_leaves_a_write_that_was_held_after_the_page_was_shown(world, serve):
    form = {"dataset": "name=raw_payments", "reason": "fine"}
    (shown,) = (hold.write for hold in world.view.state.holds[name("raw_payments")])
    night(world, 3, missing=0.34)
    http = serve(world)
    assert http.post("/quarantines/release", data=form).status_code == 400
    assert http.post("/quarantines/release", data=form | {"writes": shown}).is_success
    assert [day for table, day in held(http) if table == "raw_payments"] == ["2026-03-05"]


def test_a_new_level_is_accepted_and_a_one_off_is_marked_as_expected(tmp_path, phone):
    tables = ("orders", "refunds", "visits")
    world = World(tmp_path, project({"name": "*s", "volume": {"expected": 1000}}, reads=["*"]))
    for day, rows in enumerate((1000, 4000)):
        for hour, table in enumerate(tables):
            world.run(table, rows=rows, start=at(day, f"0{hour}:00"))
    world.wait(minutes=5)
    page, site = phone(world)

    for table, path in (("orders", "/incidents/INC-1"), ("refunds", "/dataset?name=refunds")):
        page.goto(path)
        form = opened(page, "Accept a new baseline")
        form.get_by_label("Why it has changed").fill("a new market")
        double_tap(page, form.get_by_role("button", name="Accept"))
        assert news(page) == f"Accepted a new level of volume for {table}"
        assert not page.get_by_text("Accept a new baseline").count()

    page.goto("/incidents/INC-3")
    page.get_by_label("Why it was expected").fill("a sale")
    double_tap(page, page.get_by_role("button", name="This was expected"))
    assert news(page).startswith("INC-3 is resolved as expected")
    assert site.http.get("/api/v1/quarantines").json()["quarantines"] == []


def test_a_silence_has_any_length_and_a_refusal_keeps_what_was_typed(world, http, page):
    def ends():
        return [one["end"] for one in http.get("/api/v1/silences").json()["silences"]]

    page.goto("/incidents/INC-1")
    form = page.locator("#act")
    form.get_by_label("Why silence it").fill("   ")
    form.get_by_label("For, such as").fill("a while")
    form.get_by_label("Your name").fill("night shift")
    follow(form.get_by_role("button", name="Silence"))
    assert page.locator("h1").inner_text() == "That was not done"
    assert "'a while'" in page.get_by_role("alert").inner_text()
    page.get_by_label("For how long").fill("3d 90m")
    follow(page.get_by_role("button", name="Try again"))
    assert "give a reason" in page.get_by_role("alert").inner_text()
    assert page.get_by_label("For how long").input_value() == "3d 90m"
    assert page.get_by_label("Your name").input_value() == "night shift"
    page.get_by_label("Reason").fill("the gateway is down")
    double_tap(page, page.get_by_role("button", name="Try again"))
    assert news(page).startswith("SIL-1 silences INC-1")
    assert ends() == [(world.now + timedelta(days=3, minutes=90)).isoformat()]

    page.goto("/")
    double_tap(page, page.get_by_role("button", name="End SIL-1"))
    assert news(page) == "SIL-1 has ended"

    page.goto("/incidents/INC-1")
    form.get_by_label("Why silence it").fill("until the fix is out")
    form.get_by_label("Or else until").fill("2026-03-09T08:30")
    double_tap(page, form.get_by_role("button", name="Silence"))
    assert ends() == ["2026-03-09T08:30:00+00:00"]


def test_an_incident_is_split_and_another_is_merged_with_no_green_tick(tmp_path, phone):
    page, site = phone(two_incidents(tmp_path))
    page.goto("/incidents/INC-1")
    form = opened(page, "Split off a table")
    assert form.locator("option").all_inner_texts() == ["Choose", "mart"]
    form.get_by_label("The new root").select_option(label="mart")
    double_tap(page, form.get_by_role("button", name="Split"))
    assert news(page) == "mart is now the root of INC-3"

    page.goto("/incidents/INC-2")
    form = opened(page, "Merge into another incident")
    form.get_by_label("The one that stays").select_option(label="INC-1: raw")
    assert form.get_by_label("Why they are one").get_attribute("required") is not None
    form.get_by_label("Why they are one").fill("one export feeds both")
    double_tap(page, form.get_by_role("button", name="Merge"))
    assert news(page) == "INC-2 is now part of INC-1"
    assert "one export feeds both" in page.locator("#timeline").inner_text()

    page.goto("/incidents/INC-2")
    assert "merged into INC-1" in page.locator(".lead .line").inner_text()
    assert not page.locator(".lead .good, #affected .good").count()
    assert [len(actions(site.http, kind)) for kind in ("split", "merge")] == [1, 1]


def test_resolving_by_hand_needs_a_reason_and_leaves_a_warning(http, page):
    assert http.post("/incidents/INC-1/resolve", data={"reason": " "}).status_code == 409
    page.goto("/incidents/INC-1")
    form = opened(page, "Resolve by hand")
    form.get_by_label("Why resolve it").fill("the vendor is on it")
    double_tap(page, form.get_by_role("button", name="Resolve"))
    page.reload()
    assert "web resolved it, but its root is still broken" in page.locator(".lead").inner_text()
    assert not page.locator(".lead .good, #affected .good").count()
    for path in ("/", "/incidents", "/handoff", "/incidents/INC-1/retro"):
        page.goto(path)
        assert "resolved by hand, still broken" in page.locator("main").inner_text(), path
        assert not page.locator(".tick, .badge.good").count(), path


def test_the_warning_stays_once_the_root_is_good_but_older_data_is_not(world, serve):
    night(world, 3)
    http = serve(world)
    http.post("/incidents/INC-1/resolve", data={"reason": "not worth a backfill"})
    incident = http.get("/api/v1/incidents/INC-1").json()
    assert (incident["status"], incident["standing"]) == ("resolved", "resolved by hand")
    assert "before anything showed that its data was repaired" in incident["warning"]
    assert incident["warning"] in http.get("/incidents/INC-1").text


def test_a_table_of_a_wide_incident_is_split_off_from_its_list(tmp_path, phone):
    world = World(tmp_path, paging())
    write(world, "raw", good=False)
    for number in range(102):
        write(world, f"mart_{number}", ["raw"], good=False)
    world.wait(minutes=3)
    page, _ = phone(world)
    page.goto("/incidents/INC-1")
    follow(opened(page, "Split off a table").get_by_role("link"))
    follow(page.get_by_role("link", name="Next"))
    assert "101 to 103 of 103" in page.locator(".pager").inner_text()
    page.get_by_label("Filter the tables").fill("MART_77")
    follow(page.get_by_role("button", name="Filter"))
    assert page.locator("#tables li").count() == 1
    double_tap(page, opened(page, "Split off").get_by_role("button"))
    assert news(page) == "mart_77 is now the root of INC-2"


@pytest.mark.parametrize("other_name", [False, True], ids=["the same form", "another person's"])
def test_a_form_that_reaches_two_servers_at_once_is_carried_out_once(world, site, other_name):
    form = fields_of(site.http.get("/incidents/INC-1").text) | {"reason": "outage", "for": "1h"}
    forms = [form, form | {"by": "day shift"} if other_name else form]
    with serving(world) as standby, ThreadPoolExecutor(2) as pool:
        clients = [site.http, standby.http]

        def post(http, data):
            return http.post("/incidents/INC-1/silence", data=data, follow_redirects=False)

        assert [answer.status_code for answer in pool.map(post, clients, forms)] == [303, 303]
    assert len(site.http.get("/api/v1/silences").json()["silences"]) == 1 + other_name
