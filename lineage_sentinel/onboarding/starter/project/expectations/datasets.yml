# What each dataset promises, under the name that its events give it. A producer's own tests,
# such as dbt's, count with no entry here. Once events have come for two weeks,
# `lineage-sentinel init --from-history` proposes entries.
#
# datasets:
#   - name: shop.public.orders
#     owner: on-call
#     runbook: https://wiki.example.com/orders
#     freshness: {by: "09:00", days: mon-fri}
#     volume: {expected: 30000}
#     null_rate: {columns: {customer_id: 1%}}
#     duplicates: {key: [order_id]}
