/** What `vig` adds to a call, beside nginx and a plain grpc-js proxy. */
import { Client } from "../src/measure/client.ts";
import { encodeRequest } from "../src/oip/codec.ts";
import { toParameters } from "../src/oip/tensors.ts";
import { frame, SIZES } from "./rig/client.ts";
import { printRatio } from "./rig/figures.ts";
import { CAMERA, compareRoutes } from "./rig/proxies.ts";
import type { Rig } from "./rig/rig.ts";

const REFERENCE = "shared memory";

export default async function latency(rig: Rig): Promise<void> {
  const { address: backend } = await rig.backend();
  const [vig, nginx, stock, proxy] = await Promise.all([
    rig.vig(rig.config({ grpc_endpoint: backend }, { camera: CAMERA })),
    rig.nginx(backend),
    rig.nginx(backend, { largeBuffers: false }),
    rig.grpcProxy(backend),
  ]);
  const results = await compareRoutes(rig, {
    "direct": { address: backend },
    "vig": { address: vig.address },
    "nginx": { address: nginx.address },
    "nginx, stock buffers": { address: stock.address },
    "grpc-js": { address: proxy.address },
  }, {
    ...Object.fromEntries(
      Object.entries(SIZES).map(([label, bytes]) => [label, { files: [frame(rig, "camera", bytes)] }]),
    ),
    [REFERENCE]: { files: [await reference(rig, vig.address)] },
  });

  for (const [label, { vig, nginx, "grpc-js": proxy }] of Object.entries(results)) {
    const large = label.endsWith("MB");
    if (vig && proxy && large) printRatio(`${label}, p50 against grpc-js`, vig.p50, proxy.p50, 0.4);
    if (!vig || !nginx || label === "150 KB") continue;
    printRatio(`${label}, p50 against nginx`, vig.p50, nginx.p50, large ? 1.5 : 2);
    if (large) printRatio(`${label}, p99 against nginx`, vig.p99, nginx.p99, 3);
  }
}

/** A request that names a region in place of carrying a frame. Nobody reads the region, so it need not exist. */
async function reference(rig: Rig, vig: string): Promise<string> {
  const bytes = SIZES["6.2 MB"];
  const client = new Client(vig);
  await client.call("SystemSharedMemoryRegister", { name: "frame", key: "/frame", byte_size: bytes });
  client.close();
  const parameters = toParameters({ shared_memory_region: "frame", shared_memory_byte_size: bytes });
  const inputs = [{ name: "INPUT", datatype: "UINT8", shape: [bytes], parameters }];
  return rig.file(encodeRequest("ModelInfer", { model_name: "camera", inputs }));
}
