"""Runs a photograph through a server with the stock client, and through ai-edge-litert. Prints the largest difference.

Arguments: the server's address, the model's name there, the model's file.
"""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from skimage import data, transform
from tritonclient import grpc

address, name, file = sys.argv[1:]
image = transform.resize(data.astronaut(), (224, 224))[None].astype(np.float32)

reference = Interpreter(file)
reference.allocate_tensors()
(source,) = reference.get_input_details()
reference.set_tensor(source["index"], image)
reference.invoke()

request = grpc.InferInput(source["name"], image.shape, "FP32").set_data_from_numpy(image)
answer = grpc.InferenceServerClient(address).infer(name, [request])
pairs = [(reference.get_tensor(o["index"]), answer.as_numpy(o["name"])) for o in reference.get_output_details()]
assert all(expected.any() and expected.shape == served.shape for expected, served in pairs)
print(max(np.abs(expected - served).max() for expected, served in pairs))
