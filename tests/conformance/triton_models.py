"""The models of the conformance suite, for Triton's Python backend. Each model runs the method of its own name."""

import json
import os
import time

import numpy as np
import triton_python_backend_utils as triton


def answer(**outputs):
    return triton.InferenceResponse([triton.Tensor(name, value) for name, value in outputs.items()])


def value_of(request, name):
    return triton.get_input_tensor_by_name(request, name).as_numpy()


class TritonPythonModel:
    def initialize(self, args):
        self.run = getattr(self, args["model_name"])
        self.version = int(args["model_version"])
        self.sums = {}

    def execute(self, requests):
        responses = [self.run(request) for request in requests]
        return None if self.run == self.words else responses

    def echo(self, request):
        """Gives back each input, and the parameters that it saw."""
        parameters = json.loads(request.parameters())
        time.sleep(parameters.get("sleep_ms", 0) / 1000)
        while not os.path.exists(parameters.get("until_file", "/")):
            time.sleep(0.005)
        if "fail" in parameters:
            code = getattr(triton.TritonError, parameters["code"])
            return triton.InferenceResponse(error=triton.TritonError(parameters["fail"], code))
        outputs = {f"{tensor.name()}_out": tensor.as_numpy() for tensor in request.inputs()}
        return answer(**outputs, seen=np.array([json.dumps(parameters, sort_keys=True)], dtype=object))

    def scale(self, request):
        return answer(y=value_of(request, "x") * (self.version + 1))

    def total(self, request):
        """A running sum for each sequence, which any change of order would alter."""
        key = request.correlation_id()
        before = 0 if request.flags() & triton.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START else self.sums[key]
        self.sums[key] = before * 10 + value_of(request, "x")
        return answer(y=self.sums[key])

    def words(self, request):
        """Decoupled: one response for each word."""
        sender = request.get_response_sender()
        for word in value_of(request, "text_input")[0].split():
            if word == b"fail":
                sender.send(triton.InferenceResponse(error=triton.TritonError("the word was fail")))
            else:
                sender.send(answer(text_output=np.array([word], dtype=object)))
        sender.send(flags=triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
