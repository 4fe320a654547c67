# Who is woken by which fault. `lineage-sentinel test` plays each one through the engine.
# The lineage comes from the store, or until there is one from events.jsonl, beside this file.
tests:
  - name: payments without a currency page ingestion, and nobody downstream
    faults:
      - {dataset: raw_payments, fault: nulls, column: currency, share: 30%}
    expect:
      - root: raw_payments
        severity: P1
        team: ingestion
        runbook: https://wiki.example.com/runbooks/raw-payments

  - name: late rates page ingestion, though only payouts and the ledger have deadlines
    faults:
      - {dataset: raw_fx_rates, fault: late}
    expect:
      - {root: raw_fx_rates, team: ingestion, runbook: https://wiki.example.com/runbooks/fx-rates}

  - name: half an export pages ingestion
    faults:
      - {dataset: raw_payments, fault: missing_rows, share: 50%}
    expect:
      - {root: raw_payments, team: ingestion}

  - name: an export loaded twice pages ingestion
    faults:
      - {dataset: raw_payments, fault: duplicates, share: 50%}
    expect:
      - {root: raw_payments, team: ingestion}

  - name: two unrelated faults page both owners
    faults:
      - {dataset: merchant_payouts, fault: failed_suite}
      - {dataset: ledger_entries, fault: failed_job}
    expect:
      - {root: merchant_payouts, team: payments}
      - {root: ledger_entries, team: finance}

  - name: wrong revenue is a ticket for finance
    faults:
      - {dataset: daily_revenue, fault: failed_suite}
    expect:
      - {root: daily_revenue, severity: P2, team: finance}

  - name: a late dashboard wakes nobody
    faults:
      - {dataset: revenue_7d, fault: late}
    expect: no page
