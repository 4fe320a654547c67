# Prometheus alert rules for a scrape job called lineage-sentinel. See docs/reference/metrics.md.
groups:
  - name: lineage-sentinel
    rules:
      - alert: SentinelDown
        expr: absent(up{job="lineage-sentinel"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No server answers. Events sent over HTTP are being lost."

      - alert: SentinelServerDown
        expr: >-
          up{job="lineage-sentinel"} == 0 and on (job) max by (job) (up{job="lineage-sentinel"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Another server does."

      - alert: SentinelNoEngine
        expr: max by (job) (sentinel_engine{job="lineage-sentinel"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No server runs the engine, so nothing is judged or delivered."

      - alert: SentinelStoreDown
        expr: sentinel_store_up{job="lineage-sentinel"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store events. Check the database and its disk."

      - alert: SentinelBehind
        expr: max by (job) (sentinel_lag_seconds{job="lineage-sentinel"}) > 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The engine is {{ $value | humanizeDuration }} behind, and so are its pages."

      - alert: SentinelStalled
        expr: sentinel_stalled{job="lineage-sentinel"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Pages may not go out from {{ $labels.instance }} ({{ $labels.cause }}). Its /readyz says why."

      - alert: SentinelPageStuck
        expr: max by (job) (sentinel_page_age_seconds{job="lineage-sentinel"}) > 300
        labels: {severity: critical}
        annotations:
          summary: "A page has waited {{ $value | humanizeDuration }}. The server's log says why."

      - alert: SentinelOutboxStuck
        expr: max by (job) (sentinel_outbox_age_seconds{job="lineage-sentinel"}) > 1800
        labels: {severity: warning}
        annotations:
          summary: "A delivery has waited {{ $value | humanizeDuration }}. The server's log says why."

      - alert: SentinelDeliveryRefused
        expr: >-
          sum by (job, receiver) (increase(sentinel_deliveries_total{job="lineage-sentinel", result="refused"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.receiver }} refused a delivery for good. Look for NOT DELIVERED in the log."

      - alert: SentinelEntrySetAside
        expr: >-
          sum by (job) (increase(alert_evaluation_failures_total{job="lineage-sentinel", cause="engine"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The engine hit a bug and set an entry aside. It may have missed a fault."

      - alert: SentinelChecksFailing
        expr: >-
          sum by (job) (increase(alert_evaluation_failures_total{job="lineage-sentinel", cause="check"}[1h]))
          / sum by (job) (increase(alerts_evaluated_total{job="lineage-sentinel"}[1h])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last hour's checks could not run."

      - alert: SentinelMeasuringBehind
        expr: max by (job) (sentinel_measurements_owed{job="lineage-sentinel"}) > 100
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} measurements are owed. Check the warehouses, or add workers."

      - alert: SentinelEventsRefused
        expr: >-
          sum by (job, status) (increase(sentinel_intake_refusals_total{job="lineage-sentinel"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Events were turned away with HTTP {{ $labels.status }}, and may be lost."

      - alert: SentinelEventsUnusable
        expr: max by (job) (increase(sentinel_rejections_total{job="lineage-sentinel"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Events could not be used. `lineage-sentinel rejected` says why."

      - alert: SentinelNoEvents
        expr: sum by (job) (increase(sentinel_events_total{job="lineage-sentinel"}[1h])) == 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "No event has arrived for over a day."

      - alert: SentinelBrokerLost
        expr: max by (job, broker) (sentinel_broker_connected{job="lineage-sentinel"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No server reads from {{ $labels.broker }}, so bad data there goes unseen."

      - alert: SentinelProjectBroken
        expr: sentinel_project_broken{job="lineage-sentinel"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs on an old project, and would not start on the files as they stand."
