"""Signing in at a real OpenID provider on loopback."""

import subprocess
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import httpx
import pytest

from lineage_sentinel.config.access import Group, SignIn
from lineage_sentinel.config.loader import ProjectError, load_project
from lineage_sentinel.config.project import Project
from lineage_sentinel.onboarding.doctor.connections import side_by_side
from lineage_sentinel.onboarding.doctor.findings import Health
from lineage_sentinel.onboarding.doctor.sign_in import provider_tests
from lineage_sentinel.web.identity import SESSION_COOKIE
from tests.pages.browsing import SIZES
from tests.pages.conftest import browser  # noqa: F401
from tests.support.payments import bad_night
from tests.support.server import free_port, is_listening
from tests.support.waiting import wait_until
from tests.web.guarded import HTML, bearer, serving, tokens

PROVIDER = Path(__file__).parents[2] / ".venv-oidc/bin/oidc-provider-mock"
GROUPS = {
    "everyone": {"may": "read"},
    "ingestion-eng": {"may": "operate", "teams": "ingestion"},
    "payments-eng": {"may": "operate", "teams": "payments"},
}
INCIDENT = "/api/v1/incidents/INC-1"


@pytest.fixture(scope="module")
def provider():
    if not PROVIDER.exists():
        pytest.skip("there is no OpenID provider in .venv-oidc: `make test` installs it")
    port = free_port()
    strict = ["--require-registration", "true", "--require-nonce", "true"]
    with subprocess.Popen([PROVIDER, "--port", str(port), *strict]) as process:
        try:
            wait_until(lambda: is_listening(port), "the OpenID provider to start")
            with httpx.Client(base_url=f"http://localhost:{port}", trust_env=False) as client:
                yield client
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def running(tmp_path_factory, provider):
    with serving(bad_night(tmp_path_factory.mktemp("project"), days=3)) as site:
        asked = {"redirect_uris": [f"{site.url}/signed-in"]}
        client = provider.post("/oauth2/clients", json=asked).json()
        site.settings = SignIn(
            issuer=str(provider.base_url),
            client_id=client["client_id"],
            client_secret=client["client_secret"],
            groups=GROUPS,
        )
        yield site


@pytest.fixture
def site(running):
    configure(running)
    running.http.cookies.clear()
    return running


def configure(site, **changes):
    project = site.service.project
    site.service.project = replace(
        project,
        rules=project.rules.model_copy(update={"url": site.url}),
        tokens=tokens(),
        sign_in=site.settings.model_copy(update=changes),
    )


def way_back(site, provider, page="", **claims):
    """Goes to the provider as the user `u1`, and returns where that sends the browser."""
    provider.put("/users/u1", json={"email": "on-call@example.com"} | claims)
    there = site.http.get("/company-sign-in", params={"next": page}).headers["location"]
    return provider.post(there, data={"sub": "u1"}).headers["location"]


def sign_in(site, provider, **claims):
    return site.http.get(way_back(site, provider, **claims), headers=HTML)


def test_a_link_leads_through_the_provider_to_the_incident(site, provider, browser):  # noqa: F811
    provider.put("/users/u1", json={"email": "on-call@example.com", "groups": ["ingestion-eng"]})
    with browser.new_context(java_script_enabled=False, viewport=SIZES["phone"]) as context:
        ours = (site.url, str(provider.base_url))
        # The provider's form links to a stylesheet elsewhere.
        context.route(lambda url: not url.startswith(ours), lambda route: route.abort())
        page = context.new_page()
        page.goto(f"{site.url}/incidents/INC-1")
        assert page.evaluate("document.documentElement.scrollWidth") <= SIZES["phone"]["width"]
        page.get_by_role("link", name="Use your company account").click()
        page.get_by_placeholder("sub").fill("u1")
        page.get_by_role("button", name="Authorize").click()
        page.get_by_role("button", name="Acknowledge").click()
        page.get_by_text("Acknowledged by on-call@example.com").wait_for()

        (cookie,) = context.cookies(site.url)
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/sign-in")
        page.go_back()
        assert page.locator("h1").inner_text() == "Sign in"
    copied = {"Cookie": f"{SESSION_COOKIE}={cookie['value']}"}
    assert site.http.get(INCIDENT, headers=copied).status_code == 401


def test_the_rights_of_several_groups_add_up_without_widening_one_another(site, provider):
    sign_in(site, provider, groups=["everyone", "payments-eng", "cyclists"])
    assert site.http.get("/metrics").status_code == 200
    assert "Resolve" not in site.http.get("/incidents/INC-1").text
    refusal = site.http.post(f"{INCIDENT}/resolve", json={})
    assert refusal.status_code == 403
    assert refusal.json()["error"] == "INC-1 concerns ingestion, and you may act only for payments"
    silence = {"pattern": "revenue_7d", "reason": "a move", "for": "1h"}
    assert site.http.post("/api/v1/silences", json=silence).is_success
    assert site.http.post("/api/v1/lineage", json={}).status_code == 403


def test_a_change_to_the_project_reaches_those_who_are_signed_in(site, provider):
    sign_in(site, provider, groups=["everyone"])
    for changes, status in (
        ({"groups": {"everyone": Group(may="read", teams="growth")}}, 403),
        ({"groups": {"others": Group(may="read")}}, 401),
        ({"client_id": "another"}, 401),
        ({}, 200),
    ):
        configure(site, **changes)
        assert site.http.get(INCIDENT).status_code == status
    assert site.http.get(INCIDENT, headers=bearer("read")).is_success


