"""A table for jobs' tries. Those that are in a job's record move when the job is next saved."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "tries",
        sa.Column("job", sa.LargeBinary(), nullable=False),
        sa.Column("run", number, nullable=False, autoincrement=False),
        sa.Column("attempt", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("job", "run", "attempt"),
        sqlite_with_rowid=False,
    )
