# One token takes 23 ms, and the camera leaves gaps of 14. vig says so.
# Run: vig simulate -c generation-no-room.yaml
version: 1
backend: { grpc_endpoint: "127.0.0.1:8001" }
models:
  detector:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 33, deadline_ms: 50, max_age_ms: 66 }
    variants: [{ id: main, profile: { p50_us: 19000, p99_us: 19000 } }]
  llm:
    class: best_effort
    cooperative: { base_cost_us: 5000, tokens_per_second: 55.6 }
    workload:
      tokens: 64
