# What `vig demo` runs: four camera streams that ask for more than the accelerator has, and background work.
# Change a copy, then try it: vig simulate -c demo.yaml
# or over real sockets:       vig backend sim -c demo.yaml & vig bench -c demo.yaml
version: 1
backend: { grpc_endpoint: "127.0.0.1:8001" }
models:
  obstacles:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 33.3, max_age_ms: 100, min_rate_hz: 15 }
    variants: [{ id: main, profile: { p50_us: 15000, p99_us: 17500 } }]
  people:
    class: high
    queue: { policy: latest }
    contract: { period_ms: 33.3, max_age_ms: 120 }
    variants: [{ id: main, profile: { p50_us: 12000, p99_us: 14000 } }]
    workload: { phases_ms: [9] }
  depth:
    class: normal
    queue: { policy: latest }
    contract: { period_ms: 50, max_age_ms: 200 }
    variants: [{ id: main, profile: { p50_us: 18000, p99_us: 21000 } }]
    workload: { phases_ms: [17] }
  signs:
    class: normal
    queue: { policy: latest }
    contract: { period_ms: 100, max_age_ms: 400 }
    variants: [{ id: main, profile: { p50_us: 20000, p99_us: 23000 } }]
    workload: { phases_ms: [25] }
  mapping:
    class: best_effort
    variants: [{ id: main, profile: { p50_us: 20000, p99_us: 23000 } }]
    workload: { clients: 1 }
