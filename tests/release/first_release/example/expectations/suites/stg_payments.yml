name: stg_payments
expectations:
  - type: expect_column_values_to_be_unique
    kwargs: {column: payment_id}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: amount_usd, mostly: 0.99}
