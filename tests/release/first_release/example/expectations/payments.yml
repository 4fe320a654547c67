# What each table promises, and who answers for it. A name is the one in your OpenLineage events.
datasets:
  # Entries that match a table merge key by key, and the more exact name wins.
  - name: "*"
    namespace: sqlite://warehouse
    owner: payments
    partition_by: day # a check reads only the days that a run wrote

  - name: raw_*
    owner: ingestion

  - name: raw_payments
    suite: suites/raw_payments.yml # runs each time a job completes this table
    runbook: https://wiki.example.com/runbooks/raw-payments
    first_step: Look at the gateway's export for that day. If it is wrong, ask for it again.
    volume: {expected: 1200} # until it has learned what is usual for each weekday
    null_rate: {columns: {merchant_id: 0%, amount: 0%}} # the usual rates
    duplicates: {key: [payment_id]}

  - name: raw_fx_rates
    suite: suites/raw_fx_rates.yml
    runbook: https://wiki.example.com/runbooks/fx-rates

  - name: stg_payments
    suite: suites/stg_payments.yml
    runbook: https://wiki.example.com/runbooks/stg-payments
    volume: {expected: 1150}

  - name: merchant_payouts
    suite: suites/merchant_payouts.yml
    runbook: https://wiki.example.com/runbooks/payouts
    first_step: Hold the day's payout batch.
    # Fires from a timer, so a job that never starts is caught too. For a time of day:
    # freshness: {warn_by: "06:00", by: "07:00", days: mon-fri}
    freshness: {max_age: 26h}

  - name: ledger_entries
    owner: finance
    suite: suites/ledger_entries.yml
    runbook: https://wiki.example.com/runbooks/ledger
    references: [{column: payment_id, to: stg_payments}]
    freshness: {max_age: 26h}

  - name: daily_revenue
    owner: finance
    suite: suites/daily_revenue.yml

  # An owner alone is no contract. Nothing checks this table, but backfill plans still cover it.
  - name: revenue_7d
    owner: finance
