"""A MediaPipe hand-landmark network for Triton's Python backend."""

from pathlib import Path

import numpy as np
import triton_python_backend_utils as triton
from ai_edge_litert.interpreter import Interpreter

SIDE = 224
OUTPUTS = {
    "landmarks": "Identity",
    "presence": "Identity_1",
    "handedness": "Identity_2",
    "world_landmarks": "Identity_3",
}


class TritonPythonModel:
    def initialize(self, _args):
        self.network = Interpreter(str(Path(__file__).with_name("model.tflite")), num_threads=1)
        self.network.allocate_tensors()
        self.input = self.network.get_input_details()[0]["index"]
        self.outputs = {tensor["name"]: tensor["index"] for tensor in self.network.get_output_details()}

    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        image = triton.get_input_tensor_by_name(request, "image").as_numpy()
        rows, columns = (np.arange(SIDE) * length // SIDE for length in image.shape[:2])
        self.network.set_tensor(self.input, image[rows][None, :, columns].astype(np.float32) / 255)
        self.network.invoke()
        return triton.InferenceResponse(
            [triton.Tensor(name, self.network.get_tensor(self.outputs[tensor])) for name, tensor in OUTPUTS.items()]
        )
