"""A backend that runs real network architectures on a CUDA GPU. The weights are random: only the time is real.

Each model is given as NAME=ARCHITECTURE:SIDE. It takes a 640 x 640 RGB frame, and scales it to SIDE on the GPU. As with
Triton's default of one instance a model, each model runs its own requests in order, on a CUDA stream of its own, so
different models overlap.
"""

import sys
import threading

import numpy as np
import timm
import torch
import torchvision

import oip

FRAME = (640, 640, 3)


def build(architecture: str, side: int) -> torch.nn.Module:
    if architecture == "retinanet":
        detector = torchvision.models.detection.retinanet_resnet50_fpn(weights_backbone=None)
        # Without the decoding of boxes, whose shapes vary and so cannot be captured in a graph.
        return Composed(detector, lambda x: detector.head(list(detector.backbone(x).values()))["bbox_regression"])
    if architecture == "deeplabv3":
        segmenter = torchvision.models.segmentation.deeplabv3_resnet101(weights_backbone=None)
        return Composed(segmenter, lambda x: segmenter(x)["out"])
    return timm.create_model(architecture, **({"img_size": side} if "vit" in architecture else {}))


class Composed(torch.nn.Module):
    def __init__(self, network: torch.nn.Module, forward) -> None:
        super().__init__()
        self.network = network
        self.forward = forward


class Network:
    """Replays a CUDA graph, so that Python's lock has no say in what overlaps."""

    @torch.inference_mode()
    def __init__(self, architecture: str, side: int) -> None:
        with torch.device("cuda"):
            self.module = build(architecture, side).half().eval()
        self.side = side
        self.lock = threading.Lock()
        self.stream = torch.cuda.Stream()
        self.host = torch.zeros(FRAME, dtype=torch.uint8, pin_memory=True)
        self.result = torch.zeros(1, pin_memory=True)
        self.graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            for _ in range(3):
                self.forward()
        with torch.cuda.graph(self.graph, stream=self.stream):
            self.forward()

    def forward(self) -> None:
        image = self.host.cuda(non_blocking=True).permute(2, 0, 1)[None].half() / 255
        scaled = torch.nn.functional.interpolate(image, self.side, mode="bilinear")
        self.result.copy_(self.module(scaled).float().mean()[None], non_blocking=True)

    def run(self, frame: bytes) -> bytes:
        with self.lock, torch.cuda.stream(self.stream):
            self.host.numpy()[:] = np.frombuffer(frame, np.uint8).reshape(FRAME)
            self.graph.replay()
            self.stream.synchronize()
            return self.result.numpy().tobytes()


class Gpu(oip.Server):
    def __init__(self, specs: list[str]) -> None:
        parts = (spec.replace("=", ":").split(":") for spec in specs)
        self.networks = {name: Network(architecture, int(side)) for name, architecture, side in parts}

    def inputs(self, model: str) -> list[dict]:
        return [{"name": "INPUT", "datatype": "UINT8", "shape": FRAME}]

    def ModelInfer(self, request, context):
        return oip.answer(request, self.networks[request.model_name].run(request.raw_input_contents[0]))


if __name__ == "__main__":
    oip.serve(Gpu(sys.argv[3:]), sys.argv[1], sys.argv[2])
