"""Each row's running sum, and the row as text."""

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests: list) -> list:
        return [self.answer(pb_utils.get_input_tensor_by_name(request, "x").as_numpy()) for request in requests]

    def answer(self, rows: np.ndarray):
        words = np.array([[str(row.tolist())] for row in rows], dtype=object)
        outputs = [pb_utils.Tensor("sums", np.cumsum(rows, axis=1)), pb_utils.Tensor("words", words)]
        return pb_utils.InferenceResponse(output_tensors=outputs)
