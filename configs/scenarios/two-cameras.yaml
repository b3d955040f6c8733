# Two cameras on one detector. All their frames would take 115 % of the accelerator.
# Run: vig simulate -c two-cameras.yaml
version: 1
backend: { grpc_endpoint: "127.0.0.1:8001" }
models:
  detector:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 33, deadline_ms: 66, max_age_ms: 100, min_rate_hz: 0, streams: 2 }
    variants: [{ id: main, profile: { p50_us: 19000, p99_us: 21800 } }]
    workload: { phases_ms: [0, 9] }
