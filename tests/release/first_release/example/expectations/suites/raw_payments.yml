# A Great Expectations suite. The JSON that GX 1.x saves works as well.
name: raw_payments
expectations:
  - type: expect_table_row_count_to_be_between
    kwargs: {min_value: 500}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: currency}
  - type: expect_column_values_to_be_in_set
    kwargs: {column: status, value_set: [captured, declined]}
    severity: warning # a new status is worth knowing of, and breaches nothing
