"""The least of an OIP server on Python's gRPC, for the benchmarks."""

import http.server
from concurrent.futures import ThreadPoolExecutor

import grpc
from tritonclient.grpc import service_pb2 as pb
from tritonclient.grpc import service_pb2_grpc as rpc

CHANNEL_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]


class Server(rpc.GRPCInferenceServiceServicer):
    """A subclass adds `ModelInfer`, and `inputs` where its models have metadata."""

    # Python's gRPC runs no incomplete message, so requests may be staged here.
    extensions = ("staged_commit",)

    parse = staticmethod(pb.ModelInferRequest.FromString)

    def inputs(self, model: str) -> list[dict]:
        return [{"name": "INPUT", "datatype": "UINT8", "shape": [-1]}]

    def ServerLive(self, request, context):
        return pb.ServerLiveResponse(live=True)

    def ServerReady(self, request, context):
        return pb.ServerReadyResponse(ready=True)

    def ModelReady(self, request, context):
        return pb.ModelReadyResponse(ready=True)

    def ServerMetadata(self, request, context):
        return pb.ServerMetadataResponse(name="bench", version="1", extensions=self.extensions)

    def ModelMetadata(self, request, context):
        return pb.ModelMetadataResponse(name=request.name, versions=["1"], inputs=self.inputs(request.name))

    def ModelConfig(self, request, context):
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "no model configuration")

    def ModelStreamInfer(self, requests, context):
        for request in requests:
            yield pb.ModelStreamInferResponse(infer_response=self.ModelInfer(request, context))

    def SystemSharedMemoryRegister(self, request, context):
        return pb.SystemSharedMemoryRegisterResponse()


def answer(request: pb.ModelInferRequest, data: bytes) -> pb.ModelInferResponse:
    output = {"name": "OUTPUT", "datatype": "UINT8", "shape": [len(data)]}
    return pb.ModelInferResponse(
        model_name=request.model_name, id=request.id, outputs=[output], raw_output_contents=[data]
    )


class Ready(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()


def serve(servicer: Server, grpc_port: str, ready_port: str) -> None:
    server = grpc.server(ThreadPoolExecutor(32), options=CHANNEL_OPTIONS)
    rpc.add_GRPCInferenceServiceServicer_to_server(servicer, server)
    infer = grpc.unary_unary_rpc_method_handler(
        servicer.ModelInfer, servicer.parse, pb.ModelInferResponse.SerializeToString
    )
    server.add_registered_method_handlers("inference.GRPCInferenceService", {"ModelInfer": infer})
    server.add_insecure_port(f"127.0.0.1:{grpc_port}")
    server.start()
    http.server.HTTPServer(("127.0.0.1", int(ready_port)), Ready).serve_forever()
