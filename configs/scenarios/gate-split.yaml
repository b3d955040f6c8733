# As gate.yaml, but the batch may run in parts.
# Run: vig simulate -c gate-split.yaml
version: 1
backend: { grpc_endpoint: "127.0.0.1:8001" }
models:
  detector:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 33, deadline_ms: 33, max_age_ms: 66, min_rate_hz: 0 }
    variants: [{ id: main, profile: { p50_us: 15600, p99_us: 19600 } }]
  pose:
    class: high
    queue: { policy: latest }
    contract: { period_ms: 33, deadline_ms: 33, max_age_ms: 66 }
    variants: [{ id: main, profile: { p50_us: 4100, p99_us: 5700 } }]
  depth:
    class: high
    queue: { policy: latest }
    contract: { period_ms: 66, deadline_ms: 66, max_age_ms: 132 }
    variants: [{ id: main, profile: { p50_us: 9300, p99_us: 11500 } }]
  block:
    class: best_effort
    queue: { policy: latest }
    contract: { period_ms: 500, deadline_ms: 800, max_age_ms: 1500 }
    split_batch: true
    variants: [{ id: main, profile: { p50_us: 98000, p99_us: 110000 } }]
    workload:
      rows: 48
      costs: [{ units: 4, ms: 9.3 }, { units: 48, ms: 98 }]
