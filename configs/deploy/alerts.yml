# Prometheus alert rules for vig. They expect its admin port to be scraped by a job named vig.
groups:
  - name: vig
    rules:
      - alert: VigDown
        expr: up{job="vig"} == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "vig on {{ $labels.instance }} does not answer, so its clients get no results"
          fix: "journalctl -u vig"

      - alert: VigBackendDown
        expr: vig_backend_up == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "The inference server at {{ $labels.address }} does not answer"
          fix: "Start it; vig serves as soon as it answers."

      - alert: VigProtectedStreamStale
        expr: avg_over_time(vig_worst_stale_ratio{class="protected"}[1m]) > 0.01
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A stream of {{ $labels.model }} has no usable result {{ $value | humanizePercentage }} of the time"
          fix: "vig explain"

      - alert: VigStreamsStale
        expr: rate(vig_stale_seconds_total[5m]) / rate(vig_stream_seconds_total[5m]) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The streams of {{ $labels.model }} are stale more often than not"
          fix: "vig doctor says what fits."

      - alert: VigRequestsFail
        # Superseded and stale frames are vig doing its job, and a cancelled call is the client's choice.
        expr: |
          sum without (outcome) (rate(vig_requests_total{outcome!~"ok|obsolete|superseded|stale|cancelled"}[5m]))
            / sum without (outcome) (rate(vig_requests_total[5m])) > 0.05
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for {{ $labels.model }} fail"
          fix: "vig explain"

      - alert: VigCameraSilent
        expr: vig_finding{id="silent"}
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "A camera of {{ $labels.model }} sends no frames"
          fix: "vig top names the stream."

      - alert: VigFinding
        expr: vig_finding{id!~"silent|backend"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "vig has reported {{ $labels.id }} for five minutes (model: {{ $labels.model }})"
          fix: "vig doctor prints the finding with its fix."
