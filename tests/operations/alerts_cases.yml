# For promtool test rules: each alert fires on its fault, and none on a governor that merely drops frames.
rule_files: [../../configs/deploy/alerts.yml]
evaluation_interval: 30s
tests:
  - interval: 30s
    input_series:
      - { series: 'up{job="vig"}', values: "1x40" }
      - { series: "vig_backend_up", values: "1x40" }
      - { series: 'vig_worst_stale_ratio{class="protected"}', values: "0.002x40" }
      - { series: 'vig_worst_stale_ratio{class="normal"}', values: "0.3x40" }
      - { series: "vig_stale_seconds_total", values: "0+9x40" }
      - { series: "vig_stream_seconds_total", values: "0+30x40" }
      - { series: 'vig_requests_total{outcome="ok"}', values: "0+400x40" }
      - { series: 'vig_requests_total{outcome="superseded"}', values: "0+500x40" }
      - { series: 'vig_requests_total{outcome="queue_full"}', values: "0+1x40" }
    promql_expr_test:
      - { expr: "count(ALERTS) or vector(0)", eval_time: 20m, exp_samples: [{ labels: "{}", value: 0 }] }
  - interval: 30s
    input_series:
      - { series: 'up{job="vig"}', values: "0x40" }
      - { series: "vig_backend_up", values: "0x40" }
      - { series: 'vig_worst_stale_ratio{class="protected"}', values: "0.05x40" }
      - { series: "vig_stale_seconds_total", values: "0+20x40" }
      - { series: "vig_stream_seconds_total", values: "0+30x40" }
      - { series: 'vig_requests_total{outcome="ok"}', values: "0+400x40" }
      - { series: 'vig_requests_total{outcome="backend_error"}', values: "0+100x40" }
      - { series: 'vig_finding{id="silent"}', values: "1x40" }
      - { series: 'vig_finding{id="bypass"}', values: "1x40" }
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="VigDown"}', value: 1 }
          - { labels: '{alertname="VigBackendDown"}', value: 1 }
          - { labels: '{alertname="VigProtectedStreamStale"}', value: 1 }
          - { labels: '{alertname="VigStreamsStale"}', value: 1 }
          - { labels: '{alertname="VigRequestsFail"}', value: 1 }
          - { labels: '{alertname="VigCameraSilent"}', value: 1 }
          - { labels: '{alertname="VigFinding"}', value: 1 }
