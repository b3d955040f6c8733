"""A backend that computes nothing, so that only transport is timed.

`output_N` answers with N bytes. `hold_N` occupies a serial accelerator for N ms, and reports as `idle_us` how long that
had stood idle before. Any other model answers with 16 bytes.
"""

import functools
import sys
import threading
import time

from google.protobuf.internal.decoder import _DecodeVarint

import oip

LARGE_BYTES = 4096

zeros = functools.cache(bytes)


class Instant(oip.Server):
    accelerator = threading.Lock()
    free_since = 0.0

    @staticmethod
    def parse(message: bytes) -> oip.pb.ModelInferRequest:
        """Leaves out large fields, since copying a tensor would add the same noise to every route."""
        kept, start = [], 0
        while start < len(message):
            # Every field of this message is one byte of tag, a length and that many bytes.
            length, body = _DecodeVarint(message, start + 1)
            if length < LARGE_BYTES:
                kept.append(message[start : body + length])
            start = body + length
        return oip.pb.ModelInferRequest.FromString(b"".join(kept))

    def ModelInfer(self, request, context):
        kind, _, amount = request.model_name.partition("_")
        response = oip.answer(request, zeros(int(amount) if kind == "output" else 16))
        if kind == "hold":
            with self.accelerator:
                response.parameters["idle_us"].int64_param = round((time.perf_counter() - self.free_since) * 1e6)
                time.sleep(int(amount) / 1000)
                self.free_since = time.perf_counter()
        return response


if __name__ == "__main__":
    server = Instant()
    if "--no-staging" in sys.argv:
        server.extensions = ()
    oip.serve(server, sys.argv[1], sys.argv[2])
