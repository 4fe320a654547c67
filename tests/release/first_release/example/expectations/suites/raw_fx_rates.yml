name: raw_fx_rates
expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: currency}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: usd_rate}
