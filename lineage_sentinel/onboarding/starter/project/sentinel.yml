# `lineage-sentinel validate` checks your edits. A running server picks them up.

timezone: UTC # of deadlines, schedules and days
fallback_team: on-call # answers for any table that has no owner

# Events and incidents are kept in sentinel.db, in this folder. For PostgreSQL:
# database: postgresql+psycopg://host/database

# With no warehouse, checks use the numbers and test results that events carry. To measure
# tables directly, give each namespace in your events a SQLAlchemy URL. A read-only role is enough.
# warehouses:
#   postgres://db:5432: ${WAREHOUSE_URL}
