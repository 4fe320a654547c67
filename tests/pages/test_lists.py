"""The list of incidents, and the filter and Next of each long list, on a phone."""

from lineage_sentinel.model.commands import Merge, Resolve
from lineage_sentinel.queries.incident_search import Search, find_incidents
from tests.pages.browsing import follow
from tests.support.on_call import breaks, mends, paging, silence, write
from tests.support.world import World


def varied(folder):
    world = World(folder, paging({"name": "ledger", "owner": "other"}, reads=["orders", "ledger"]))
    for table in ("orders", "ledger", "scratch", "refunds", "visits"):
        breaks(world, table)
        world.wait(days=1)
    world.command(Merge("ops", "INC-4", "INC-1", "one export"))
    world.command(Resolve("ops", "INC-3", "a throwaway table"))
    mends(world, "visits")
    world.wait(minutes=5)
    return world


def test_each_filter_narrows_the_incidents(tmp_path):
    view = varied(tmp_path).view

    def found(**search):
        return [int(one["id"][4:]) for one in find_incidents(view, Search(**search))["incidents"]]

    assert found() == found(page=99) == found(page=-1) == [5, 4, 3, 2, 1]
    assert found(status="open") == [2, 1]
    assert found(status="resolved") == [5, 3]
    assert (found(status="merged"), found(status="resolved by hand")) == ([4], [3])
    assert found(severity="P1") == [2, 1]
    assert found(team="other") == [2]
    assert found(since="30h") == [5]
    assert found(reached_customers=True, team="data") == [1]
    assert found(q="THROWAWAY table") == [3]
    assert found(q="inc-1") == [1, 4]
    assert found(q="%") == found(q="ledger", team="data") == []


def test_incidents_are_searched_from_the_navigation(tmp_path, phone):
    page, site = phone(varied(tmp_path))
    page.goto("/")
    links = page.get_by_role("navigation", name="Site").get_by_role("link")
    assert len({link.bounding_box()["y"] for link in links.all()}) == 1
    follow(links.get_by_text("Incidents"))
    rows = page.locator("#page li")
    assert "5 incidents" in page.locator("#page").inner_text()
    assert "merged into INC-1" in rows.nth(1).inner_text()

    page.get_by_text("Filters").click()
    page.get_by_label("Status").select_option("open")
    follow(page.get_by_role("button", name="Apply"))
    assert rows.count() == 2
    page.get_by_label("An id, a table").fill("ledger")
    follow(page.get_by_role("button", name="Find"))
    assert page.get_by_label("Status").input_value() == "open"
    follow(rows.get_by_role("link"))
    assert page.url.endswith("/incidents/INC-2")
    refused = site.http.get("/incidents?status=closed")
    assert (refused.status_code, "is not a status" in refused.text) == (400, True)


def test_long_lists_have_a_filter_and_next(tmp_path, phone):
    world = World(tmp_path, paging())
    for number in range(105):
        world.run(f"table_{number:03}", minutes=0)
    for number in range(27):
        write(world, f"table_{number:03}", good=False)
        silence(world, f"table_{number:03}", 600)
    world.wait(minutes=3)
    page, _ = phone(world)

    for path, last in (("/datasets", "101 to 105 of 105"), ("/incidents", "26 to 27 of 27")):
        page.goto(path)
        follow(page.get_by_role("link", name="Next"))
        assert last in page.locator(".pager").inner_text()
        assert not page.get_by_role("link", name="Next").count()

    page.goto("/")
    for name, second in (("open", "26 to 27"), ("quarantines", "11 to 20"), ("silences", "11 to")):
        card = page.locator(f"#{name}")
        follow(card.get_by_role("link", name="Next"))
        assert second in card.locator(".pager").inner_text()
        for words, count in (("nothing like it", 0), ("table_021", 1)):
            card.get_by_role("searchbox").fill(words)
            follow(card.get_by_role("button", name="Filter"))
            assert card.locator("li").count() == count
    assert page.locator("#open li").count() == 1  # one list's filter outlasts another's
