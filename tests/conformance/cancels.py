"""Cancels many calls on one stock client, while its stream and its other calls must go on.

usage: cancels.py GRPC_ADDRESS CALLS
"""

import json
import queue
import sys

import numpy as np
import tritonclient.grpc as triton

BURST = 100
WAIT_S = 60

client = triton.InferenceServerClient(sys.argv[1])
frame = [triton.InferInput("uint8", [1, 40_000], "UINT8").set_data_from_numpy(np.zeros((1, 40_000), np.uint8))]
counts = {"cancelled": 0, "answered": 0, "failures": []}
kept, streamed, cancelled = queue.Queue(), queue.Queue(), queue.Queue()
client.start_stream(lambda result, error: streamed.put(error))

for _ in range(int(sys.argv[2]) // BURST):
    client.async_infer("echo", frame, lambda result, error: kept.put(error), parameters={"sleep_ms": 60})
    calls = [client.async_infer("echo", frame, lambda result, error: cancelled.put(error)) for _ in range(BURST)]
    # Its answer shows that the calls before it have reached the server, so each cancel is a reset on the wire.
    client.is_server_live()
    for call in calls:
        call.cancel()
    counts["cancelled"] += sum(cancelled.get(timeout=WAIT_S) is not None for _ in calls)
    client.async_stream_infer("echo", frame)
    for error in [kept.get(timeout=WAIT_S), streamed.get(timeout=WAIT_S)]:
        counts["answered"] += error is None
        counts["failures"] += [str(error)] if error else []

client.stop_stream()
json.dump(counts, sys.stdout)
