# Written by vig profile and vig calibrate. It wins over a profile in the config.
version: 1
models:
  camera:
    main:
      p50_us: 10983
      p95_us: 12209
      p99_us: 12658
      samples: 100
      fingerprint: 58cc6b637d9c2ee3
      manifest:
        revision: 2
        recorded_at: 2027-01-02T14:25:20.484Z
        runtime:
          server: vig-sim
          server_version: 0.1.0
          platform: simulated
        measurement:
          dataset: synthetic
          batch_size: 1
          concurrency: 1
          warmup: 5
          independent_runs: 1
          period_ms: 33
          live_samples: 0
        validity:
          max_concurrent_models: 1
          max_input_kib: 148
        declared: {}
  mapper:
    main:
      p50_us: 12410
      p95_us: 13293
      p99_us: 14207
      samples: 100
      fingerprint: d3038e4c9f8d62ad
      manifest:
        revision: 2
        recorded_at: 2027-01-02T14:25:21.882Z
        runtime:
          server: vig-sim
          server_version: 0.1.0
          platform: simulated
        measurement:
          dataset: synthetic
          batch_size: 1
          concurrency: 1
          warmup: 5
          independent_runs: 1
          live_samples: 0
        validity:
          max_concurrent_models: 1
          max_input_kib: 148
        declared: {}
