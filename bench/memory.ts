/** Resident memory of `vig serve`. */
import { setTimeout as sleep } from "node:timers/promises";
import { CAMERA_PERIOD_MS, frame, runFlows, SIZES } from "./rig/client.ts";
import { printTarget } from "./rig/figures.ts";
import { CAMERA } from "./rig/proxies.ts";
import type { Rig } from "./rig/rig.ts";

export default async function memory(rig: Rig): Promise<void> {
  const { address: backend } = await rig.backend();
  const { address, pid } = await rig.vig(rig.config({ grpc_endpoint: backend }, { camera: CAMERA }));
  await sleep(2000);
  printTarget("resident when idle", megabytes(pid, "VmRSS"), 100, "MB");
  console.log(`        of which ${megabytes(pid, "RssFile").toFixed(0)} MB are pages of the executable and libraries`);

  const camera = {
    address,
    files: [frame(rig, "camera", SIZES["1.2 MB"])],
    count: Math.ceil((rig.settings.seconds ?? 10) * 30),
    periodMs: CAMERA_PERIOD_MS,
  };
  await runFlows(rig, [[camera, { ...camera, firstConnection: 1, phaseMs: 9 }]]);
  printTarget("peak with two cameras at 1.2 MB", megabytes(pid, "VmHWM"), 200, "MB");
}

function megabytes(pid: number, field: string): number {
  const [, kibibytes] = new RegExp(`${field}:\\s+(\\d+)`).exec(Deno.readTextFileSync(`/proc/${pid}/status`))!;
  return Number(kibibytes) * 1024 / 1e6;
}
