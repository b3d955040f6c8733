# A large and a small detector. The large one alone takes 90 % of the accelerator.
# Run: vig simulate -c variants.yaml
version: 1
backend: { grpc_endpoint: "127.0.0.1:8001" }
models:
  detector:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 14, max_age_ms: 28, variant_dwell_ms: 0 }
    variants:
      - { id: large, backend_model: detector_large, profile: { p50_us: 12700, p99_us: 13400 } }
      - { id: small, backend_model: detector_small, profile: { p50_us: 5100, p99_us: 5300 } }
