"""What each release stored opens whole, and the engine carries on from it."""

import json
import re
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
import sqlalchemy as sa

from lineage_sentinel.clock import utc_now
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.store import tables
from lineage_sentinel.store.database import SCHEMA_REVISION, Database, sqlite_file
from lineage_sentinel.store.lease import Lease
from tests.release.kept import STORES, contents, rules_of, stored_fields
from tests.store.aging import rerun
from tests.support.on_call import keys
from tests.support.world import World, day

pytestmark = pytest.mark.parametrize("release", sorted(STORES.iterdir()), ids=lambda one: one.name)


@pytest.fixture
def restored(release, database_url):
    if path := sqlite_file(database_url):
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript((release / "sqlite.sql").read_text("utf-8"))
    else:
        with sa.create_engine(database_url, poolclass=sa.NullPool).begin() as connection:
            driver = connection.connection.driver_connection
            driver.execute((release / "postgresql.sql").read_text("utf-8"))
    return database_url


@pytest.fixture
def kept(release):
    return json.loads((release / "contents.json").read_text("utf-8"))


def test_it_is_not_migrated_under_an_older_server(restored):
    with closing(Database(restored, as_found=True)) as as_found:
        lease, revision = Lease(as_found, utc_now), as_found.revision()
        if revision == SCHEMA_REVISION:
            pytest.skip("it has today's tables, so there is nothing to migrate")
        assert lease.take()
        with pytest.raises(UnavailableError, match="stop every older server"):
            Database(restored)
        assert as_found.revision() == revision
        lease.release()
    Database(restored).close()


@pytest.fixture
def rules(release):
    return rules_of(release)


def test_it_opens_whole(restored, kept, rules):
    with closing(Database(restored)) as database:
        assert contents(database, rules) == kept


def test_it_has_a_row_in_every_table(release):
    dump = (release / "sqlite.sql").read_text("utf-8")
    made = set(re.findall(r"CREATE TABLE (\w+)", dump))
    assert tables.log.name in made
    assert set(re.findall(r'INSERT INTO "(\w+)"', dump)) == made


def test_the_engine_carries_on_and_resolves_the_page_under_its_old_key(
    restored, kept, rules, tmp_path
):
    w = World(tmp_path, rules, url=restored, start=datetime.fromisoformat(kept["now"]))
    with closing(w.database):
        w.run("ledger", window=day(13), rows=1000, nulls={"id": 10})
        w.run("payments", window=day(14), rows=1000, nulls={"id": 500})
        w.wait(minutes=3)

        (resolved,) = keys(w, "resolve")
        assert resolved in kept["undelivered"]
        next_one = f"INC-{len(kept['incidents']) + len(kept.get('merged', ())) + 1}"
        assert [(one.incident, one.root.name) for one in w.pages] == [(next_one, "payments")]


def test_its_log_runs_again_from_its_checkpoint(restored, kept, rules, tmp_path):
    w = World(tmp_path, rules, url=restored, start=datetime.fromisoformat(kept["now"]))
    with closing(w.database):
        unwatched = rerun(w, rules | {"consumers": []}, "6d")
    assert [one["root"]["name"] for one in unwatched["gone"]] == ["payments", "ledger"]


def test_no_stored_field_is_dropped_renamed_or_retyped_and_new_ones_have_defaults(release):
    """Reading would pass over a renamed field in silence."""
    was, new = (release / "fields.txt").read_text("utf-8").splitlines(), stored_fields()
    old = {line.replace("?", "") for line in was}
    assert old - {line.replace("?", "") for line in new} == set()
    assert _required(new, within=old) - _required(was, within=old) == set()


def _required(lines, within):
    """The fields with no default, of the objects that `within` has."""
    found = set()
    for line in lines:
        parent, _, field = line.partition(": ")[0].rpartition(".")
        parent = parent.replace("?", "")
        if "?" not in field and f"{parent}: object" in within:
            found.add((parent, re.match(r"\w+", field)[0]))
    return found
