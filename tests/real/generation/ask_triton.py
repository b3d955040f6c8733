"""Sends each generation of a JSON list with the stock `tritonclient`, and prints what came back."""

import json
import queue
import sys

import numpy as np
from tritonclient import grpc
from tritonclient.utils import np_to_triton_dtype

client = grpc.InferenceServerClient(sys.argv[1])


def tensor(name: str, value: str | bool) -> grpc.InferInput:
    array = np.array([value.encode()], dtype=object) if isinstance(value, str) else np.array([value])
    return grpc.InferInput(name, [1], np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)


def ask(sampling: dict, stream: bool = False, unary: bool = False, parameters: dict | None = None) -> dict:
    values = {"text_input": "Say: ", "image": "picture", "stream": stream}
    values |= {f"return_{name}": True for name in ("finish_reason", "num_input_tokens", "num_output_tokens")}
    if sampling:
        values["sampling_parameters"] = json.dumps(sampling)
    inputs = [tensor(name, value) for name, value in values.items()]
    if unary:
        return summary([client.infer("llm", inputs, request_id="mine", parameters=parameters)])
    heard = queue.Queue()
    client.start_stream(lambda result, error: heard.put(error or result))
    client.async_stream_infer("llm", inputs, request_id="mine", parameters=parameters, enable_empty_final_response=True)
    client.stop_stream()
    results = list(heard.queue)
    errors = [result.message() for result in results if isinstance(result, Exception)]
    return {"errors": errors} if errors else summary(results)


def summary(results: list[grpc.InferResult]) -> dict:
    full = [result for result in results if result.get_response().outputs]
    flags = [result.get_response().parameters["triton_final_response"].bool_param for result in results]
    return {
        "text": "".join(result.as_numpy("text_output")[0].decode() for result in full),
        "reason": full[-1].as_numpy("finish_reason")[0].decode(),
        "usage": [
            full[-1].as_numpy("num_input_tokens").item(),
            sum(result.as_numpy("num_output_tokens").item() for result in full),
        ],
        "ids": sorted({result.get_response().id for result in results}),
        "finals": [index - len(flags) for index, flag in enumerate(flags) if flag],
    }


print(json.dumps([ask(**request) for request in json.loads(sys.argv[2])]))
