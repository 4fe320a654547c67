"""A store in a SQLite file, which several processes share."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from lineage_sentinel.store.backend import Backend, StoreGoneError

Files = dict[str, int]  # the inode of each, by its path
_LOCK_WAIT = 30  # seconds, for another process's lock
_LOCK_AGAIN_AFTER = 0.002


class Sqlite(Backend):
    """SQLite goes on writing to a file that has been deleted, so transactions look for it."""

    insert = staticmethod(sqlite.insert)

    def __init__(self, url: str, *, as_found: bool, files: Files | None = None) -> None:
        """`files` are those that another process opened, where this one must use the same."""
        self.engine = sa.create_engine(
            url, connect_args={"timeout": _LOCK_WAIT}, max_overflow=-1, hide_parameters=True
        )
        if not as_found:
            sa.event.listen(self.engine, "connect", _prepare)
        # A new connection would make a new file.
        sa.event.listen(self.engine, "do_connect", lambda *_: self._check_files())
        self.files = files or {}
        self._anchor: sa.Connection | None = None
        self._writing: sa.Connection | None = None
        self._writer = threading.RLock()  # threads queue here, and only one polls for the file

    def watch_files(self) -> None:
        """An open connection keeps the write-ahead log in place, and the inodes from reuse."""
        self._anchor = self.engine.connect()
        path = self._anchor.exec_driver_sql("PRAGMA database_list").all()[0].file
        self._anchor.exec_driver_sql("SELECT 1 FROM sqlite_master").all()
        self.files = {name: node for name in (path, f"{path}-wal") if (node := _inode(name))}

    def close(self) -> None:
        with self._writer:
            for connection in filter(None, (self._anchor, self._writing)):
                connection.close()
            self._anchor, self._writing, self.files = None, None, {}
        super().close()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        self._check_files()
        with self.engine.connect() as connection:
            connection.begin()
            driver_of(connection).execute("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        self._check_files()
        with self._writer:
            connection = self._writing = self._writing or self._connect_writer()
            driver = driver_of(connection)
            try:
                _once_unlocked(driver, "BEGIN IMMEDIATE")
                yield connection
                driver.commit()
            except BaseException:
                if connection.invalidated:
                    self._writing = None
                    connection.close()
                else:
                    driver.rollback()
                raise
        self._check_files()

    def lock_for_migration(self, connection: sa.Connection) -> None:
        """Writing has locked the whole file."""

    def now(self) -> None:
        return None

    def _connect_writer(self) -> sa.Connection:
        """It is kept, since taking one from the pool costs as much as a small transaction."""
        connection = self.engine.connect()
        # SQLite's own wait sleeps for up to 100 ms, in which a busy process takes the lock again.
        driver_of(connection).execute("PRAGMA busy_timeout = 0")
        return connection

    def _check_files(self) -> None:
        for path, opened in self.files.items():
            if (found := _inode(path)) is None:
                fate = "deleted or moved while in use; put it back, or restart"
                raise StoreGoneError(f"{path} was {fate}")
            if found != opened:
                self._set_wal_aside(path)
                raise StoreGoneError(f"{path} was replaced while in use; restart")

    def _set_wal_aside(self, path: str) -> None:
        """SQLite would apply the old file's write-ahead log to the new file, and so ruin it."""
        wal = f"{path}-wal"
        if wal in self.files and _inode(wal) == self.files[wal]:
            with suppress(OSError):  # another of our processes has just done it
                Path(wal).replace(f"{wal}.replaced")
                Path(f"{path}-shm").unlink()


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino  # noqa: PTH116
    except OSError:
        return None


def driver_of(connection: sa.Connection) -> sqlite3.Connection:
    driver = connection.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    return driver


def _prepare(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `reading` and `writing` begin their own transactions
    connection.execute("PRAGMA synchronous = FULL")
    # Only a new file takes this. A wide table's write would leave half of a 4 kB page empty.
    connection.execute("PRAGMA page_size = 8192")
    # Unlike other statements, the first switch to WAL does not wait for another process's lock.
    _once_unlocked(connection, "PRAGMA journal_mode = WAL")


def _once_unlocked(connection: sqlite3.Connection, statement: str) -> None:
    give_up = time.monotonic() + _LOCK_WAIT
    while True:
        try:
            connection.execute(statement)
            return
        except sqlite3.OperationalError as error:
            is_locked = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
            if not is_locked or time.monotonic() > give_up:
                raise
            time.sleep(_LOCK_AGAIN_AFTER)
