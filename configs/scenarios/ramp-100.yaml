# Three models with tight max ages, at about 100 % load.
# Run: vig simulate -c ramp-100.yaml
version: 1
backend: { grpc_endpoint: "127.0.0.1:8001" }
models:
  detector:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 23, deadline_ms: 34, max_age_ms: 46, min_rate_hz: 0 }
    variants: [{ id: main, profile: { p50_us: 14900, p99_us: 17500 } }]
  pose:
    class: high
    queue: { policy: latest }
    contract: { period_ms: 23, deadline_ms: 34, max_age_ms: 46 }
    variants: [{ id: main, profile: { p50_us: 4000, p99_us: 5500 } }]
    workload: { phases_ms: [1.7] }
  depth:
    class: high
    queue: { policy: latest }
    contract: { period_ms: 46, deadline_ms: 69, max_age_ms: 92 }
    variants: [{ id: main, profile: { p50_us: 7900, p99_us: 9500 } }]
    workload: { phases_ms: [3.4] }
