# Three slow models on a phone, at 122 % load.
# Run: vig simulate -c phone.yaml
version: 1
backend: { grpc_endpoint: "127.0.0.1:8001" }
models:
  detector:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 250, deadline_ms: 250, max_age_ms: 500, min_rate_hz: 0 }
    variants: [{ id: main, profile: { p50_us: 168000, p99_us: 200000 } }]
  pose:
    class: high
    queue: { policy: latest }
    contract: { period_ms: 125, deadline_ms: 125, max_age_ms: 250 }
    variants: [{ id: main, profile: { p50_us: 34000, p99_us: 45000 } }]
  depth:
    class: high
    queue: { policy: latest }
    contract: { period_ms: 500, deadline_ms: 500, max_age_ms: 1000 }
    variants: [{ id: main, profile: { p50_us: 140000, p99_us: 150000 } }]
