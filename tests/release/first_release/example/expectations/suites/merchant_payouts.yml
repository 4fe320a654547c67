name: merchant_payouts
expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: payout_usd}
  - type: expect_column_values_to_be_between
    kwargs: {column: payments, min_value: 1}
