# Where notifications go. The console is the standard error of `lineage-sentinel serve`.
receivers:
  console: {type: console}
  # pager: {type: pagerduty, routing_key: "${PD_KEY}"}
  # data-incidents: {type: slack, url: "${SLACK_WEBHOOK}"}

# Only the team that owns an incident's root is told: `page` for a P1, `ticket` for a P2.
# A page that nobody acknowledges goes to `secondary` after 10 minutes, and `manager` after 20.
teams:
  ingestion: {page: console, ticket: console, secondary: console, manager: console}
  payments: {page: console, ticket: console, secondary: console, manager: console}
  finance: {page: console, ticket: console}

# Who reads the data. A table takes the highest tier downstream of it, and that sets the severity.
# T0 is customer-facing, T1 internal-critical, T2 analytical and T3 experimental.
consumers:
  - name: merchant-portal
    tier: T0
    reads: [merchant_payouts]
    product: your payout statements   # what a notice to customers calls it
    correct_within: 24h               # the plan warns if a repair would take longer
  - {name: finance-close, tier: T1, reads: [ledger_entries]}
  - {name: growth-dashboard, tier: T2, reads: [revenue_7d]}
