"""Sends one image direct and through the governor with the stock client, and prints each answer's outputs as JSON.

Arguments: the server's address, the governor's, a file of RGB bytes, its height and width.
"""

import hashlib
import json
import sys

import grpc
import numpy as np
from tritonclient.grpc import InferenceServerClient, InferInput, service_pb2, service_pb2_grpc

direct, governed, file, height, width = sys.argv[1:]
image = np.fromfile(file, np.uint8).reshape(int(height), int(width), 3)


def raw(address, model):
    request = InferInput("image", image.shape, "UINT8").set_data_from_numpy(image)
    return InferenceServerClient(address).infer(model, [request]).get_response()


def typed(address, model):
    request = service_pb2.ModelInferRequest(model_name=model)
    tensor = request.inputs.add(name="image", datatype="UINT8", shape=image.shape)
    tensor.contents.uint_contents.extend(image.tobytes())
    channel = grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)])
    return service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)


def outputs(answer):
    return {
        output.name: [output.datatype, list(output.shape), hashlib.sha256(data).hexdigest()]
        for output, data in zip(answer.outputs, answer.raw_output_contents, strict=True)
    }


def through(address):
    return {
        send.__name__: {model: outputs(send(address, model)) for model in ("hand_full", "echo")}
        for send in (raw, typed)
    }


print(json.dumps({"direct": through(direct), "governed": through(governed)}))
