import logging
import re
from datetime import timedelta
from urllib.parse import urljoin

import pytest

from lineage_sentinel import GateError, gate
from lineage_sentinel.config.access import Token
from lineage_sentinel.config.loader import ProjectError, load_project
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.store import tables
from lineage_sentinel.store.sessions import Sessions
from lineage_sentinel.web.access import check_exposure
from lineage_sentinel.web.identity import SESSION_COOKIE
from lineage_sentinel.web.server import serve
from tests.pages.conftest import browser  # noqa: F401
from tests.support.payments import bad_night
from tests.support.world import World
from tests.web.guarded import HTML, SECRETS, bearer, serving, tokens

OPEN = {"/healthz", "/readyz", "/style.css", "/icon.svg", "/sign-in", "/sign-out"}
OPEN |= {"/company-sign-in", "/signed-in", "/api/v1/pagerduty", "/api/v1/slack"}
INCIDENT = "/api/v1/incidents/INC-1"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with serving(bad_night(tmp_path_factory.mktemp("project"), days=3)) as site:
        yield site


@pytest.fixture
def site(running):
    running.use(tokens())
    running.http.cookies.clear()
    return running


def sign_in(site, may="operate", **options):
    return site.http.post("/sign-in", data={"token": SECRETS[may]}, **options)


def test_every_route_admits_just_the_tokens_that_are_meant_for_it(site):
    paths = site.description()["paths"] | {"/openapi.json": ["get"], "/later": ["get", "put"]}
    assert {"/", "/metrics", "/api/v1/lineage", "/incidents/{incident}/ack"} <= paths.keys()
    for path, method in [(one, method) for one in paths.keys() - OPEN for method in paths[one]]:
        meant = {"read", "operate"} if method == "get" else {"operate"}
        meant = {"send"} if path.startswith("/api/v1/lineage") else meant
        url = re.sub(r"{\w+}", "INC-99", path)
        for headers in ({}, {"Authorization": "Bearer"}, {"Authorization": "Bearer " + "x" * 20}):
            refusal = site.http.request(method, url, headers=headers)
            assert (refusal.status_code, list(refusal.json())) == (401, ["error"]), url
        for may in SECRETS:
            status = site.http.request(method, url, headers=bearer(may)).status_code
            assert status not in (401, 403) if may in meant else status == 403, (url, may)


def test_probes_and_what_the_sign_in_page_needs_are_open(site):
    for path in ("/healthz", "/style.css", "/icon.svg", "/sign-in"):
        assert site.http.get(path).status_code == 200
    assert "webhook_secret" in site.http.post("/api/v1/pagerduty").json()["error"]


def test_refused_events_are_logged_without_the_token(site, caplog):
    site.world.now += timedelta(minutes=1)
    with caplog.at_level(logging.WARNING):
        for _ in range(3):
            site.http.post("/api/v1/lineage", headers={"Authorization": "Bearer mistyped"})
    assert caplog.text.count("refusing events from 127.0.0.1") == 1
    assert "mistyped" not in caplog.text


def test_an_action_is_recorded_under_the_tokens_name(site):
    def post(path, **body):
        return site.http.post(path, json=body, headers=bearer("operate")).json()

    silence = post("/api/v1/silences", pattern="x", reason="move", by="viewer", **{"for": "1h"})
    post(f"/api/v1/silences/{silence['id']}/end")
    post("/api/v1/silences/SIL-99/end")
    sign_in(site)
    site.http.post("/incidents/INC-1/review", data={"by": "b" * 200, "note": "fine"})

    listed = site.http.get("/api/v1/actions?limit=4").json()["actions"]
    assert [(one["action"], one["by"], one["done"]) for one in listed] == [
        ("answer review", f"night-shift (for {'b' * 200})", True),
        ("end silence", "night-shift", False),
        ("end silence", "night-shift", True),
        ("add silence", "night-shift (for viewer)", True),
    ]
    older = site.http.get("/api/v1/actions", params={"before": listed[2]["id"], "limit": 1})
    assert older.json()["actions"] == listed[3:]


def test_a_link_in_a_page_works_after_signing_in(site, browser):  # noqa: F811
    with browser.new_context(java_script_enabled=False) as context:
        page, link = context.new_page(), f"{site.url}/incidents/INC-1?a=b%20c#main"
        page.goto(link)
        for token in ("wrong", SECRETS["operate"]):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Sign in").click()
        page.wait_for_url(link)
        (cookie,) = context.cookies()
        assert (cookie["httpOnly"], cookie["sameSite"], cookie["secure"]) == (True, "Lax", False)
        assert SECRETS["operate"] not in cookie["value"] + page.content()

        page.get_by_role("button", name="Acknowledge").click()
        page.get_by_role("status").wait_for()
        shown = site.http.get(INCIDENT, headers=bearer("read")).json()
        assert shown["acknowledged_by"] == "night-shift"
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/sign-in")
        page.go_back()
        assert page.locator("h1").inner_text() == "Sign in"


@pytest.mark.parametrize(
    "page",
    ["//other.test", "/\\other.test", "https://other.test", "../x", "a/%2e%2e/..", "a\r\nb: c"],
)
def test_signing_in_leads_nowhere_else(site, page):
    location = sign_in(site, params={"next": page}).headers["location"]
    assert urljoin("https://ours.test/prefix/sign-in", location) == "https://ours.test/prefix/"


def test_a_form_sent_after_the_cookie_lapsed_says_that_nothing_was_done(site):
    answer = site.http.post("/incidents/INC-1/resolve", headers=HTML, follow_redirects=True)
    assert answer.url.params["next"] == "incidents/INC-1"
    assert "was not done" in answer.text
    assert site.http.get(INCIDENT, headers=bearer("read")).json()["status"] != "resolved"


