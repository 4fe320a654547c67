groups:
  - {name: finance, owner: {email: finance@example.com}}
sources:
  - name: app
    schema: raw
    config:
      meta: {owner: ingest}
      loaded_at_field: loaded_at
      freshness: {error_after: {count: 2, period: hour}}
    tables:
      - {name: orders, identifier: orders_v2}
      - name: customers
        config: {loaded_at_field: "cast(loaded_on as timestamp)"}
      - name: countries
        config: {freshness: null}
models:
  - name: stg_orders
    config: {materialized: ephemeral}
  - name: customers
    config: {materialized: table, meta: {owner: "team:crm"}}
    columns:
      - {name: id, constraints: [{type: primary_key}], data_tests: [unique]}
  - name: orders
    config: {materialized: incremental, incremental_strategy: merge, unique_key: id, group: finance}
    columns:
      - name: customer_id
        constraints: [{type: foreign_key, to: "ref('customers')", to_columns: [id]}]
      - name: country
        constraints: [{type: foreign_key, to: "source('app', 'countries')", to_columns: [code]}]
      - name: payer_id
        constraints: [{type: foreign_key, to: "ref('customers')", to_columns: [id]}]
        data_tests: [{relationships: {arguments: {to: "ref('customers')", field: id}}}]
  - name: revenue
    config: {materialized: incremental, unique_key: day, alias: daily_revenue, group: finance}
  - name: sessions
    config:
      {materialized: incremental, incremental_strategy: microbatch, unique_key: id,
       event_time: at, batch_size: day, begin: "2026-01-01"}
    constraints: [{type: primary_key, columns: [id, at]}]
exposures:
  - name: statements
    label: Monthly statements
    type: application
    owner: {email: billing@example.com}
    config: {meta: {tier: t0}}
    depends_on: ["ref('revenue')"]
  - name: funnel
    type: analysis
    owner: {name: Growth}
    depends_on: ["ref('stg_orders')", "ref('sessions')"]
