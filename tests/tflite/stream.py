"""Sends three requests on one stream, the second to an unknown model. Prints each id, and whether it failed."""

import sys

import grpc
from tritonclient.grpc import service_pb2, service_pb2_grpc

SHAPE = [1, 224, 224, 3]
requests = (
    service_pb2.ModelInferRequest(
        id=name,
        model_name=model,
        inputs=[{"name": "input_1", "datatype": "FP32", "shape": SHAPE}],
        raw_input_contents=[bytes(224 * 224 * 3 * 4)],
    )
    for name, model in {"a": "hand_lite", "b": "other", "c": "hand_lite"}.items()
)
answers = service_pb2_grpc.GRPCInferenceServiceStub(grpc.insecure_channel(sys.argv[1])).ModelStreamInfer(requests)
print(sorted((answer.infer_response.id, bool(answer.error_message)) for answer in answers))
