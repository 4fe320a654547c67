"""The schema. A change here needs a migration under `migrations/versions`."""

from datetime import UTC, datetime

import sqlalchemy as sa

from lineage_sentinel.store.packing import is_packed, pack, unpack

metadata = sa.MetaData()

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class Instant(sa.TypeDecorator[datetime]):
    """An aware datetime on every database: SQLite would drop the zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Body(sa.TypeDecorator[bytes]):
    """JSON, compressed where it is long. A wide table repeats its columns' names in each record."""

    impl = sa.LargeBinary
    cache_ok = True

    def __init__(self, long: int = 1_500) -> None:
        """Up to `long` bytes, a record that is saved again and again gains too little."""
        super().__init__()
        self.long = long

    def packed(self, value: bytes) -> bytes:
        """As it is stored. Call it beforehand, and the work is not done under the write lock."""
        return value if len(value) <= self.long or is_packed(value) else pack(value)

    def process_bind_param(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        return value and self.packed(value)

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> bytes | None:
        return unpack(value) if value and is_packed(value) else value


# One row. Appending locks it, so no entry can commit behind the reader.
log_head = sa.Table(
    "log_head",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("position", Id, nullable=False),
    sa.Column("at", Instant, nullable=False),
    sa.Column("served", sa.Boolean, nullable=False),
)

log = sa.Table(
    "log",
    metadata,
    sa.Column("position", Id, primary_key=True, autoincrement=False),
    sa.Column("at", Instant, nullable=False),
    sa.Column("kind", sa.Text, nullable=False, index=True),
    sa.Column("digest", sa.LargeBinary, unique=True),
    sa.Column("body", Body(long=400), nullable=False),
)

rejections = sa.Table(
    "rejections",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("at", Instant, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# One row: how far the engine has got, and who may take it further.
progress = sa.Table(
    "progress",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("position", Id, nullable=False),
    sa.Column("epoch", Id, nullable=False),
    sa.Column("holder", sa.Text),
    sa.Column("held_until", Instant),
)

# The engine's working set.
records = sa.Table(
    "records",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("key", sa.LargeBinary, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("body", Body, nullable=False),
)

# The latest few of each job, by the digest of its key. They are part of the working set.
tries = sa.Table(
    "tries",
    metadata,
    sa.Column("job", sa.LargeBinary, primary_key=True),
    sa.Column("run", Id, primary_key=True, autoincrement=False),
    sa.Column("attempt", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

# The keys that each of the last few hundred commits changed, for the copies that follow the store.
commits = sa.Table(
    "commits",
    metadata,
    sa.Column("id", Id, primary_key=True, autoincrement=False),
    sa.Column("body", Body, nullable=False),
)


def _history(name: str, body: Body, *more: sa.schema.SchemaItem) -> sa.Table:
    """Rows outlive the working set; `live` marks those that are still in it."""
    return sa.Table(
        name,
        metadata,
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("subject", sa.LargeBinary, nullable=False),
        sa.Column("at", Instant, nullable=False),
        sa.Column("live", sa.Boolean, nullable=False),
        *more,
        sa.Column("body", body, nullable=False),
        sa.Index(f"{name}_by_subject", "subject", "at"),
        sa.Index(f"{name}_live", "live"),
    )


runs = _history("runs", Body(long=400))
writes = _history(
    "writes",
    Body(),
    sa.Column("troubled", sa.Boolean, nullable=False),
    sa.Column("checks", sa.Text, nullable=False),
)
sa.Index("writes_troubled", writes.c.troubled, writes.c.at)
sa.Index("writes_tallied", writes.c.subject, writes.c.checks, writes.c.at)
incidents = _history("incidents", Body())

# The rest of each long list of an incident in the working set, from the item at `start`.
incident_parts = sa.Table(
    "incident_parts",
    metadata,
    sa.Column("incident", Id, primary_key=True, autoincrement=False),
    sa.Column("list", sa.Text, primary_key=True),
    sa.Column("start", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("body", Body, nullable=False),
)

notifications = sa.Table(
    "notifications",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("at", Instant, nullable=False, index=True),
    sa.Column("incident", sa.Text, index=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# The answers to commands, and the entries that made the engine raise.
outcomes = sa.Table(
    "outcomes",
    metadata,
    sa.Column("position", Id, primary_key=True, autoincrement=False),
    sa.Column("set_aside", sa.Boolean, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("receiver", sa.Text, nullable=False),
    sa.Column("key", sa.Text, nullable=False, index=True),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("created", Instant, nullable=False),
    sa.Column("due", Instant, nullable=False),
    sa.Column("state", sa.Text, nullable=False, server_default="pending"),
    sa.Column("attempts", sa.Integer, nullable=False, server_default="0"),
    sa.Column("finished", Instant),
    sa.Column("error", sa.Text),
    sa.Column("memo", sa.LargeBinary),  # what the receiver must remember about the key
    sa.Index("outbox_pending", "state", "receiver", "id"),
)

# Reports that the catalogue has yet to take. A row goes when it has, or to make room.
catalogue_outbox = sa.Table(
    "catalogue_outbox",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("created", Instant, nullable=False),
    sa.Column("body", Body(long=400), nullable=False),
)

# Measurements that are owed. A row goes when its answer reaches the log.
requests = sa.Table(
    "requests",
    metadata,
    sa.Column("id", Id, primary_key=True, autoincrement=False),
    sa.Column("urgent", sa.Boolean, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# The working set as it stood at a position of the log. Part 0 is written last, and is its head.
checkpoints = sa.Table(
    "checkpoints",
    metadata,
    sa.Column("position", Id, primary_key=True, autoincrement=False),
    sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# A row of the history as it was, until the commit that reached `position` changed it.
revisions = sa.Table(
    "revisions",
    metadata,
    sa.Column("position", Id, primary_key=True, autoincrement=False),
    sa.Column("shelf", sa.Text, primary_key=True),
    sa.Column("id", Id, primary_key=True, autoincrement=False),
    sa.Column("body", Body, nullable=False),
)

# How far each thing has been pruned. With no row, it is whole.
horizons = sa.Table(
    "horizons",
    metadata,
    sa.Column("subject", sa.LargeBinary, primary_key=True),
    sa.Column("at", Instant, nullable=False),
    sa.Column("position", Id, nullable=False),
)

# Each version of a job's SQL, by `Write.code`. `at` is when an event last had it, to within a day.
job_sql = sa.Table(
    "job_sql",
    metadata,
    sa.Column("code", sa.Text, primary_key=True),
    sa.Column("at", Instant, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# Who has signed in, by the digest of their cookie. A row goes when they sign out.
sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("digest", sa.LargeBinary, primary_key=True),
    sa.Column("lapses", Instant, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

# One row: the contracts and suites that a server last loaded, each as the bytes of its file.
good_files = sa.Table(
    "good_files",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("body", Body, nullable=False),
)
