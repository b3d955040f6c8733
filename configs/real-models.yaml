# Real networks on one overloaded accelerator. To run it: deno task example
#
# That command fetches TFLite and MediaPipe's two hand-landmark networks, serves them with `vig backend tflite --cpu`
# on one core, which stands in for the accelerator, and runs `vig profile`, `doctor` and `bench` on a copy of this file.
version: 1

backend:
  grpc_endpoint: "127.0.0.1:8001"

models:
  # The small network. A gripper follows this camera, so its result must never be older than two frames.
  gripper:
    class: protected
    queue: { policy: latest }
    contract: { period_ms: 33.3, max_age_ms: 66.6 }

  # The large network, on three cameras that watch the workspace. Each has its own copy, as if trained for its view.
  overhead: &watcher
    class: normal
    queue: { policy: latest }
    contract: { period_ms: 50, max_age_ms: 250 }
  doorway: *watcher
  conveyor: *watcher

  # The large network again, labelling recorded frames as fast as it may.
  archive:
    class: best_effort
