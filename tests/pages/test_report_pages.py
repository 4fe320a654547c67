"""What the reports say, in Chromium on a phone."""

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.model.commands import AddSilence
from lineage_sentinel.model.names import Name
from tests.pages.browsing import tab
from tests.reports import test_retro_story as stories
from tests.reports.pasting import paste
from tests.reports.test_edits import BLOCK, alerted
from tests.support.world import NAMESPACE, World, at, name, project

STAGING = "postgres://staging:5432"
COUNTED = {"name": "orders", "volume": {"expected": 1000}}


def in_folder(folder):
    return lambda rules, **options: World(folder, rules, **options)


def facts(page):
    names, values = (page.locator(f".facts {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def read(page, path, part="main"):
    page.goto(path)
    page.locator(".card").first.wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    return " ".join(page.locator(part).inner_text().split())


def test_the_retro_of_a_report_names_the_silenced_check_and_proposes_none(phone, tmp_path):
    page, _ = phone(stories.reported_days_later(in_folder(tmp_path), silenced=True))

    read(page, "/incidents/INC-2/retro")

    said = facts(page)
    assert (said["Fired"], said["Silenced"]) == ("yes", "SIL-1 kept INC-1 from everybody")
    assert said["INC-1"].startswith("null_rate on email at raw")
    assert not page.locator("pre").count()


def test_the_retro_of_a_late_table_is_no_sooner_than_its_onset(phone, tmp_path):
    page, _ = phone(stories.late(in_folder(tmp_path)))

    read(page, "/incidents/INC-1/retro")

    said = facts(page)
    assert said["When"] == f"{said['Onset']}, {said['Onset to detection']} sooner"


def test_the_retros_of_merged_incidents_agree(phone, tmp_path):
    page, _ = phone(stories.merged(in_folder(tmp_path)))

    assert "part of INC-2" in read(page, "/incidents/INC-1/retro", "h1")
    part = facts(page)
    assert "too loose" not in read(page, "/incidents/INC-2/retro")
    assert facts(page) == part


def test_the_review_gives_one_edit_that_can_be_pasted(phone, tmp_path):
    page, _ = phone(alerted(in_folder(tmp_path), tmp_path, {"a.yml": BLOCK}, "downgrade"))

    heading = read(page, "/review", "#edits h2")
    paste(tmp_path, heading, page.locator("#edits pre").inner_text())

    severity = load_project(tmp_path).rules.contract([name("orders")]).severity
    assert severity == {"freshness": "P3", "outcome": "P2", "volume": "P2"}


def test_a_second_reviewer_erases_nothing(browser, http, page):
    def record(tab, by, note="", **answers):
        tab.locator("#INC-1").get_by_label("Your name").fill(by)
        if note:
            tab.get_by_label("Note").fill(note)
        for question, answer in answers.items():
            tab.locator(f"[type=radio][name={question}][value={answer}]").check()
        tab.get_by_role("button", name="Record").click()
        (alert,) = http.get("/api/v1/reports/review").json()["alerts"]
        return alert

    with tab(browser, http) as empty, tab(browser, http) as stale:
        for one in (page, empty, stale):
            one.goto("/review")
        first = record(page, "day shift", "a resend", needed_action="no")
        assert record(empty, "night shift") == first
        assert "Nothing new to record" in empty.get_by_role("status").inner_text()

        both = record(stale, "night shift", "slow", needed_action="yes", runbook_useful="yes")
        assert "day shift answered first" in stale.get_by_role("status").inner_text()
        assert list(both["answers"].values()) == [False, None, True, None]
        assert both["note"] == "a resend / night shift: slow"
        assert "by day shift, night shift" in stale.locator("#INC-1").inner_text()

        changed = record(stale, "night shift", needed_action="yes")
        assert (changed["answers"]["needed_action"], changed["note"]) == (True, both["note"])


def test_a_namespace_is_shown_wherever_the_name_alone_would_mislead(phone, tmp_path):
    world = World(tmp_path, project(COUNTED, reads=["orders"]))
    world.load(project(COUNTED, {"name": "users", "volume": True}, reads=["orders"]))
    for namespace in (NAMESPACE, STAGING):
        world.run(Name(namespace, "orders"), job=namespace, rows=1)
    world.run("users", ["orders"])
    world.wait(minutes=5)
    world.command(AddSilence("migration", "*", "moving it", at(2), namespace=STAGING))
    page, _ = phone(world)

    for path in ("/", "/handoff", "/review", "/coverage", "/fever"):
        said = read(page, path)
        assert f"orders in {NAMESPACE}" in said, path
        assert f"orders in {STAGING}" in said, path
        assert f"users in {NAMESPACE}" not in said, path
    for path in ("/", "/handoff"):
        assert f"* in {STAGING}" in read(page, path), path
    assert "on, with its defaults" in read(page, "/handoff", "#changes")
    assert f"orders in {NAMESPACE}" in read(page, "/incidents/INC-1/retro", "h1")
    assert f"orders in {NAMESPACE}" in read(page, "/incidents/INC-1", "h1")


def test_a_young_store_claims_nothing_of_the_time_before_it(phone, tmp_path):
    rules = project({"name": "orders", "freshness": {"max_age": "1d"}}, reads=["orders"])
    world = World(tmp_path, rules, start=at(0, "09:00"))
    world.run("orders")
    world.run("users")
    page, _ = phone(world)

    assert "1 of 1 watched day with no trouble" in read(page, "/fever")
    squares = page.locator("tbody").get_by_role("img").all()
    assert [one.get_attribute("aria-label") for one in squares] == ["ok", "written, not checked"]
    assert "Not late since 2026-03-02 09:06" in read(page, "/dataset?name=orders")
    audit = read(page, "/review?since=91d")
    assert "since watching began at 2026-03-02 09:00" in audit
    assert [page.locator(f"#{one} tbody tr").count() for one in ("weeks", "trend")] == [1, 1]


def test_coverage_shows_a_mistake_in_an_alert_test_and_filters_its_long_list(phone, tmp_path):
    (tmp_path / "alert-tests").mkdir()
    (tmp_path / "alert-tests/bad.yml").write_text("tests:\n  - name: [")
    sound = "tests: [{name: a, faults: {dataset: t29, fault: late}, expect: no page}]"
    (tmp_path / "alert-tests/good.yml").write_text(sound)
    world = World(tmp_path, project())
    for number in range(30):
        world.run(f"t{number:02}", minutes=0)
    page, site = phone(world)

    assert "alert-tests/bad.yml:2 not valid YAML" in read(page, "/coverage")
    document = site.http.get("/api/v1/reports/coverage").json()
    assert [one["file"] for one in document["mistakes"]] == ["alert-tests/bad.yml"]
    assert [one["name"] for one in document["datasets"] if one["alert_test"]] == ["t29"]

    datasets = page.locator("#datasets")
    datasets.get_by_role("link", name="Next").click()
    assert datasets.locator("tbody tr").count() == 5
    datasets.get_by_role("searchbox").fill("T17")
    datasets.get_by_role("button", name="Filter").click()
    assert datasets.locator("tbody a").all_inner_texts() == ["t17"]

    page.goto("/fever")
    page.get_by_role("searchbox").fill("t17")
    page.get_by_role("button", name="Show").click()
    assert page.locator("tbody th").all_inner_texts() == ["t17"]
