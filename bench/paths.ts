/** The gRPC paths beside the main one, each at a usual size and at ten times that. */
import { syntheticRequest } from "../src/measure/inputs.ts";
import { encodeRequest } from "../src/oip/codec.ts";
import { rawToContents } from "../src/oip/tensors.ts";
import { frame } from "./rig/client.ts";
import { CAMERA, compareRoutes } from "./rig/proxies.ts";
import type { Rig } from "./rig/rig.ts";

export default async function paths(rig: Rig): Promise<void> {
  const { address: backend } = await rig.backend();
  const models = { camera: CAMERA, output_600000: CAMERA, output_6000000: CAMERA };
  const [vig, nginx] = await Promise.all([rig.vig(rig.config({ grpc_endpoint: backend }, models)), rig.nginx(backend)]);
  const routes = { direct: { address: backend }, vig: { address: vig.address }, nginx: { address: nginx.address } };
  await compareRoutes(rig, routes, {
    "stream, 1 KB": { stream: true, files: [frame(rig, "camera", 1024)] },
    "stream, 600 KB": { stream: true, files: [frame(rig, "camera", 600_000)] },
    "stream, 6 MB": { stream: true, files: [frame(rig, "camera", 6_000_000)] },
    "response, 600 KB": { files: [frame(rig, "output_600000", 1024)] },
    "response, 6 MB": { files: [frame(rig, "output_6000000", 1024)] },
    "typed FP32, 600 KB": { files: [typed(rig, 150_000)] },
    "typed FP32, 6 MB": { files: [typed(rig, 1_500_000)] },
  });
}

function typed(rig: Rig, count: number): string {
  const input = { name: "INPUT", datatype: "FP32", shape: [count] };
  const contents = rawToContents("FP32", syntheticRequest({ name: "camera", inputs: [input] }).raw_input_contents[0]);
  return rig.file(encodeRequest("ModelInfer", { model_name: "camera", inputs: [{ ...input, contents }] }));
}