def test_a_session_lapses(site, provider):
    configure(site, lasts=timedelta(minutes=5))
    sign_in(site, provider, groups=["everyone"])
    assert site.http.get(INCIDENT).status_code == 200
    site.world.now += timedelta(minutes=5)
    assert site.http.get(INCIDENT).status_code == 401


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"groups": ["<b>cyclists"]}, "none of your groups (&lt;b&gt;cyclists)"),
        ({"groups": []}, "none of your groups (none)"),
        ({}, "the provider sent no "),
        ({"groups": {"everyone": True}}, "the provider sent no "),
    ],
)
def test_someone_in_no_known_group_is_told_why_not(site, provider, claims, cause):
    refusal = sign_in(site, provider, **claims)
    assert (refusal.status_code, cause in refusal.text) == (403, True)
    assert not site.http.cookies


def test_an_address_is_a_name_or_a_group_only_if_it_is_not_unverified(site, provider):
    configure(site, groups_claim="email", groups={"on-call@example.com": Group(may="read")})
    assert "You are u1, but" in sign_in(site, provider, email_verified=False).text
    assert sign_in(site, provider, email_verified=True).status_code == 303
    assert "Signed in as on-call@example.com" in site.http.get("/").text


def test_a_way_back_works_once_and_only_in_the_browser_that_left(site, provider):
    back = way_back(site, provider, "fever", groups=["everyone"])
    (left,) = site.http.cookies.items()
    site.http.cookies.clear()
    assert "did not begin in this browser" in site.http.get(back).text
    with_cookie = {"Cookie": "=".join(left)}
    assert site.http.get(back, headers=with_cookie).headers["location"] == "./fever"
    site.http.cookies.clear()
    assert "Company sign-in failed" in site.http.get(back, headers=with_cookie).text
    assert site.http.get(INCIDENT).status_code == 401


def test_a_code_that_was_issued_for_another_attempt_is_refused(site, provider):
    first, second = (httpx.URL(way_back(site, provider, groups=["everyone"])) for _ in range(2))
    mixed = site.http.get(first.copy_set_param("code", second.params["code"]))
    assert "nonce" in mixed.text
    assert site.http.get(INCIDENT).status_code == 401


def test_two_tabs_can_sign_in_at_once_and_neither_is_led_elsewhere(site, provider):
    pages = ("review", "//other.test")
    backs = [way_back(site, provider, page, groups=["everyone"]) for page in pages]
    assert [site.http.get(back).headers["location"] for back in backs] == ["./review", "./"]


def test_a_refusal_at_the_provider_is_shown(site, provider):
    there = site.http.get("/company-sign-in").headers["location"]
    back = provider.post(there, data={"action": "deny"}).headers["location"]
    state = httpx.URL(there).params["state"]  # this provider leaves it out of a refusal
    refusal = site.http.get(httpx.URL(back).copy_set_param("state", state))
    assert "The provider refused: access_denied" in refusal.text


def test_while_the_provider_is_down_tokens_still_work(site, provider):
    down = f"http://127.0.0.1:{free_port()}"
    configure(site, issuer=down)
    refusal = site.http.get("/company-sign-in", params={"next": "fever"})
    assert (refusal.status_code, "Company sign-in failed" in refusal.text) == (503, True)
    assert 'action="./sign-in?next=fever"' in refusal.text
    assert site.http.get(INCIDENT, headers=bearer("read")).is_success


def test_doctor_asks_the_provider_and_gives_the_address_to_register(site):
    (good,) = side_by_side([*provider_tests(site.service.project)])
    assert (good.health, f"{site.url}/signed-in" in good.summary) == (Health.SOUND, True)
    configure(site, issuer=f"{site.settings.issuer}/realms/missing")
    (bad,) = side_by_side([*provider_tests(site.service.project)])
    assert (bad.health, "404" in bad.summary) == (Health.UNREACHABLE, True)
    assert not list(provider_tests(Project(site.world.folder)))


SETTINGS = """
url: https://sentinel.example.com
tokens: {producers: {token: hunter2-hunter2-x, may: send}}
sign_in:
  issuer: https://login.example.com
  client_id: sentinel
  client_secret: hunter2
  groups: {on-call: {may: operate}}
"""


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("url: https://sentinel.example.com", "", "needs `url`"),
        ("tokens: {", "# {", "producers need a token"),
        ("https://login", "http://login", "must start with https://"),
        ("login.example.com", "login.example.com/.well-known/x", "the issuer alone"),
        ("may: operate", "may: send", "choose from operate, read"),
        ("{on-call: {may: operate}}", "{}", "groups"),
    ],
)
def test_settings_that_cannot_work_are_a_mistake(tmp_path, old, new, cause):
    (tmp_path / "sentinel.yml").write_text(SETTINGS.replace(old, new))
    with pytest.raises(ProjectError, match=cause) as refusal:
        load_project(tmp_path, {})
    assert "hunter2" not in str(refusal.value)


def test_the_secret_stays_out_of_what_is_stored(tmp_path):
    (tmp_path / "sentinel.yml").write_text(SETTINGS)
    project = load_project(tmp_path, {})
    assert project.sign_in.groups.keys() == {"on-call"}
    assert "hunter2" not in f"{project.rules.document} {project}"
