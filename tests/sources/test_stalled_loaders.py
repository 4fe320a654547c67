"""Sources that stop together are one incident, and nobody's page is lost when some come back."""

from datetime import timedelta

import pytest

from lineage_sentinel.model.measurements import METADATA, Measurement
from lineage_sentinel.model.metadata import Swept, TableState
from tests.support.world import NAMESPACE, World, at, project

KINDS = ("page", "ticket")
STATED = {"freshness": {"max_age": "3h"}}
LEARNED = {"monitor": "light"}


class Loaded(World):
    """Its warehouse's catalogue is swept every five minutes, and shows each load."""

    def __init__(self, folder, contracts):
        entries = [{"name": n, "namespace": NAMESPACE} | keys for n, keys in contracts.items()]
        rules = project(*entries, reads=list(contracts), warehouses=[NAMESPACE])
        self.loads, self.error = dict.fromkeys(contracts, 0), None
        super().__init__(folder, rules, live=True)

    def go(self, hours, loading=()):
        """Each table is loaded hourly, five minutes after the one before it."""
        for step in range(hours * 12):
            for place, table in enumerate(self.loads):
                if table in loading and step % 12 == place % 12:
                    self.loads[table] += 1
            self.wait(minutes=5)
            while self.requests:
                self.answer(self.requests[0], self._measured(self.requests[0]))

    def _measured(self, request):
        if self.error:
            return Measurement(METADATA, self.now, error=self.error)
        states = {name: TableState(str(n), 100, counter=n) for name, n in self.loads.items()}
        if request.sweep is None:
            state = states[request.dataset.name]
            return Measurement(METADATA, self.now, 100, schema={"id": "int"}, state=state)
        known = request.sweep.tokens
        changed = {name: state for name, state in states.items() if state.token != known[name]}
        return Measurement(METADATA, self.now, swept=Swept(changed, 300))

    @property
    def alerts(self):
        return [(one.root.name, one.team) for one in self.notifications if one.kind in KINDS]


@pytest.mark.parametrize("count", [2, 3, 8])
@pytest.mark.parametrize("contract", [STATED, LEARNED], ids=["stated", "learned"])
def test_the_sources_of_one_schema_that_stop_together_alert_once(tmp_path, contract, count):
    tables = [f"db.crm.t{number}" for number in range(count)]
    w = Loaded(tmp_path, dict.fromkeys([*tables, "db.web.hits"], contract))
    w.go(16, [*tables, "db.web.hits"])
    assert w.alerts == []
    w.go(8, ["db.web.hits"])
    assert w.alerts == [("db.crm.t0", "data")]
    [incident] = w.incidents
    assert len(incident["affected"]) == count
    w.go(3, [*tables, "db.web.hits"])
    assert len(w.alerts) == len(w.told("resolve")) == 1


def test_a_stated_loader_unites_schemas_and_parts_one(tmp_path):
    loaders = {"db.crm.a": "fivetran", "db.ads.b": "fivetran", "db.crm.c": "script"}
    w = Loaded(tmp_path, {name: STATED | {"loader": loader} for name, loader in loaders.items()})
    w.go(3, loaders)
    w.go(5)
    assert w.paged == ["db.crm.a", "db.crm.c"]
    assert "nothing from fivetran since" in str(w.incident()["timeline"])


def test_another_teams_source_that_does_not_come_back_gets_its_own_page(tmp_path):
    theirs = STATED | {"owner": "other"}
    w = Loaded(tmp_path, {"db.crm.a": STATED, "db.crm.b": STATED, "db.crm.c": theirs})
    w.go(3, w.loads)
    w.go(5)
    assert w.alerts == [("db.crm.a", "data")]
    w.go(6, ["db.crm.a", "db.crm.b"])
    assert w.alerts == [("db.crm.a", "data"), ("db.crm.c", "other")]
    assert w.told("resolve") == [("resolve", "db.crm.a")]


