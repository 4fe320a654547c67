"""Someone who is limited to a team gets nothing of the others', and changes nothing of theirs."""

import re
from itertools import product
from urllib.parse import urlencode

import pytest

from lineage_sentinel.config.access import Token
from lineage_sentinel.model import commands
from lineage_sentinel.model.backfills import Scope
from lineage_sentinel.model.errors import ForbiddenError
from lineage_sentinel.model.teams import Teams
from lineage_sentinel.queries.permissions import within
from lineage_sentinel.queries.silences import silence_of
from lineage_sentinel.store.history import actions
from tests.support.on_call import breaks, mends, paging, silence
from tests.support.waiting import wait_until
from tests.support.world import NAMESPACE, World, at, name
from tests.web.guarded import HTML, serving

# All that is payroll's has this word in it.
SECRET = "hush"
THEIRS, OURS = "INC-2", "INC-4"
RULES = {
    "web_backfill": {"tiers": ["T0"]},
    "datasets": [
        {"name": "hush_*", "owner": "payroll", "runbook": "https://wiki.example.com/hush"},
        {"name": "hush_raw", "volume": {"expected": 100}, "freshness": {"max_age": "30d"}},
        {"name": "hush_gone", "volume": {}},
        {"name": "clicks*", "owner": "growth"},
        {"name": "bonus", "owner": "rewards"},
    ],
    "receivers": {one: {"type": "console"} for one in ("hush-pager", "pager")},
    "teams": {
        "payroll": {"page": "hush-pager"},
        "growth": {"page": "pager"},
        "rewards": {"page": "pager"},
    },
    "consumers": [
        {"name": "hush-portal", "tier": "T0", "reads": ["hush_mart", "hush_typo"]},
        {"name": "funnel", "tier": "T0", "reads": ["clicks_daily"]},
    ],
    "jobs": [{"name": "*", "writes": "full", "run": {"command": ["./rebuild"]}}],
}
FIELDS = {
    "by": "someone",
    "reason": "because",
    "for": "1h",
    "note": "a note",
    "decision": "delete",
    "fingerprint": "0",
    "writes": "1 2 3 4 5 6 7 8 9",
    "name": "hush_raw",
    "pattern": "hush_*",
    "into": OURS,
    "dataset": urlencode({"name": "hush_raw", "namespace": NAMESPACE}),
}
ASKED = {
    "incident": [THEIRS, "INC-1", OURS, "BF"],
    "label": [THEIRS, OURS, "SIL-1", "BF"],
    "silence": ["SIL-1", "SIL-2"],
    "name": ["hush_raw", "raw", "clicks"],
    "q": ["", "_raw"],
    "team": [None, "payroll", "growth"],
    "since": [None, "95d"],
    "at": [None, "2026-03-05"],
}
# These answer before anyone is known, and say nothing of any team.
OPEN = re.compile(r"/(healthz|readyz|.*sign.*|style.css|icon.svg|api/v1/(pagerduty|slack))")


def company(folder):
    """payroll has a resolved incident, two open ones, silences, a backfill and a changed entry."""
    w = World(folder, RULES)
    for good in (True, False, True, False):
        (mends if good else breaks)(w, "hush_raw")
        (mends if good else breaks)(w, "hush_mart", ["hush_raw"])
        w.run("bonus", ["hush_mart"])
        mends(w, "clicks")
        w.wait(days=1)
    w.command(commands.Open("hush", name("hush_mart"), "hush money", "hush", commands.Severity.P2))
    breaks(w, "clicks")
    breaks(w, "clicks_daily", ["clicks"])
    w.command(commands.AnswerReview("hush", "INC-1", decision="delete", note="hush"))
    silence(w, "hush_*", 600)
    silence(w, "hush_to_come", 90_000)
    w.scope = Scope(dataset=name("hush_raw"), onset=at(1))
    w.command(commands.LockBackfill("hush", w.scope, "hush", w.now))
    w.load(RULES | {"datasets": [*RULES["datasets"], {"name": "hush_new", "volume": {}}]})
    (folder / "alert-tests").mkdir()
    (folder / "alert-tests/a.yml").write_text("hush: 1")
    w.wait(minutes=5)
    return w


def token(team, may="operate"):
    return Token(token=f"a-token-of-{team or 'every-team'}", may=may, teams=team)


