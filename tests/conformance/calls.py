"""Makes every call of the stock tritonclient, and prints what came back as JSON: {case: answer}.

usage: calls.py GROUPS GRPC_ADDRESS HTTP_ADDRESS [NAME_OF_SCALE]

A case whose name starts with "error" is meant to fail. Nothing here knows whether a governor is in between.
"""

import asyncio
import hashlib
import json
import os
import queue
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from functools import partial

import grpc
import numpy as np
import tritonclient.grpc as over_grpc
import tritonclient.grpc.aio as over_grpc_aio
import tritonclient.http as over_http
import tritonclient.http.aio as over_http_aio
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, shared_memory

GROUPS, GRPC, HTTP = sys.argv[1:4]
SCALE = sys.argv[4] if len(sys.argv) > 4 else "scale"
WAIT_S = 60
ANSWERS = {}

X = np.array([[1.5, -2, 0.25], [4, 5, 6]], dtype=np.float32)
IMAGE = np.random.default_rng(1).random((640, 640 * 3), dtype=np.float32)
INTEGERS = ["uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]
EXTREMES = {
    **{name: np.array([[np.iinfo(name).min, 1, np.iinfo(name).max]], dtype=name) for name in INTEGERS},
    "bool": np.array([[True], [False]]),
    "fp32": np.array([[0.1, 1e-45, -3.4e38]], dtype=np.float32),
    "fp64": np.array([[0.5, 2.0**-40, -1024.125]]),
    "string": np.array([[b"", 'gr\u00fc\u00df "dich"\n\\'.encode()]], dtype=object),
}


def plain(value):
    """Any answer of the client as JSON."""
    if isinstance(value, InferenceServerException):
        return {"error": value.message(), "status": value.status()}
    if isinstance(value, (over_grpc.InferResult, over_http.InferResult)):
        is_grpc = isinstance(value, over_grpc.InferResult)
        response = value.get_response(as_json=True) if is_grpc else value.get_response()
        response.pop("raw_output_contents", None)
        for output in response.get("outputs", []):
            shared = "shared_memory_region" in output.get("parameters", {})
            carried = is_grpc or "data" in output or "binary_data_size" in output.get("parameters", {})
            output["data"] = plain(value.as_numpy(output["name"])) if carried and not shared else None
        response["outputs"] = sorted(response.get("outputs", []), key=lambda output: output["name"])
        return response
    if isinstance(value, np.ndarray):
        return repr(value.tolist()) if value.size < 64 else hashlib.sha256(value.tobytes()).hexdigest()
    return [plain(item) for item in value] if isinstance(value, (list, tuple)) else value


def case(name, call, *args, **kwargs):
    try:
        ANSWERS[name] = plain(call(*args, **kwargs))
    except InferenceServerException as error:
        ANSWERS[name] = plain(error)
    except grpc.RpcError as error:
        ANSWERS[name] = {"error": error.details(), "status": str(error.code())}
    except Exception as error:  # noqa: BLE001 (the comparison shows it beside the case)
        ANSWERS[name] = {"crash": repr(error)}


def tensors(api, binary=True, **arrays):
    inputs = [api.InferInput(name, list(a.shape), np_to_triton_dtype(a.dtype)) for name, a in arrays.items()]
    options = {} if binary else {"binary_data": False}
    return [tensor.set_data_from_numpy(a, **options) for tensor, a in zip(inputs, arrays.values())]


def as_json(*names):
    return [over_http.InferRequestedOutput(name, binary_data=False) for name in names]


def number(api, value):
    return tensors(api, x=np.array([[value]], dtype=np.int32))


def text(words):
    return tensors(over_grpc, text_input=np.array([words], dtype=object))


def connect(api):
    """The client, and the options that make it answer with plain dictionaries."""
    if api is over_grpc:
        return api.InferenceServerClient(GRPC), {"as_json": True}
    return api.InferenceServerClient(HTTP, network_timeout=WAIT_S), {}


def core(api):
    client, dicts = connect(api)
    case("server live", client.is_server_live)
    case("server ready", client.is_server_ready)
    case("server metadata", client.get_server_metadata, **dicts)
    case("model ready", client.is_model_ready, SCALE)
    case("model metadata", client.get_model_metadata, SCALE, **dicts)
    case("error: metadata of an unknown model", client.get_model_metadata, "nobody")
    case("infer", client.infer, SCALE, tensors(api, x=X), request_id="first")
    case("error: infer on an unknown model", client.infer, "nobody", tensors(api, x=X), request_id="lost")


def versions(api):
    client, dicts = connect(api)
    case("unknown model ready", client.is_model_ready, "nobody")
    for version in "12":
        case(f"version {version} ready", client.is_model_ready, SCALE, version)
        case(f"version {version} metadata", client.get_model_metadata, SCALE, version, **dicts)
        case(f"version {version} infer", client.infer, SCALE, tensors(api, x=X), version)
    case("unknown version ready", client.is_model_ready, SCALE, "9")
    case("error: unknown version", client.infer, SCALE, tensors(api, x=X), "9")


def configs(api):
    client, dicts = connect(api)
    case("model config", client.get_model_config, SCALE, **dicts)
    case("error: config of an unknown model", client.get_model_config, "nobody")


def inference(api):
    client, _ = connect(api)
    echo = partial(client.infer, "echo")
    small = tensors(api, fp32=X)
    case("every datatype", echo, tensors(api, **EXTREMES, fp16=X.astype(np.float16)), request_id="all")
    case("bytes that are no text", echo, tensors(api, string=np.array([[b"\xff\x00\xfe"]], dtype=object)))
    case("an empty tensor", echo, tensors(api, fp32=np.zeros((0, 3), dtype=np.float32)))
    case("an image of 4.9 MB", echo, tensors(api, fp32=IMAGE))
    case("chosen outputs", echo, small, outputs=[api.InferRequestedOutput("fp32_out")])
    case("parameters", echo, small, parameters={"text": "é", "flag": False, "whole": -(2**62) - 1, "real": 0.25})
    case("priority and timeout", echo, small, priority=1, timeout=10**7)
    case("metadata reaches the model", echo, small, headers={"x-robot": "seven"})
    case("an id that needs escaping", echo, small, request_id='a "b"/ü%20')
    case(
        "classification", client.infer, SCALE, tensors(api, x=X), outputs=[api.InferRequestedOutput("y", class_count=2)]
    )
    case("ensemble", client.infer, "chain", tensors(api, x=X))
    for name in ["gzip", "deflate"]:
        both_ways = {"request_compression_algorithm": name, "response_compression_algorithm": name}
        options = {"compression_algorithm": name} if api is over_grpc else both_ways
        case(f"{name} compression", echo, tensors(api, fp32=IMAGE[:64]), **options)
    for code in ["INTERNAL", "NOT_FOUND", "INVALID_ARG", "UNAVAILABLE", "UNSUPPORTED", "ALREADY_EXISTS"]:
        case(f"error: the model says {code}", echo, small, parameters={"fail": "100 % kaputt: ü", "code": code})
    case("error: unknown input", echo, tensors(api, nothing=X), request_id="a")
    case("error: wrong datatype", echo, tensors(api, int8=X), request_id="b")
    case("error: wrong rank", echo, tensors(api, fp32=X[0]), request_id="c")
    case("error: unknown output", echo, small, outputs=[api.InferRequestedOutput("nothing")], request_id="d")
    case(
        "error: batch too large", client.infer, SCALE, tensors(api, x=np.zeros((9, 1), dtype=np.float32)), "", None, "e"
    )
    case(
        "error: a decoupled model without a stream",
        client.infer,
        "words",
        tensors(api, text_input=EXTREMES["string"][0, :1]),
    )


def sequences(api):
    client, _ = connect(api)

    def two_interleaved(first, second):
        return [
            client.infer("total", number(api, n), sequence_id=key, sequence_start=n == 1, sequence_end=n == 4)
            for n in range(1, 5)
            for key in (first, second)
        ]

    case("sequences", two_interleaved, 7, 2**62 + 1)
    case("sequences with text ids", two_interleaved, "left", "right")
    case("error: a sequence that never started", client.infer, "total", number(api, 1), sequence_id=99)
    case("error: no sequence id", client.infer, "total", number(api, 1))


@contextmanager
def region(client, name, size):
    key = f"/vig_conformance_{os.getpid()}_{name}"
    handle = shared_memory.create_shared_memory_region(name, key, size)
    try:
        client.register_system_shared_memory(name, key, size)
        yield handle
    finally:
        client.unregister_system_shared_memory(name)
        shared_memory.destroy_shared_memory_region(handle)


def regions(api):
    client, dicts = connect(api)

    def status(*name):
        return json.loads(
            json.dumps(client.get_system_shared_memory_status(*name, **dicts)).replace(f"_{os.getpid()}_", "_")
        )

    def shared_input(name, offset=0):
        return api.InferInput("fp32", list(X.shape), "FP32").set_shared_memory(name, X.nbytes, offset)

    def both_ways():
        with region(client, "in", 64) as source, region(client, "out", 64) as target:
            shared_memory.set_shared_memory_region(source, [X], offset=8)
            output = api.InferRequestedOutput("fp32_out")
            output.set_shared_memory("out", X.nbytes)
            outputs = [output, api.InferRequestedOutput("int8_out")]
            result = client.infer(
                "echo", [shared_input("in", 8), *tensors(api, int8=EXTREMES["int8"])], outputs=outputs
            )
            written = shared_memory.get_contents_as_numpy(target, np.float32, X.shape).copy()
            return result.as_numpy("int8_out"), written, status("in")

    def twice():
        with region(client, "in", 64):
            client.register_system_shared_memory("in", f"/vig_conformance_{os.getpid()}_in", 64)

    case("shared memory both ways", both_ways)
    case("no regions are left", status)
    case("unregister all regions", client.unregister_system_shared_memory)
    case("cuda regions", client.get_cuda_shared_memory_status, **dicts)
    case("error: a region twice", twice)
    case("error: a region that is not there", client.register_system_shared_memory, "x", "/vig_conformance_none", 8)
    case("error: status of an unknown region", status, "nowhere")
    case("error: infer from an unknown region", client.infer, "echo", [shared_input("nowhere")])


def repository(api):
    client, dicts = connect(api)

    def counted():
        def count():
            (model,) = client.get_inference_statistics("echo", **dicts)["model_stats"]
            return int(model.get("inference_count", 0))

        before = count()
        client.infer("echo", tensors(api, fp32=X))
        # Triton counts an inference after it has answered.
        return next((now - before for _ in range(10_000) if (now := count()) != before), 0)

    def reload():
        client.unload_model("chain")
        unloaded = client.is_model_ready("chain")
        client.load_model("chain")
        return unloaded, client.is_model_ready("chain"), client.infer("chain", tensors(api, x=X))

    case("statistics count one inference", counted)
    case("unload and load", reload)
    case("repository index", client.get_model_repository_index, **dicts)
    case("error: load an unknown model", client.load_model, "nobody")
    case("error: load with a bad config", client.load_model, "nobody", config="{", files={"file:1/a": b"\x00\xff"})


def settings(api):
    client, dicts = connect(api)
    case("update log settings", client.update_log_settings, {"log_info": False}, **dicts)
    case("log settings", client.get_log_settings, **dicts)
    case("update trace settings", client.update_trace_settings, "echo", {"trace_rate": "77"}, **dicts)
    case("trace settings", client.get_trace_settings, "echo", **dicts)
    case("global trace settings", client.get_trace_settings, **dicts)
    case("error: a bad log setting", client.update_log_settings, {"log_format": "morse"})


def grpc_only():
    client, _ = connect(over_grpc)
    small = tensors(over_grpc, fp32=X)
    stub = service_pb2_grpc.GRPCInferenceServiceStub(grpc.insecure_channel(GRPC))

    def many():
        results = queue.Queue()
        for n in range(20):
            client.async_infer(
                SCALE,
                tensors(over_grpc, x=X + n),
                lambda result, error: results.put(error or result),
                request_id=f"{n:02}",
            )
        return sorted((plain(results.get(timeout=WAIT_S)) for _ in range(20)), key=lambda answer: answer.get("id", ""))

    def cancelled():
        results = queue.Queue()
        client.async_infer(
            "echo", small, lambda result, error: results.put(error), parameters={"sleep_ms": 300}
        ).cancel()
        return results.get(timeout=WAIT_S), client.infer("echo", small)

    def timed_out():
        try:
            return client.infer("echo", small, parameters={"sleep_ms": 500}, client_timeout=0.05)
        except InferenceServerException as error:
            return error.status(), client.infer("echo", small)

    def typed():
        request = service_pb2.ModelInferRequest(model_name=SCALE)
        request.inputs.add(name="x", datatype="FP32", shape=X.shape).contents.fp32_contents.extend(X.flat)
        return over_grpc.InferResult(stub.ModelInfer(request))

    def raw(path, message):
        return grpc.insecure_channel(GRPC).unary_unary(path)(message).hex()

    async def with_asyncio():
        async with over_grpc_aio.InferenceServerClient(GRPC) as aio:

            async def requests():
                for n in range(3):
                    yield {"model_name": SCALE, "inputs": tensors(over_grpc, x=X + n), "request_id": str(n)}

            gathered = await asyncio.gather(*(aio.infer(SCALE, tensors(over_grpc, x=X + n)) for n in range(5)))
            return await aio.is_model_ready(SCALE), gathered, [pair async for pair in aio.stream_infer(requests())]

    case("async", many)
    case("a cancelled call, then another", cancelled)
    case("a client timeout, then another call", timed_out)
    case("typed contents", typed)
    case("asyncio", lambda: asyncio.run(with_asyncio()))
    case("health service", raw, "/grpc.health.v1.Health/Check", b"")
    case("error: an unknown call", raw, "/inference.GRPCInferenceService/Nothing", b"")


def streamed(requests, **options):
    """Sends all requests at once, half-closes, and gives each request's responses in order."""
    client, _ = connect(over_grpc)
    results = []
    client.start_stream(lambda result, error: results.append(plain(error or result)), **options)
    for model, inputs, request_options in requests:
        client.async_stream_infer(model, inputs, **request_options)
    client.stop_stream()
    return sorted(results, key=lambda answer: answer.get("id", ""))


def streams():
    plainly = [(SCALE, tensors(over_grpc, x=X + n), {"request_id": f"{n:02}"}) for n in range(12)]
    final = {"enable_empty_final_response": True}
    steps = [
        ("total", number(over_grpc, n), {"sequence_id": 5, "sequence_start": n == 1, "sequence_end": n == 8})
        for n in range(1, 9)
    ]
    unknown = ("nobody", tensors(over_grpc, x=X), {"request_id": "lost"})
    case("stream", streamed, plainly)
    case("stream without requests", streamed, [])
    case("stream with compression", streamed, plainly[:2], compression_algorithm="gzip")
    case("stream with metadata", streamed, [("echo", tensors(over_grpc, fp32=X), {})], headers={"x-robot": "seven"})
    case("stream of large images", streamed, [("echo", tensors(over_grpc, fp32=IMAGE + n), {}) for n in range(3)])
    case("stream of a sequence", streamed, steps)
    case("stream of an ensemble", streamed, [("chain", tensors(over_grpc, x=X), {})])
    case("stream goes on after a failure", streamed, [unknown, *plainly[:2]])
    case("stream that ends at a failure", streamed, [unknown], headers={"triton_grpc_error": "true"})
    case("decoupled", streamed, [("words", text("one two three"), {"request_id": "a"})])
    case(
        "decoupled with final flags", streamed, [("words", text(f"{n} {n}"), {"request_id": n, **final}) for n in "ab"]
    )
    case("decoupled with no response", streamed, [("words", text(""), {}), ("words", text(""), final)])
    case("decoupled with a failure", streamed, [("words", text("one fail"), final)])


def post(path, body, **headers):
    request = urllib.request.Request(
        f"http://{HTTP}/v2/models/{path}", body, {k.replace("_", "-"): v for k, v in headers.items()}
    )
    try:
        with urllib.request.urlopen(request, timeout=WAIT_S) as response:
            return response.headers, response.read()
    except urllib.error.HTTPError as error:
        raise InferenceServerException(json.load(error)["error"], str(error.code)) from error


def json_bodies(suffix):
    client, _ = connect(over_http)
    echo = partial(client.infer, "echo", request_id="json")
    outputs = as_json(*(name + suffix for name in EXTREMES))
    case("every datatype as JSON", echo, tensors(over_http, False, **EXTREMES), outputs=outputs)
    case("a large tensor as JSON", echo, tensors(over_http, False, fp32=IMAGE[:128]), outputs=as_json("fp32" + suffix))


def plain_oip(api):
    """For a server without Triton's extensions, whose model `echo` answers with its inputs."""
    client, dicts = connect(api)
    case("server live", client.is_server_live)
    case("server ready", client.is_server_ready)
    case("server metadata", client.get_server_metadata, **dicts)
    case("model ready", client.is_model_ready, "echo")
    case("model metadata", client.get_model_metadata, "echo", **dicts)
    case("error: metadata of an unknown model", client.get_model_metadata, "nobody")
    case("error: model config", client.get_model_config, "echo")
    case("error: statistics", client.get_inference_statistics, "echo")
    case("error: infer on an unknown model", client.infer, "nobody", tensors(api, api is over_grpc, x=X))
    if api is over_http:
        json_bodies("")
        body = {"id": "g", "inputs": [{"name": "x", "datatype": "BYTES", "shape": [1], "data": ["hello"]}]}
        sent = partial(post, "echo/generate", json.dumps(body).encode(), Content_Type="application/json")
        case("generate", lambda: json.loads(sent()[1]))
        return
    case("every datatype", client.infer, "echo", tensors(api, **EXTREMES), request_id="all")
    case("an image of 4.9 MB", client.infer, "echo", tensors(api, fp32=IMAGE), request_id="image")


def http_only():
    client, _ = connect(over_http)
    echo = partial(client.infer, "echo")
    odd = np.array([[np.nan, np.inf, -np.inf]], dtype=np.float32)
    mixed = [*tensors(over_http, False, int8=EXTREMES["int8"]), *tensors(over_http, fp32=X)]

    def many():
        pool = over_http.InferenceServerClient(HTTP, concurrency=4)
        return [call.get_result() for call in [pool.async_infer(SCALE, tensors(over_http, x=X + n)) for n in range(8)]]

    async def with_asyncio():
        async with over_http_aio.InferenceServerClient(HTTP) as aio:
            gathered = await asyncio.gather(*(aio.infer(SCALE, tensors(over_http, x=X + n)) for n in range(5)))
            return await aio.is_model_ready(SCALE), gathered

    def nested():
        body = {"inputs": [{"data": X.tolist(), "shape": X.shape, "datatype": "FP32", "name": "x"}]}
        return json.loads(post(f"{SCALE}/infer", json.dumps(body, indent=1).encode())[1])

    def without_json():
        headers, body = post(f"{SCALE}/infer", X.tobytes(), Inference_Header_Content_Length="0")
        return client.parse_response_body(body, header_length=int(headers["Inference-Header-Content-Length"]))

    def generate(model, **body):
        return json.loads(post(f"{model}/generate", json.dumps(body).encode())[1])

    def refused(**body):
        """Triton sends this one error under the status 200."""
        try:
            return "error" in generate("words", **body)
        except InferenceServerException:
            return True

    def generate_stream(**body):
        headers, events = post("words/generate_stream", json.dumps(body).encode())
        return headers["Content-Type"], [json.loads(event[5:]) for event in events.split(b"\n\n") if event]

    json_bodies("_out")
    case("NaN and infinities as JSON", echo, tensors(over_http, False, fp32=odd), outputs=as_json("fp32_out"))
    case(
        "JSON and binary mixed", echo, mixed, outputs=[*as_json("fp32_out"), over_http.InferRequestedOutput("int8_out")]
    )
    case("query parameters", echo, mixed, query_params={"robot": "seven"})
    case("async", many)
    case("asyncio", lambda: asyncio.run(with_asyncio()))
    case("nested arrays", nested)
    case("a body without JSON", without_json)
    case("generate", generate, "echo", string="hello", int32=[1, 2], parameters={"temperature": 0.5})
    case("generate on a decoupled model", generate, "words", text_input="hello", id="g")
    case("generate_stream", generate_stream, text_input="one two three", id="s")
    case("generate_stream with a late failure", generate_stream, text_input="one fail")
    case("generate with several responses is refused", refused, text_input="one two")
    case("error: generate on an unknown model", generate, "nobody", text_input="one")


EITHER = {
    group.__name__: group for group in [core, versions, configs, inference, sequences, regions, repository, settings]
}
GROUP = {
    **{f"grpc {name}": partial(group, over_grpc) for name, group in EITHER.items()},
    **{f"http {name}": partial(group, over_http) for name, group in EITHER.items()},
    "grpc only": grpc_only,
    "grpc streams": streams,
    "http only": http_only,
    "grpc plain": partial(plain_oip, over_grpc),
    "http plain": partial(plain_oip, over_http),
}

if __name__ == "__main__":
    report = {}
    for name in GROUPS.split(","):
        GROUP[name]()
        report[name] = dict(ANSWERS)
        ANSWERS.clear()
    json.dump(report, sys.stdout)