def test_the_page_stays_open_for_a_teams_own_source_that_does_not_come_back(tmp_path):
    w = Loaded(tmp_path, dict.fromkeys(["db.crm.a", "db.crm.b", "db.crm.c"], STATED))
    w.go(3, w.loads)
    w.go(5)
    w.go(6, ["db.crm.a", "db.crm.b"])
    assert [(one["root"]["name"], one["status"]) for one in w.incidents] == [("db.crm.c", "open")]
    assert w.told("resolve") == []


def test_tables_that_died_long_ago_do_not_take_the_page_of_a_new_outage(tmp_path):
    w = Loaded(tmp_path, {f"db.crm.{letter}": STATED for letter in "abcd"})
    w.go(3, w.loads)
    w.go(12, ["db.crm.c", "db.crm.d"])
    w.go(5)
    assert w.paged == ["db.crm.a", "db.crm.c"]


def test_a_loader_with_some_days_of_history_pages_when_it_stalls(tmp_path):
    w = Loaded(tmp_path, {"db.crm.a": LEARNED})
    w.go(75, w.loads)
    w.go(3)
    assert w.paged == ["db.crm.a"]
    assert "it lands about every 1 h" in str(w.pages[0].sections)


def test_no_learned_deadline_is_missed_while_the_catalogue_cannot_be_read(tmp_path):
    w = Loaded(tmp_path, {"db.crm.a": LEARNED})
    w.go(16, w.loads)
    w.error = "the daily query budget is spent"
    w.go(6, w.loads)
    w.error = None
    w.go(2, w.loads)
    assert w.alerts == []


def test_a_source_that_changed_every_minute_is_missed_on_its_first_day(platform):
    p = platform({"name": "*", "monitor": "light"}, on="postgres")
    p.build()
    for minute in range(35):
        p.load_rows("raw", 1, first=1000 + minute)
        p.pass_time(minutes=1)
    assert p.told() == []
    p.pass_time(minutes=15)
    assert [root for _, root in p.told("page", "ticket")] == ["raw"]
    assert p.now < at(0, "03:00") + timedelta(hours=1)


@pytest.mark.parametrize("catches_up", [True, False])
@pytest.mark.parametrize(
    ("apart", "kind"), [(timedelta(minutes=5), "ticket"), (timedelta(days=1), "page")], ids=str
)
def test_a_table_that_gains_no_rows_for_want_of_a_load_is_traced_to_the_source(
    platform, apart, kind, catches_up
):
    p = platform({"name": "*", "monitor": "light"})
    start = p.now

    def build(number, is_loaded):
        p.until(start + number * apart)
        p.serve()
        if is_loaded:
            p.load_rows("raw", 50, first=1000 + 50 * number)
        p.build()

    for number in range(10):
        build(number, True)
    assert p.told() == []
    build(10, False)
    build(11, False)
    assert p.told("page", "ticket") == [(kind, "raw")]
    assert {one["name"] for one in p.incidents[0]["affected"]} == {"raw", "mart"}
    if catches_up:
        p.load_rows("raw", 100, first=5000)
    build(12, True)
    assert p.told("page", "ticket", "resolve") == [(kind, "raw"), ("resolve", "raw")]


@pytest.mark.parametrize("monitor", ["light", "auto"])
@pytest.mark.parametrize(
    ("loads", "kind"),
    [([1, 3, 2], "ticket"), ([1], "page"), ([40, 50, 45], "page")],
    ids=["a trickle", "one row a day", "real loads"],
)
def test_a_day_with_no_new_row_wakes_nobody_if_a_day_has_only_a_few(platform, monitor, loads, kind):
    p = platform({"name": "raw", "monitor": monitor})
    for number in range(9):
        p.until(at(number, "03:00"))
        p.serve()
        p.load_rows("raw", loads[number % len(loads)], first=1000 + 50 * number)
        p.build()
    p.until(at(9, "05:00"))
    p.pass_time(hours=2)
    assert p.told("page", "ticket") == [(kind, "raw")]
