# Four models at 159 % load, with max ages of three to four periods.
# Run: vig simulate -c roomy.yaml
version: 1
backend: { grpc_endpoint: "127.0.0.1:8001" }
models:
  detector:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 33, deadline_ms: 66, max_age_ms: 100, min_rate_hz: 0 }
    variants: [{ id: main, profile: { p50_us: 19000, p99_us: 22000 } }]
  tracker:
    class: high
    queue: { policy: latest }
    contract: { period_ms: 33, deadline_ms: 66, max_age_ms: 100 }
    variants: [{ id: main, profile: { p50_us: 9000, p99_us: 11000 } }]
    workload: { phases_ms: [5] }
  depth:
    class: normal
    queue: { policy: latest }
    contract: { period_ms: 50, deadline_ms: 100, max_age_ms: 200 }
    variants: [{ id: main, profile: { p50_us: 22000, p99_us: 26000 } }]
    workload: { phases_ms: [11] }
  segmenter:
    class: normal
    queue: { policy: latest }
    contract: { period_ms: 100, deadline_ms: 200, max_age_ms: 400 }
    variants: [{ id: main, profile: { p50_us: 30000, p99_us: 35000 } }]
    workload: { phases_ms: [17] }
