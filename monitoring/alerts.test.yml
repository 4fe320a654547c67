# promtool test rules *.test.yml
# Each case names all that fires, so an alert that should not fire fails it too.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a restart is no alarm, but all servers down is one
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1 0 1 0x20
    promql_expr_test:
      - expr: &firing group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SentinelDown"}', value: 1}

  - name: a job that is not scraped at all is down
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="SentinelDown"}', value: 1}

  - name: one server of two is down
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1x90
      - series: up{job="lineage-sentinel", instance="b"}
        values: 0x20
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="SentinelServerDown"}', value: 1}

  - name: a takeover is no alarm, but two standbys are
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1x90
      - series: sentinel_engine{job="lineage-sentinel", instance="a"}
        values: 1 0x20
      - series: sentinel_engine{job="lineage-sentinel", instance="b"}
        values: 0 0 1 1 1 0x20
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="SentinelNoEngine"}', value: 1}

  - name: the store is lost
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1x90
      - series: sentinel_store_up{job="lineage-sentinel", instance="a"}
        values: 1 0 1 0x9
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="SentinelStoreDown"}', value: 1}

  - name: a burst is no alarm, but a lasting lag is one
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1x90
      - series: sentinel_lag_seconds{job="lineage-sentinel", instance="a"}
        values: 0 150 150 0 0+60x20
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="SentinelBehind"}', value: 1}

  - name: a page is stuck sooner than any other delivery
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1x90
      - series: sentinel_page_age_seconds{job="lineage-sentinel", instance="a"}
        values: 0+60x40
      - series: sentinel_outbox_age_seconds{job="lineage-sentinel", instance="a"}
        values: 0+60x40
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="SentinelPageStuck"}', value: 1}
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {labels: '{alertname="SentinelPageStuck"}', value: 1}
          - {labels: '{alertname="SentinelOutboxStuck"}', value: 1}

  - name: a retry is no alarm, but one refusal is
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1x90
      - series: sentinel_deliveries_total{job="lineage-sentinel", instance="a", receiver="pager", result="retried"}
        values: 0+1x40
      - series: sentinel_deliveries_total{job="lineage-sentinel", instance="a", receiver="pager", result="refused"}
        values: 0x5 1x40
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="SentinelDeliveryRefused"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples: []

  - name: an entry is set aside
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1x90
      - series: alert_evaluation_failures_total{job="lineage-sentinel", instance="a", cause="engine"}
        values: 0x5 1x9
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="SentinelEntrySetAside"}', value: 1}

  - name: a few checks fail, and then half
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1x90
      - series: alerts_evaluated_total{job="lineage-sentinel", instance="a"}
        values: 0+100x90
      - series: alert_evaluation_failures_total{job="lineage-sentinel", instance="a", cause="check"}
        values: 0+1x30 80+50x59
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: []
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="SentinelChecksFailing"}', value: 1}

  - name: measurements pile up
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1x90
      - series: sentinel_measurements_owed{job="lineage-sentinel", instance="a"}
        values: 500x19 0 500x40
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: []
      - expr: *firing
        eval_time: 55m
        exp_samples:
          - {labels: '{alertname="SentinelMeasuringBehind"}', value: 1}

  - name: events are turned away, and unusable
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1x90
      - series: sentinel_intake_refusals_total{job="lineage-sentinel", instance="a", status="401"}
        values: 0x5 3x20
      - series: sentinel_rejections_total{job="lineage-sentinel", instance="a"}
        values: 7x9 8x20
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="SentinelEventsRefused"}', value: 1}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="SentinelEventsRefused"}', value: 1}
          - {labels: '{alertname="SentinelEventsUnusable"}', value: 1}

  - name: one server reading a broker is enough
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1x90
      - series: sentinel_broker_connected{job="lineage-sentinel", instance="a", broker="amqp"}
        values: 0x30
      - series: sentinel_broker_connected{job="lineage-sentinel", instance="b", broker="amqp"}
        values: 1x9 0x20
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="SentinelBrokerLost"}', value: 1}

  - name: the project stays broken
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1x90
      - series: sentinel_project_broken{job="lineage-sentinel", instance="a"}
        values: 0 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="SentinelProjectBroken"}', value: 1}

  - name: a stall that passes is no alarm, but a log that stays ahead of the clock is
    interval: 1m
    input_series:
      - series: up{job="lineage-sentinel", instance="a"}
        values: 1x90
      - series: sentinel_stalled{job="lineage-sentinel", instance="a", cause="engine"}
        values: 0 1 0x20
      - series: sentinel_stalled{job="lineage-sentinel", instance="a", cause="clock"}
        values: 0x4 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="SentinelStalled"}', value: 1}
