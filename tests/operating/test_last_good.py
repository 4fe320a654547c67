"""One team's mistake holds back that team's change, and nobody else's."""

import json

import pytest

from lineage_sentinel.config.loader import SERVING, ProjectError
from lineage_sentinel.server.reloading import ProjectWatch
from lineage_sentinel.store.good_files import good_files
from tests.operating.site import serving, write
from tests.operating.test_reloading import loaded_by
from tests.pages.browsing import on_first_screen, tab
from tests.pages.conftest import browser  # noqa: F401
from tests.support.warehouses import ANY_ROWS
from tests.support.world import World, name
from tests.web import guarded

SUITE = json.dumps({"name": "s", "expectations": [ANY_ROWS]})


def contract(team, rows, **more):
    return {"datasets": [{"name": team, "owner": team, "volume": {"expected": rows}} | more]}


def routing(team, page=None, receiver=None):
    own = {receiver or f"{team}-pager": {"type": "console"}}
    return {"receivers": own, "teams": {team: {"page": page or next(iter(own))}}}


@pytest.fixture
def folder(tmp_path):
    for team in ("ads", "books", "cars"):
        write(tmp_path, f"expectations/{team}.yml", contract(team, 1))
        write(tmp_path, f"routing/{team}.yml", routing(team))
    return tmp_path


def rows(project):
    volumes = {
        team: project.rules.contract([name(team)]).volume for team in ("ads", "books", "cars")
    }
    return {team: volume.expected for team, volume in volumes.items() if volume}


def held(watch):
    return sorted({mistake.file for mistake in watch.mistakes})


@pytest.mark.parametrize(
    "mistake",
    [
        "datasets: [",
        b"\xff\x00\xfe",
        {"datasets": [{"name": "ads", "volum": {}}]},
        contract("ads", 2, suite="missing.json"),
        contract("ads", "${NOT_SET_ANYWHERE}"),
        contract("cars", 9),  # it disagrees with a file that has not changed
    ],
)
def test_a_file_with_a_mistake_stays_as_it_was_and_the_others_load(folder, mistake):
    watch = ProjectWatch(folder, SERVING)
    if isinstance(mistake, bytes):
        (folder / "expectations/ads.yml").write_bytes(mistake)
    else:
        write(folder, "expectations/ads.yml", mistake)
    for change in (2, 3):
        write(folder, "expectations/books.yml", contract("books", change))
        (loaded,) = loaded_by(watch)
        assert rows(loaded) == {"ads": 1, "books": change, "cars": 1}
        assert held(watch) == ["expectations/ads.yml"]
    write(folder, "expectations/ads.yml", contract("ads", 4))
    assert (rows(*loaded_by(watch))["ads"], watch.mistakes) == (4, [])


def test_removing_a_receiver_that_another_team_uses_is_the_removers_mistake(folder):
    write(folder, "routing/books.yml", routing("books", page="ads-pager"))
    watch = ProjectWatch(folder, SERVING)
    write(folder, "routing/ads.yml", routing("ads", receiver="renamed"))
    write(folder, "routing/books.yml", routing("books", page="ads-pager", receiver="new"))
    (loaded,) = loaded_by(watch)
    assert loaded.receivers.keys() == {"ads-pager", "new", "cars-pager"}
    (mistake,) = watch.mistakes
    assert str(mistake).startswith("routing/ads.yml: would break routing/books.yml:")


def test_a_change_that_needs_one_that_is_held_back_waits_for_it(folder):
    watch = ProjectWatch(folder, SERVING)
    write(folder, "routing/new.yml", "teams: {new: {pge: ads-pager}}")
    write(folder, "expectations/ads.yml", contract("ads", 2, inform="new"))
    assert not loaded_by(watch)
    assert held(watch) == ["expectations/ads.yml", "routing/new.yml"]


