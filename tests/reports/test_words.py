"""What the command line and the drafts say of names and mistakes."""

import pytest
from typer.testing import CliRunner

from lineage_sentinel.cli.main import app
from lineage_sentinel.model.commands import AddSilence
from lineage_sentinel.model.names import Name
from tests.reports.pasting import write_project
from tests.support.world import NAMESPACE, World, at, day, project

STAGING = "postgres://staging:5432"


@pytest.fixture(scope="module")
def sentinel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    files = {"a.yml": "datasets: [{name: orders, volume: {expected: 1000}}]"}
    rules = write_project(folder, project(reads=["orders"]), files)
    url = f"sqlite:///{folder}/store.db"
    world = World(folder, rules, url=url)
    for namespace in (NAMESPACE, STAGING):
        world.run(Name(namespace, "orders"), job=namespace, rows=1)
    world.wait(minutes=5)
    world.command(AddSilence("migration", "*", "moving it", at(2), namespace=STAGING))
    world.database.close()
    (folder / "alert-tests").mkdir()
    (folder / "alert-tests/bad.yml").write_text("tests: [{name: a, fautls: []}]")

    def run(words):
        result = CliRunner().invoke(app, [*words.split(), "--project", str(folder), "--db", url])
        assert result.exit_code == 0, result.exception
        return result.stdout

    return run


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("incidents list", f"orders in {STAGING} has"),
        ("incidents show INC-2", f"orders in {STAGING} has"),
        ("incidents show INC-2", f"baseline accept orders --namespace {STAGING}"),
        ("quarantine list", f"orders in {STAGING}"),
        ("silence list", f"* in {STAGING}"),
        ("report handoff", f"* in {STAGING}"),
        ("report review --format csv", f"orders in {STAGING} has"),
        ("report coverage", "did you mean 'faults'?"),
    ],
)
def test_it_says(sentinel, command, said):
    assert said in sentinel(command)


def test_a_page_names_the_namespace_only_where_another_has_that_table(world):
    platform = world(project({"name": "orders", "volume": {"expected": 1000}}, reads=["orders"]))
    for namespace in (NAMESPACE, STAGING):
        platform.run(Name(namespace, "orders"), job=namespace, rows=1)
        platform.wait(minutes=5)

    named = [page.summary.partition(" has ")[0] for page in platform.pages]

    assert named == ["orders", f"orders in {STAGING}"]


def test_a_supplier_is_told_which_check_failed(world):
    platform = world(project({"name": "feed", "vendor": "the bank"}, reads=["mart"]))
    platform.run("mart", ["feed"], window=day(-1))
    platform.test("feed", email=False)
    platform.wait(minutes=5)

    (request,) = platform.plan()["vendor_requests"]

    assert 'it does not pass our check "not_null on email".' in request["text"]
