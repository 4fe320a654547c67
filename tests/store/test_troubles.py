"""A store that goes silent, stands behind a pooler, or loses its file."""

import pickle
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Tick
from lineage_sentinel.store import postgres_connection, tables
from lineage_sentinel.store.database import Database, sqlite_file
from lineage_sentinel.store.log import Log
from tests.support.broker import Relay
from tests.support.pooler import pooled
from tests.support.waiting import wait_until
from tests.support.world import at


def tick(database):
    return Log(database).append([(at(0), Tick())])[0].position


@pytest.fixture
def relayed(postgres_url, monkeypatch):
    with Relay(postgres_url) as relay, closing(Database(relay.url)) as database:
        monkeypatch.setattr(postgres_connection, "SILENT_AFTER", 1)
        yield relay, database


def test_idle_connections_that_have_gone_silent_are_replaced(relayed):
    relay, database = relayed
    with database.reading(), database.reading(), database.reading():
        pass
    relay.silence()
    assert tick(database) == 1


def test_a_transaction_that_goes_silent_fails_and_its_locks_are_taken_from_it(relayed):
    relay, database = relayed
    with pytest.raises(UnavailableError, match="silent"), database.writing() as connection:
        connection.execute(tables.log_head.update().values(position=99))
        relay.silence()

    def ticked():
        try:
            return tick(database)
        except UnavailableError:
            return None

    wait_until(ticked, "the lock to be freed")
    assert Log(database).head().position == 1


def test_a_connection_that_is_stuck_inside_a_batch_is_replaced_quietly(postgres_url, caplog):
    """psycopg can leave one so, if the server ends it between the rows of a batch."""
    with closing(Database(postgres_url)) as database:
        with pytest.raises(UnavailableError), database.writing() as connection:
            raw = connection.connection.driver_connection.pgconn
            raw.enter_pipeline_mode()
            raw.send_query_params(b"SELECT 1", None)
            connection.exec_driver_sql("SELECT 2")
        assert tick(database) == 1
    assert "Traceback" not in caplog.text


def test_a_slow_statement_is_not_taken_for_silence(relayed):
    _, database = relayed
    with database.reading() as connection:
        assert connection.exec_driver_sql("SELECT 7 FROM pg_sleep(2.5)").scalar() == 7


def test_behind_a_transaction_pooler_every_append_is_taken_and_locks_time_out(postgres_url):
    with pooled(postgres_url) as url, closing(Database(url)) as database:

        def append(number):
            Log(database).append([(at(0), Event(at(0), run_id=str(number)))])
            with database.writing() as connection:
                return connection.exec_driver_sql("SHOW lock_timeout").scalar()

        with ThreadPoolExecutor(3) as pool:
            assert set(pool.map(append, range(60))) == {"2s"}
        assert len(Log(database).read(0, 100)) == 60


def test_any_error_of_the_store_is_the_stores(database):
    with database.writing() as connection:
        connection.exec_driver_sql("ALTER TABLE log RENAME TO gone")
    with pytest.raises(UnavailableError, match="cannot be used"):
        tick(database)


@pytest.mark.parametrize("suffix", ["", "-wal"])
def test_a_sqlite_file_that_is_moved_away_takes_nothing_until_it_is_back(sqlite_url, suffix):
    path = sqlite_file(sqlite_url + suffix)
    with closing(Database(sqlite_url)) as database:
        moved = path.rename(path.with_name("moved"))
        for use in (tick, Database.revision):
            with pytest.raises(UnavailableError, match="deleted or moved"):
                use(database)
        assert not path.exists()
        moved.rename(path)
        assert tick(database) == 1


def test_a_process_that_starts_later_does_not_take_a_replacement_for_the_store(sqlite_url):
    path = sqlite_file(sqlite_url)
    with closing(Database(sqlite_url)) as database:
        shutil.copy(path, path.with_name("copy")).replace(path)
        with pytest.raises(UnavailableError, match="replaced"):
            tick(pickle.loads(pickle.dumps(database)))


def test_a_backup_that_is_moved_over_a_store_in_use_is_not_ruined(sqlite_url):
    path = sqlite_file(sqlite_url)
    with closing(Database(sqlite_url)) as database:
        tick(database)
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("VACUUM INTO ?", [f"{path}.backup"])
        for _ in range(3):
            tick(database)
        path.with_name(f"{path.name}.backup").replace(path)
        with pytest.raises(UnavailableError, match="replaced"):
            tick(database)
    with closing(Database(sqlite_url)) as restarted:
        assert tick(restarted) == 2
