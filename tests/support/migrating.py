"""Gives a new store its tables without Alembic, which takes longer than most tests do."""

from unittest.mock import patch

import sqlalchemy as sa
from alembic import command


def repeating_migrations():
    """Within it, an empty database gets the statements that the first of its kind got.

    A store that has tables is migrated as usual.
    """
    upgrade, known = command.upgrade, {}

    def upgrade_or_repeat(settings, revision):
        connection = settings.attributes["connection"]
        if revision != "head" or sa.inspect(connection).get_table_names():
            upgrade(settings, revision)
        elif statements := known.get(connection.dialect.name):
            for statement in statements:
                connection.exec_driver_sql(*statement)
        else:
            known[connection.dialect.name] = _sent(connection, lambda: upgrade(settings, revision))

    return patch.object(command, "upgrade", upgrade_or_repeat)


def _sent(connection, work):
    statements = []

    def note(_connection, _cursor, statement, parameters, *_):
        statements.append((statement, parameters))

    sa.event.listen(connection, "before_cursor_execute", note)
    try:
        work()
    finally:
        sa.event.remove(connection, "before_cursor_execute", note)
    return statements
