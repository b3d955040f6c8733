# Four cameras at 145 % load. Every second frame keeps each of them fresh.
# Run: vig simulate -c four-cameras.yaml
version: 1
backend: { grpc_endpoint: "127.0.0.1:8001" }
models:
  front:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 33, deadline_ms: 66, max_age_ms: 100, min_rate_hz: 0 }
    variants: [{ id: main, profile: { p50_us: 12000, p99_us: 14000 } }]
  surround:
    class: normal
    queue: { policy: latest }
    contract: { period_ms: 33, deadline_ms: 66, max_age_ms: 100, streams: 3 }
    variants: [{ id: main, profile: { p50_us: 12000, p99_us: 14000 } }]
    workload: { phases_ms: [8, 16, 24] }