def test_a_cookie_carries_its_tokens_rights_and_no_more(site):
    assert sign_in(site, "send").status_code == 403
    assert not site.http.cookies
    sign_in(site, "read")
    assert site.http.get("/").status_code == 200
    assert site.http.post("/incidents/INC-1/resolve", headers=HTML).status_code == 403
    sign_in(site)
    assert site.http.post("/api/v1/lineage").status_code == 403
    foreign = {"Sec-Fetch-Site": "cross-site"}
    assert site.http.post("/incidents/INC-1/resolve", headers=foreign).status_code == 403


def test_a_cookie_is_void_once_its_token_is_changed_or_removed(site):
    sign_in(site)
    others = {name: one for name, one in tokens().items() if name != "night-shift"}
    renewed = others | {"night-shift": Token(token="n" * 20, may="operate")}
    for now_in_force, status in ((others, 401), (renewed, 401), (tokens(), 200)):
        site.use(now_in_force)
        assert site.http.get(INCIDENT).status_code == status


def status_with(site, cookie):
    site.http.cookies.clear()
    header = f"{SESSION_COOKIE}={cookie}".encode()
    return site.http.get(INCIDENT, headers={"Cookie": header}).status_code


def test_a_session_holds_on_every_server_until_it_is_ended_on_any(tmp_path, database_url):
    world = World(tmp_path, url=database_url)
    with serving(world) as first, serving(world) as second:
        first.use(tokens())
        second.use(tokens())
        cookie, another = (sign_in(site).cookies[SESSION_COOKIE] for site in (first, second))
        assert status_with(second, cookie) == 404
        second.http.post("/sign-out", headers={"Cookie": f"{SESSION_COOKIE}={cookie}"})
        assert (status_with(first, cookie), status_with(first, another)) == (401, 404)


def test_a_session_lasts_a_week_and_no_altered_cookie_has_one(site):
    cookie = sign_in(site).cookies[SESSION_COOKIE]
    for altered in (f"9{cookie}", cookie[:-1], f"{cookie}é", "", SECRETS["operate"]):
        assert status_with(site, altered) == 401
    sessions, now = Sessions(site.world.database), site.world.now
    assert sessions.find(cookie, now + timedelta(days=6)).name == "night-shift"
    assert sessions.find(cookie, now + timedelta(days=7)) is None
    stored = repr(site.world.database.rows(tables.sessions.select()))
    assert cookie not in stored and SECRETS["operate"] not in stored


def test_nothing_but_the_stylesheet_and_the_icon_may_be_cached(site):
    for path in ("/", "/incidents/INC-1", INCIDENT, "/sign-in", "/nowhere"):
        for headers in (HTML, bearer("read")):
            assert site.http.get(path, headers=headers).headers["cache-control"] == "no-store"
    assert "max-age" in site.http.get("/style.css").headers["cache-control"]


@pytest.mark.parametrize(
    "headers",
    [{"X-Forwarded-Proto": "https"}, {"Origin": "https://a.test", "Sec-Fetch-Site": "same-origin"}],
)
def test_behind_https_the_cookie_is_secure(site, headers):
    assert "; Secure" in sign_in(site, headers=headers).headers["set-cookie"]


def test_without_tokens_nobody_signs_in(site):
    site.use({})
    assert site.http.get("/sign-in?next=fever").headers["location"] == "./fever"
    assert "Sign out" not in site.http.get("/").text


def test_the_gate_takes_a_token_and_a_refusal_is_no_outage(site, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SENTINEL_TOKEN", SECRETS["send"])
    with pytest.raises(GateError, match="may not read"):
        gate("new", url=site.url, if_down="open")
    assert gate("new", url=site.url, token=SECRETS["read"], if_down="raise")
    with pytest.raises(ValueError, match="no space") as refusal:
        gate("new", url=site.url, token="hunter2\nx", if_down="open")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example.com"])
def test_off_loopback_it_takes_tokens_or_asking_by_name(host, tmp_path):
    with pytest.raises(UsageError, match="--no-tokens"):
        check_exposure(host, Project(tmp_path), unguarded=False)
    check_exposure(host, Project(tmp_path), unguarded=True)
    check_exposure(host, Project(tmp_path, tokens=tokens()), unguarded=False)
    for loopback in ("127.0.0.1", "::1", "localhost"):
        check_exposure(loopback, Project(tmp_path), unguarded=False)


def test_serve_refuses_before_it_listens(site, monkeypatch):
    monkeypatch.setattr("socket.create_server", None)
    site.use({})
    with pytest.raises(UsageError, match="--no-tokens"):
        serve(site.service, "0.0.0.0", 0, print)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("a: {token: hunter2, may: read}", "at least 16"),
        ("a: {token: hunter2 hunter2 hunter2, may: read}", "no space"),
        ("a: {token: &t hunter2-hunter2-x, may: read}, b: {token: *t, may: send}", "same token"),
        ("a (for b): {token: hunter2-hunter2-x, may: read}", "a token's name"),
        ("a: hunter2-hunter2-x", "tokens"),
        ("a: {token: hunter2-hunter2-x, may: read, teams: []}", "names no team"),
        ("a: {token: hunter2-hunter2-x, may: read, teams: }", "has no value"),
        ("a: {token: hunter2-hunter2-x, may: send, teams: growth}", "cannot limit `send`"),
    ],
)
def test_a_weak_token_is_a_mistake_that_does_not_quote_it(tmp_path, given, cause):
    (tmp_path / "sentinel.yml").write_text(f"tokens: {{{given}}}")
    with pytest.raises(ProjectError, match=cause) as refusal:
        load_project(tmp_path, {})
    assert "hunter2" not in str(refusal.value)
