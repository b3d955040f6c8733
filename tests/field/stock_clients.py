"""The clients' side of the field cases that need the real Triton. Each asserts for itself.

usage: stock_clients.py CASE VIG_GRPC VIG_ADMIN TRITON_GRPC TRITON_PID
"""

import json
import os
import queue
import signal
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager

import grpc
import numpy as np
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype, shared_memory

CASE, VIG, ADMIN, BACKEND, BACKEND_PID = sys.argv[1:]
WAIT_S = 60
client = triton.InferenceServerClient(VIG)


def tensor(name, array):
    return [triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)]


def send(model, inputs, **options):
    """Starts a call, and gives the function that waits for its result or error."""
    ended = queue.Queue()
    client.async_infer(model, inputs, lambda result, error: ended.put(error or result), **options)
    return lambda: ended.get(timeout=WAIT_S)


def lane(model):
    with urllib.request.urlopen(f"http://{ADMIN}/status") as response:
        return next(entry for entry in json.load(response)["models"] if entry["name"] == model)


def until(condition):
    end = time.monotonic() + WAIT_S
    while not condition():
        assert time.monotonic() < end, "gave up waiting"
        time.sleep(0.005)


@contextmanager
def slot_held():
    """The model runs until a file appears."""
    gate = f"/dev/shm/vig_field_gate_{os.getpid()}"
    ended = send("echo", tensor("int8", np.zeros((1, 1), np.int8)), parameters={"until_file": gate})
    until(lambda: lane("echo")["running"] == 1)
    try:
        yield
    finally:
        open(gate, "w").close()
        ended()
        os.remove(gate)


@contextmanager
def region():
    """Gives the function that writes a frame of one value, and returns the inputs which refer to it."""
    key = f"/vig_field_{os.getpid()}"
    handle = shared_memory.create_shared_memory_region("frame", key, 16)
    client.register_system_shared_memory("frame", key, 16)

    def write(value):
        shared_memory.set_shared_memory_region(handle, [np.full((1, 4), value, np.float32)])
        return [triton.InferInput("x", [1, 4], "FP32").set_shared_memory("frame", 16)]

    try:
        yield write
    finally:
        client.unregister_system_shared_memory("frame")
        shared_memory.destroy_shared_memory_region(handle)


def scaled(result):
    assert isinstance(result, triton.InferResult), result
    return result.as_numpy("y").flat[0] / 3


def one_connection():
    """Stock clients in one process share a connection. Each camera sends at its own pace, without waiting."""
    cameras = [triton.InferenceServerClient(VIG) for _ in range(2)]
    served = [0, 0]
    ended = threading.Semaphore(0)

    def count(camera, error):
        served[camera] += error is None
        ended.release()

    for _ in range(90):
        for index, camera in enumerate(cameras):
            frame = tensor("int8", np.zeros((1, 1), np.int8))
            camera.async_infer(
                "echo", frame, lambda result, error, index=index: count(index, error), parameters={"sleep_ms": 10}
            )
        time.sleep(0.033)
    assert all(ended.acquire(timeout=WAIT_S) for _ in range(180))
    assert min(served) > 60, served


def nested_models():
    calls = [send("chain", tensor("x", np.full((1, 2), n, np.float32))) for n in range(10)]
    assert [scaled(call()) for call in calls] == [2 * n for n in range(10)]


def ordinary_image():
    image = np.random.default_rng(1).random((640, 640 * 3), dtype=np.float32)
    assert image.nbytes > 4 * 2**20
    assert client.infer("echo", tensor("fp32", image)).as_numpy("fp32_out").tobytes() == image.tobytes()


def keepalive():
    """Pings far more often than every 10 s, so that the test is short. Triton's verdict on them is the same."""

    channels = []

    def survives(address):
        pings = {"keepalive_time_ms": 100, "keepalive_permit_without_calls": 1, "http2.max_pings_without_data": 0}
        channel = grpc.insecure_channel(address, [(f"grpc.{key}", value) for key, value in pings.items()])
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        stub.ServerLive(service_pb2.ServerLiveRequest())
        states = []
        channel.subscribe(states.append)
        channels.append(channel)
        return lambda: set(states) == {grpc.ChannelConnectivity.READY}

    governed, direct = survives(VIG), survives(BACKEND)
    until(direct)
    with slot_held():
        until(lambda: not direct())
        time.sleep(1)
    assert governed()
    for channel in channels:
        channel.close()


def reused_region():
    with region() as write:
        with slot_held():
            first = send("scale", write(1))
            until(lambda: lane("scale")["waiting"] == 1)
            second = send("scale", write(2))
            assert first().message().startswith("superseded")
        assert scaled(second()) == 2


def early_unregister():
    with region() as write:
        with slot_held():
            waiting = send("scale", write(5))
            until(lambda: lane("scale")["waiting"] == 1)
            unregister = threading.Thread(target=client.unregister_system_shared_memory, args=["frame"])
            unregister.start()
            unregister.join(0.3)
            assert unregister.is_alive()
        assert scaled(waiting()) == 5
        unregister.join(WAIT_S)
        assert not client.get_system_shared_memory_status().regions


def lost_regions():
    """The test restarts Triton once vig misses it."""
    with region() as write:
        assert scaled(client.infer("scale", write(6))) == 6
        os.kill(int(BACKEND_PID), signal.SIGKILL)
        until(lambda: not client.is_server_ready())
        until(client.is_server_ready)
        assert scaled(client.infer("scale", write(7))) == 7


def sequences():
    """The lane keeps only the newest frame, and none that is over 1 ms old. A sequence is exempt from both."""
    with slot_held():
        calls = []
        for n in range(1, 6):
            step = tensor("x", np.array([[n]], np.int32))
            calls.append(send("counter", step, sequence_id=3, sequence_start=n == 1, sequence_end=n == 5))
            until(lambda n=n: lane("counter")["waiting"] == n)
        flood = [send("scale", tensor("x", np.zeros((1, 1), np.float32))) for _ in range(200)]
    results = [call() for call in calls]
    assert [result.as_numpy("y").item() for result in results] == [1, 12, 123, 1234, 12345]
    assert {result.get_response().parameters["vig_variant"].string_param for result in results} == {"large"}
    for call in flood:
        call()


globals()[CASE]()
