# The example project: a small payments warehouse, loaded once a night.
# `lineage-sentinel demo` builds it and runs it. `lineage-sentinel validate` checks your edits,
# and `lineage-sentinel test` rehearses the faults in alert-tests/.
#
#   raw_payments ─┬─ stg_payments ─┬─ merchant_payouts             T0 merchant-portal
#   raw_fx_rates ─┘                ├─ ledger_entries               T1 finance-close
#                                  └─ daily_revenue ── revenue_7d  T2 growth-dashboard

name: payments
timezone: UTC # of deadlines, schedules and days
fallback_team: payments # answers for any table that has no owner

# Where events and incidents are kept. For PostgreSQL: postgresql+psycopg://host/database
database: sqlite:///sentinel.db

# Where checks run: each namespace that your events use, with its SQLAlchemy URL.
# A read-only role is enough. Take a URL with a password from the environment: ${WAREHOUSE_URL}
warehouses:
  sqlite://warehouse: sqlite:///warehouse.db
