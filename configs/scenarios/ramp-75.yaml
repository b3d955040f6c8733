# Three models with tight max ages, at about 75 % load.
# Run: vig simulate -c ramp-75.yaml
version: 1
backend: { grpc_endpoint: "127.0.0.1:8001" }
models:
  detector:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 30, deadline_ms: 45, max_age_ms: 61, min_rate_hz: 0 }
    variants: [{ id: main, profile: { p50_us: 14900, p99_us: 17500 } }]
  pose:
    class: high
    queue: { policy: latest }
    contract: { period_ms: 30, deadline_ms: 45, max_age_ms: 61 }
    variants: [{ id: main, profile: { p50_us: 4000, p99_us: 5500 } }]
    workload: { phases_ms: [1.7] }
  depth:
    class: high
    queue: { policy: latest }
    contract: { period_ms: 61, deadline_ms: 91, max_age_ms: 122 }
    variants: [{ id: main, profile: { p50_us: 7900, p99_us: 9500 } }]
    workload: { phases_ms: [3.4] }
