# How each job writes, and how to run it again. A name is the job's in your OpenLineage events.
# {start} and {end} are filled in with the window to rebuild; the end is exclusive.
#
# These commands run the example's jobs, from the project folder, in the Python that has
# Lineage Sentinel. They send their events to OPENLINEAGE_URL if it is set.
jobs:
  - name: "*"
    namespace: nightly
    writes: partition # a run replaces the days in its window, so it is safe to repeat

  - name: load_payments
    run: {command: [python, -m, lineage_sentinel.demo, load_payments, "{start}", "{end}"]}

  - name: load_fx_rates
    run: {command: [python, -m, lineage_sentinel.demo, load_fx_rates, "{start}", "{end}"]}

  - name: stage_payments
    run: {command: [python, -m, lineage_sentinel.demo, stage_payments, "{start}", "{end}"]}

  - name: build_payouts
    run: {command: [python, -m, lineage_sentinel.demo, build_payouts, "{start}", "{end}"]}

  - name: post_ledger
    run: {command: [python, -m, lineage_sentinel.demo, post_ledger, "{start}", "{end}"]}

  - name: sum_revenue
    run: {command: [python, -m, lineage_sentinel.demo, sum_revenue, "{start}", "{end}"]}

  - name: roll_revenue
    lookback: 6d # each day also reads the six before it, so one bad day spoils seven
    run: {command: [python, -m, lineage_sentinel.demo, roll_revenue, "{start}", "{end}"]}
