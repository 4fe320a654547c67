# Who is told. The console is the output of `lineage-sentinel serve`.
receivers:
  console: {type: console}
  # pager: {type: pagerduty, routing_key: "${PAGERDUTY_KEY}"}
  # chat: {type: slack, url: "${SLACK_WEBHOOK}"}

teams:
  on-call: {page: console, ticket: console}

# Who depends on the data. Only a fault upstream of a T0 or T1 consumer pages.
# T0 is customer-facing, T1 internal-critical, T2 analytical and T3 experimental.
# consumers:
#   - {name: customer-dashboard, tier: T0, reads: [shop.public.revenue]}
