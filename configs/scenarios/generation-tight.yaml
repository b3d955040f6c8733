# A language model beside a camera that leaves gaps of 14 ms. One token takes 12.
# Run: vig simulate -c generation-tight.yaml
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
    cooperative: { base_cost_us: 8000, tokens_per_second: 260 }
    workload:
      tokens: 64
      costs:
        - { units: 1, ms: 12 }
        - { units: 2, ms: 14 }
        - { units: 4, ms: 21 }
        - { units: 8, ms: 36 }
        - { units: 64, ms: 254 }
