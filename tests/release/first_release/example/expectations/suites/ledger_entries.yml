name: ledger_entries
expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: credit_usd}