def test_a_file_that_is_renamed_with_a_mistake_keeps_its_checks(folder):
    watch = ProjectWatch(folder, SERVING)
    (folder / "expectations/ads.yml").unlink()
    write(folder, "expectations/adverts/all.yml", "datasets: [")
    write(folder, "expectations/books.yml", contract("books", 2))
    assert rows(*loaded_by(watch)) == {"ads": 1, "books": 2, "cars": 1}
    (folder / "expectations/adverts/all.yml").unlink()
    assert rows(*loaded_by(watch)) == {"books": 2, "cars": 1}


def test_two_broken_suites_hold_back_no_third_team_and_its_new_suite(folder):
    for team in ("ads", "books"):
        write(folder, f"expectations/{team}.yml", contract(team, 1, suite=f"{team}.json"))
        write(folder, f"expectations/{team}.json", SUITE)
    watch = ProjectWatch(folder, SERVING)
    write(folder, "expectations/ads.json", "{")
    (folder / "expectations/books.json").unlink()
    write(folder, "expectations/cars.yml", contract("cars", 2, suite="../gx/cars.json"))
    write(folder, "gx/cars.json", SUITE)
    (loaded,) = loaded_by(watch)
    assert (rows(loaded)["cars"], len(loaded.suites)) == (2, 3)
    assert held(watch) == ["expectations/ads.json", "expectations/books.json"]


def test_a_group_that_is_removed_loses_its_rights_though_its_file_has_a_typo(folder):
    def settings(*groups, **more):
        given = {"issuer": "https://login.example.com", "client_id": "a", "client_secret": "b"}
        sign_in = given | {"groups": {group: {"may": "read"} for group in groups}}
        tokens = {"producers": {"token": "t" * 16, "may": "send"}}
        top = {"url": "https://a.example.com", "tokens": tokens, "sign_in": sign_in}
        write(folder, "sentinel.yml", top | more)

    settings("stays", "goes")
    watch = ProjectWatch(folder, SERVING)
    settings("stays", timezne="UTC")
    assert [list(one.sign_in.groups) for one in loaded_by(watch)] == [["stays"]]
    write(folder, "sentinel.yml", "{")
    write(folder, "expectations/books.yml", contract("books", 2))
    assert [list(one.sign_in.groups) for one in loaded_by(watch)] == [["stays"]]


def test_a_server_starts_with_the_last_good_contracts_but_on_no_broken_routing(
    folder, database_url
):
    write(folder, "sentinel.yml", {"database": database_url})
    write(folder, "expectations/ads.yml", "datasets: [")
    with pytest.raises(ProjectError):
        ProjectWatch(folder, SERVING)
    write(folder, "expectations/ads.yml", contract("ads", 1))
    with serving(folder) as site:
        site.write("expectations/ads.yml", contract("ads", 2))
        site.reload()
    write(folder, "expectations/ads.yml", "datasets: [")
    write(folder, "expectations/books.yml", contract("books", 3))
    for _ in range(2):
        with serving(folder) as site:
            assert rows(site.service.project) == {"ads": 2, "books": 3, "cars": 1}
            assert site.metric("sentinel_project_broken") == 1
            assert sorted(good_files(site.service.database))[-1] == "expectations/cars.yml"
    write(folder, "routing/cars.yml", "teams: [")
    with pytest.raises(ProjectError, match=r"routing/cars\.yml"):
        ProjectWatch(folder, SERVING)


def test_now_shows_the_mistake_in_place_of_a_green_tick(folder, browser):  # noqa: F811
    world = World(folder)
    world.run("ads")
    with guarded.serving(world) as site, tab(browser, site.http) as page:
        site.service.watch = watch = ProjectWatch(folder, SERVING)
        write(folder, "routing/ads.yml", "teams:\n  ads: {pge: <b>}")
        loaded_by(watch)
        page.goto("/")
        mistake = page.locator("#mistakes li")
        assert mistake.inner_text().startswith("routing/ads.yml:2 teams: unknown key 'pge'")
        assert on_first_screen(page, mistake) and not page.locator(".tick").count()
        assert page.get_by_text("No server can start until this is mended").is_visible()
