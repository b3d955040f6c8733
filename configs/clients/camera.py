"""A camera client for vig: never blocks, says when each frame was captured, and keeps the newest result.

Copy this file into your project. It needs `pip install "tritonclient[grpc]"`. To try it with blank frames:

    python camera.py MODEL [--url 127.0.0.1:9001] [--rate 30] [--seconds 10] [--stream front]
"""

from __future__ import annotations

import argparse
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, triton_to_np_dtype

# vig dropped the frame on purpose: a newer one replaced it, or its result would have come too late.
DROPPED = ("superseded", "stale")
# With these two, a hung governor costs the client a few frames of memory and no more.
MAX_OPEN_CALLS = 8
CALL_TIMEOUT_S = 5.0


@dataclass(frozen=True)
class Result:
    """An answer, with the capture time of its frame."""

    outputs: triton.InferResult
    capture_unix_us: int

    @property
    def age_ms(self) -> float:
        return (time.time_ns() // 1000 - self.capture_unix_us) / 1000


class Camera:
    """One camera's frames for one model. `counts` holds how they ended. `on_error` runs on gRPC's thread."""

    def __init__(
        self,
        url: str,
        model: str,
        stream_id: str,
        on_error: Callable[[InferenceServerException], None] = print,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._client = triton.InferenceServerClient(url)
        self._model = model
        self._stream_id = stream_id
        self._on_error = on_error
        self._changed = threading.Condition()
        self._open_calls = 0
        self._sent = 0
        self._held_frame = 0
        self._held: Result | None = None

    def send(self, tensors: Mapping[str, np.ndarray], capture_unix_us: int) -> None:
        """Send a frame and return at once. Call it for every frame: vig chooses which ones run."""
        inputs = []
        for name, array in tensors.items():
            inputs.append(triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
            inputs[-1].set_data_from_numpy(array)
        with self._changed:
            if self._open_calls >= MAX_OPEN_CALLS:
                self.counts["not_sent"] += 1
                return
            self._sent += 1
            self._client.async_infer(
                self._model,
                inputs,
                callback=partial(self._answered, self._sent, capture_unix_us),
                request_id=f"{self._stream_id}-{self._sent}",  # `vig explain front-17` finds it
                parameters={"vig_stream_id": self._stream_id, "vig_capture_unix_us": capture_unix_us},
                client_timeout=CALL_TIMEOUT_S,
            )
            self._open_calls += 1

    def newest(self) -> Result | None:
        """The result of the newest frame that has one. Check its `age_ms` before acting on it."""
        return self._held

    def close(self) -> None:
        """Wait for the open calls, then hang up."""
        with self._changed:
            self._changed.wait_for(lambda: self._open_calls == 0, CALL_TIMEOUT_S)
        self._client.close()

    def _answered(
        self,
        frame: int,
        capture_unix_us: int,
        result: triton.InferResult | None,
        error: InferenceServerException | None,
    ) -> None:
        # The reason is the first word of the message. A dropped frame is never sent again: the next one is better.
        reason = "ok" if error is None else error.message().partition(" ")[0]
        failed = error is not None and reason not in DROPPED
        with self._changed:
            self.counts["error" if failed else reason] += 1
            # Answers may overtake each other. Frame numbers order them even if the wall clock steps.
            if result is not None and frame > self._held_frame:
                self._held_frame, self._held = frame, Result(result, capture_unix_us)
            self._open_calls -= 1
            self._changed.notify_all()
        if failed:
            self._on_error(error)


def blank_frame(url: str, model: str) -> dict[str, np.ndarray]:
    """Zeros for each input of the model, with 1 for a dimension of any size."""
    with triton.InferenceServerClient(url) as client:
        inputs = client.get_model_metadata(model).inputs
    return {i.name: np.zeros([max(size, 1) for size in i.shape], triton_to_np_dtype(i.datatype)) for i in inputs}


def main() -> None:
    parser = argparse.ArgumentParser(description="Send blank frames through vig, as a camera would.")
    parser.add_argument("model")
    parser.add_argument("--url", default="127.0.0.1:9001", help="where vig serve listens")
    parser.add_argument("--rate", type=float, default=30, help="frames a second")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--stream", default="front", help="the camera's name")
    args = parser.parse_args()

    try:
        frame = blank_frame(args.url, args.model)
    except InferenceServerException as error:
        raise SystemExit(f"cannot read the inputs of {args.model} at {args.url}: {error.message()}") from error
    camera = Camera(args.url, args.model, args.stream)
    start = time.monotonic()
    for index in range(round(args.seconds * args.rate)):
        time.sleep(max(0.0, start + index / args.rate - time.monotonic()))
        camera.send(frame, capture_unix_us=time.time_ns() // 1000)
    camera.close()
    print(" ".join(f"{outcome}={count}" for outcome, count in sorted(camera.counts.items())))
    if newest := camera.newest():
        print(f"the newest result is {newest.age_ms:.0f} ms old")


if __name__ == "__main__":
    main()