def of(team):
    return {"Authorization": f"Bearer {token(team).token.get_secret_value()}"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(company(tmp_path_factory.mktemp("project"))) as site:
        site.use({team or "all": token(team) for team in ("payroll", "growth", "rewards", None)})
        yield site


def requests_to(site, method):
    """Every route, with each value of each parameter that could name something."""
    for path, operations in site.description()["paths"].items():
        if method in operations and not OPEN.fullmatch(path):
            named = [
                one for one in operations[method].get("parameters", ()) if one["name"] in ASKED
            ]
            for values in product(*(ASKED[one["name"]] for one in named)):
                given = {one["name"]: value for one, value in zip(named, values, strict=True)}
                given = {k: site.world.scope.label if v == "BF" else v for k, v in given.items()}
                query = {key: v for key, v in given.items() if v and f"{{{key}}}" not in path}
                yield path, path.format(**given), query, operations[method]


def get(site, url, query, team):
    def answer():
        response = site.http.get(url, params=query, headers=of(team) | HTML)
        return response.status_code != 202 and response

    return wait_until(answer, url)


def test_no_route_tells_a_member_of_another_team_anything(site):
    told, paths = set(), set()
    for path, url, query, _ in requests_to(site, "get"):
        paths.add(path)
        # Those who may see it ask first, so that an answer that was kept for them would leak.
        if path not in told and SECRET in get(site, url, query, None).text.lower():
            told.add(path)
        answer = get(site, url, query, "growth")
        assert answer.status_code < 500, url
        text = answer.text.replace(query.get("name", "hush_raw") + " belongs to", "")
        assert not re.findall(f".{{0,80}}{SECRET}.{{0,40}}", text.lower()), (url, query)
    assert paths - told == {"/metrics"}  # or the walk would prove nothing
    assert site.http.get("/metrics", headers=of("growth")).status_code == 403


def test_no_route_lets_a_member_of_another_team_change_anything(site):
    schemas, before = site.description()["components"]["schemas"], site.service.log.head()
    for team, (_, url, _, operation) in product(("growth", "rewards"), requests_to(site, "post")):
        if OURS in url or (re.search("BF-|SIL-", url) and "/incidents/" in url):
            continue
        if "/silences/" in url and "SIL-" not in url:
            continue
        body = operation.get("requestBody", {}).get("content", {}).get("application/json")
        if body:
            keys = schemas[body["schema"]["$ref"].rpartition("/")[2]]["properties"]
            sent = {"json": {key: FIELDS[key] for key in keys if key in FIELDS}}
        else:
            sent = {"data": FIELDS}
        assert site.http.post(url, headers=of(team), **sent).status_code == 403, (team, url)
    (last,) = actions(site.world.database, None, 1)
    assert last.position <= before.position


def test_a_team_has_its_own_incident_and_cannot_merge_it_into_anothers(site):
    now = site.http.get("/api/v1/now", headers=of("growth")).json()
    assert ([one["id"] for one in now["open"]], now["datasets"]) == ([OURS], 2)
    merge = site.http.post(
        f"/api/v1/incidents/{OURS}/merge", json={"into": THEIRS}, headers=of("growth")
    )
    assert (
        merge.json()["error"] == "INC-2 belongs to payroll, and you may see only the data of growth"
    )


def test_a_team_below_sees_the_incident_and_the_gate_but_not_the_tables(site):
    def ask(path, **query):
        return site.http.get(path, params=query, headers=of("rewards"))

    assert THEIRS in [one["id"] for one in ask("/api/v1/now").json()["open"]]
    assert THEIRS in get(site, "/handoff", {}, "rewards").text
    page = ask(f"/incidents/{THEIRS}").text
    assert "someone who operates for payroll" in page
    assert re.findall(r'method="post" action="([^"]*)', page) == ["../sign-out"]
    assert ask("/api/v1/gate", name="hush_mart").json()["open"] is False
    assert ask("/api/v1/gate", name="clicks").status_code == 403
    assert ask("/dataset", name="hush_mart").status_code == 403


def test_a_teams_star_silences_only_its_own_and_it_may_end_that(site):
    def post(path, team, **body):
        return site.http.post(f"/api/v1/{path}", json=body, headers=of(team))

    made = post("silences", "growth", pattern="*", reason="a move", **{"for": "1h"}).json()
    assert "covers 2 datasets of growth" in made["message"]
    assert post(f"silences/{made['id']}/end", "payroll").status_code == 403
    everyones = post("silences", None, pattern="*", reason="a move", **{"for": "1h"}).json()
    now = get(site, "/", {}, "growth").text
    assert [f"{one['id']}/end" in now for one in (made, everyones)] == [True, False]
    assert post(f"silences/{everyones['id']}/end", None).is_success
    assert post(f"silences/{made['id']}/end", "growth").is_success
    listed = site.http.get("/api/v1/actions", headers=of("growth")).json()["actions"]
    assert [(one["action"], one["by"]) for one in listed] == [
        ("add silence", "all"),
        ("add silence", "growth"),
    ]


def test_an_incident_that_was_merged_into_another_teams_gives_no_rights_over_that(world):
    w, data = world(paging({"name": "theirs", "owner": "other"})), Teams(frozenset({"data"}))
    for table in ("theirs", "ours", "ours_too"):
        breaks(w, table)
    w.command(commands.Merge("platform", "INC-2", "INC-1"))
    for command in (
        commands.Acknowledge("data", "INC-2"),
        commands.Resolve("data", "INC-2", "not ours"),
        commands.Merge("data", "INC-3", "INC-2"),
        silence_of(w.view.incident("INC-2"), "data", "not ours", at(3)),
    ):
        with pytest.raises(ForbiddenError, match="INC-1 concerns other"):
            within(data, command, w.view)
    within(data, commands.AnswerReview("data", "INC-2", note="about our own page"), w.view)
