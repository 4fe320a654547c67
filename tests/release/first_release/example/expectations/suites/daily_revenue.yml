name: daily_revenue
expectations:
  - type: expect_column_values_to_be_between
    kwargs: {column: revenue_usd, min_value: 0, strict_min: true}
