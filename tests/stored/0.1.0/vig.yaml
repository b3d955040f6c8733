version: 1
backend: { grpc_endpoint: "127.0.0.1:11801" }
models:
  camera:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 33, max_age_ms: 100 }
  mapper: { class: best_effort }
