# A language model beside a camera that leaves room for two tokens after each frame.
# Run: vig simulate -c generation-usual.yaml
version: 1
backend: { grpc_endpoint: "127.0.0.1:8001" }
models:
  detector:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 33, deadline_ms: 50, max_age_ms: 66 }
    variants: [{ id: main, profile: { p50_us: 14900, p99_us: 17500 } }]
  llm:
    class: best_effort
    cooperative: { base_cost_us: 6300, tokens_per_second: 256.4 }
    workload:
      tokens: 64
