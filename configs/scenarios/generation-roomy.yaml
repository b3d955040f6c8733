# A language model beside a camera that gives up every second frame for it.
# Run: vig simulate -c generation-roomy.yaml
version: 1
backend: { grpc_endpoint: "127.0.0.1:8001" }
models:
  detector:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 33, deadline_ms: 66, max_age_ms: 100, min_rate_hz: 15 }
    variants: [{ id: main, profile: { p50_us: 17300, p99_us: 17900 } }]
  llm:
    class: best_effort
    cooperative: { base_cost_us: 6300, tokens_per_second: 256.4 }
    workload:
      tokens: 64
