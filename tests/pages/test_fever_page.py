import re
from html import unescape

import pytest
from fastapi.testclient import TestClient

from lineage_sentinel.reports.fever import TABLES_PER_PAGE
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.server import create_app
from tests.support.world import World, at, day, project

ODD = '<b>"odd" & co'


def client_of(world):
    return TestClient(create_app(Service(world.project, world.database, lambda: world.now)))


@pytest.fixture
def client(tmp_path):
    world = World(tmp_path, project({"name": "*", "volume": {"expected": 1000}}, reads=["orders"]))
    world.run(ODD, start=at(0, "01:00"), rows=800, window=day(-1))
    world.run("orders", start=at(1, "01:00"), rows=100, window=day(0))
    return client_of(world)


def test_a_troubled_day_has_a_sign_and_links_to_its_incident_or_else_its_table(client):
    page = client.get("/fever?since=14d&team=").text
    links = re.findall(r'<td><a class="(\w+)" href="([^"]+)"[^>]*>(.)</a>', page)
    assert [(state, sign) for state, _, sign in links] == [("breach", "\u00d7"), ("warning", "!")]
    assert links[0][1] == "./incidents/INC-1"
    assert all(client.get(unescape(href)[1:]).status_code == 200 for _, href, _ in links)


def test_a_name_stays_text(client):
    page = client.get("/fever").text
    assert '<b>"odd' not in page
    assert ODD in unescape(page)


def test_the_next_page_keeps_the_period_and_the_team(tmp_path):
    world = World(tmp_path, project())
    for number in range(TABLES_PER_PAGE + 1):
        world.run(f"t{number}")
    page = client_of(world).get("/fever?since=3d&team=data").text
    assert 'href="?since=3d&amp;team=data&amp;page=2"' in page
    assert '<option value="3d" selected>' in page


def test_the_api_gives_the_same_chart(client):
    chart = client.get("/api/v1/reports/fever?since=2d").json()
    assert [one["states"] for one in chart["datasets"]] == [
        ["no write", "breach"],
        ["warning", "no write"],
    ]


@pytest.mark.parametrize(
    ("query", "status"), [("team=nobody", 404), ("since=soon", 400), ("page=0", 404)]
)
def test_a_bad_question_is_refused_with_its_cause(client, query, status):
    answer = client.get(f"/fever?{query}")
    assert answer.status_code == status
    assert query.partition("=")[2] in answer.text


def test_an_empty_store_says_so(tmp_path):
    assert "No tables yet" in client_of(World(tmp_path)).get("/fever").text
