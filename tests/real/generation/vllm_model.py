"""A decoupled model with the tensors and rules of Triton's vLLM backend. It recites a text, one byte a token."""

import codecs
import json
import threading

import numpy as np
import triton_python_backend_utils as pb_utils

TEXT = "Say: Grüße an 日本 🤖, and stop here.".encode()
SETTINGS = {"max_tokens", "temperature", "seed", "stop", "include_stop_str_in_output"}
FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def value(request, name: str, default=None):
    tensor = pb_utils.get_input_tensor_by_name(request, name)
    return default if tensor is None else tensor.as_numpy()[0]


class TritonPythonModel:
    def execute(self, requests: list) -> None:
        for request in requests:
            threading.Thread(target=self.answer, args=(request, request.get_response_sender())).start()

    def answer(self, request, sender) -> None:
        try:
            self.generate(request, sender)
        except ValueError as error:
            sender.send(pb_utils.InferenceResponse(error=pb_utils.TritonError(str(error))), flags=FINAL)

    def generate(self, request, sender) -> None:
        prompt = value(request, "text_input")
        stream = value(request, "stream", False)
        settings = json.loads(value(request, "sampling_parameters") or request.parameters())
        if unknown := settings.keys() - SETTINGS:
            raise ValueError(f"unknown sampling settings {sorted(unknown)}")
        if value(request, "image") != b"picture":
            raise ValueError("the image is missing")
        echo = "" if value(request, "exclude_input_in_output", stream) else prompt.decode()
        stop = settings.get("stop")
        decoder = codecs.getincrementaldecoder("utf-8")()
        text, sent, count, reason = "", 0, 0, None
        while reason is None:
            at = len(prompt) + count
            text += decoder.decode(TEXT[at : at + 1])
            count += 1
            if stop and stop in text:
                text = text[: text.index(stop) + (len(stop) if settings.get("include_stop_str_in_output") else 0)]
                reason = "stop"
            elif at >= len(TEXT):
                reason = "stop"
            elif count == settings.get("max_tokens", 16):
                reason = "length"
            if not stream and reason is None:
                continue
            extras = {
                "finish_reason": np.array([str(reason)], dtype=object),
                "num_input_tokens": np.array(len(prompt), dtype=np.uint32),
                "num_output_tokens": np.array([1 if stream else count], dtype=np.uint32),
            }
            outputs = [pb_utils.Tensor("text_output", np.array([(echo + text[sent:]).encode()], dtype=object))]
            outputs += [pb_utils.Tensor(k, v) for k, v in extras.items() if value(request, f"return_{k}")]
            sent = len(text)
            sender.send(pb_utils.InferenceResponse(output_tensors=outputs))
        sender.send(flags=FINAL)
