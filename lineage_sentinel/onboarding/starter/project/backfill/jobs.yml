# How each job writes, and how to run it again. With no entry, a backfill plan assumes the
# first and leaves the second to you.
#
# jobs:
#   - name: shop.load_orders
#     writes: partition # or cumulative, append, full, merge
#     window: previous day # only where its events give none
#     run: {command: [./load_orders, --from, "{start}", --to, "{end}"]}
