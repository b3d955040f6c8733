/** Keep-newest against `vig` on a CUDA GPU. `--python` must have torch, torchvision, timm and tritonclient. */
import { comparisonText } from "../src/cli/comparison.ts";
import type { Rig } from "./rig/rig.ts";
import { outcomeOf } from "./rig/scenario.ts";

/** Sides are chosen so that a data-centre GPU takes about as long as a robot's does on smaller networks. */
const NETWORKS = {
  detector: "retinanet:1920",
  tracker: "vit_large_patch14_dinov2:784",
  depth: "vit_large_patch14_dinov2:1036",
  segmenter: "deeplabv3:1792",
  surround: "retinanet:1920",
};

function camera(rank: string, period_ms: number, max_age_ms: number, phases_ms: number[]): object {
  const contract = { period_ms, max_age_ms, deadline_ms: max_age_ms - period_ms, min_rate_hz: 0 };
  return {
    class: rank,
    queue: { policy: "latest" },
    contract: { ...contract, streams: phases_ms.length },
    workload: { phases_ms },
  };
}

/** The first two have the contracts of the scenarios of the same names. */
const WORKLOADS = {
  "four-cameras": { detector: camera("protected", 33, 100, [0]), surround: camera("normal", 33, 100, [8, 16, 24]) },
  "roomy": {
    detector: camera("protected", 33, 100, [0]),
    tracker: camera("high", 33, 100, [5]),
    depth: camera("normal", 50, 200, [11]),
    segmenter: camera("normal", 100, 400, [17]),
  },
  "light": { detector: camera("protected", 33, 100, [0]), depth: camera("normal", 50, 200, [11]) },
};

export default async function gpu(rig: Rig): Promise<void> {
  const { only, seconds = 20 } = rig.settings;
  const server = await rig.backend("gpu_server.py", ...Object.entries(NETWORKS).map((entry) => entry.join("=")));
  for (const [name, models] of Object.entries(WORKLOADS).filter(([name]) => only.test(name))) {
    const config = rig.config({ grpc_endpoint: server.address }, models);
    console.log(`### ${name}\n\n${await rig.runVig("calibrate", "-c", config, "--samples", "50")}`);
    const { policies, verdict } = await outcomeOf(rig, "bench", config, seconds);
    console.log(`${await comparisonText(policies)}\n\n${verdict.text}\n`);
  }
}
