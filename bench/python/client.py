"""Times calls on Python's gRPC. Reads a plan (see rig/client.ts), and prints each flow's figures in ms."""

import functools
import gc
import http.client
import json
import queue
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

import oip

SERVICE = "/inference.GRPCInferenceService/"
OPTIONS = [*oip.CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]

Call = Callable[[bytes], bytes]


@functools.cache
def read(path: str) -> bytes:
    return Path(path).read_bytes()


@functools.cache
def channel(address: str, certificate: str | None, _connection: int) -> grpc.Channel:
    if certificate:
        result = grpc.secure_channel(address, grpc.ssl_channel_credentials(read(certificate)), OPTIONS)
    else:
        result = grpc.insecure_channel(address, OPTIONS)
    grpc.channel_ready_future(result).result(10)
    return result


def rest_call(address: str, path: str, headers: dict[str, str]) -> Call:
    connection = http.client.HTTPConnection(address)

    def call(body: bytes) -> bytes:
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        text = response.read()
        if response.status != 200:
            raise RuntimeError(text)
        return text

    return call


def stream_call(over: grpc.Channel) -> Call:
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    responses = over.stream_stream(SERVICE + "ModelStreamInfer")(iter(requests.get, None))

    def call(body: bytes) -> bytes:
        requests.put(body)
        response = next(responses)
        if error := oip.pb.ModelStreamInferResponse.FromString(response).error_message:
            raise RuntimeError(error)
        return response

    return call


def connect(flow: dict, connection: int) -> Call:
    if "rest" in flow:
        return rest_call(flow["address"], **flow["rest"])
    over = channel(flow["address"], flow.get("certificate"), flow.get("firstConnection", 0) + connection)
    return stream_call(over) if flow.get("stream") else over.unary_unary(SERVICE + "ModelInfer")


def run(flow: dict, calls: list[Call], start: float) -> list[float]:
    figures = []
    for index in range(flow["count"]):
        body = read(flow["files"][index % len(flow["files"])])
        time.sleep(max(0, start + (flow.get("phaseMs", 0) + index * flow["periodMs"]) / 1000 - time.perf_counter()))
        sent = time.perf_counter()
        response = calls[index % len(calls)](body)
        figures.append((time.perf_counter() - sent) * 1000)
        if name := flow.get("parameter"):
            figures[-1] = oip.pb.ModelInferResponse.FromString(response).parameters[name].int64_param / 1000
        time.sleep(flow.get("pauseMs", 0) / 1000)
    return figures


def step(flows: list[dict]) -> list[list[float]]:
    calls = [[connect(flow, index) for index in range(flow.get("connections", 1))] for flow in flows]
    with ThreadPoolExecutor(len(flows)) as pool:
        return list(pool.map(run, flows, calls, [time.perf_counter()] * len(flows)))


if __name__ == "__main__":
    # The client's own pauses would count as the proxy's tail.
    gc.disable()
    print(json.dumps([step(flows) for flows in json.loads(read(sys.argv[1]))]))
