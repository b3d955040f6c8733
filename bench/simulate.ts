/** `vig simulate` on a usual workload, and on ten times its length and ten times its streams. */
import { printTable, timeMs } from "./rig/figures.ts";
import type { Rig } from "./rig/rig.ts";

const CASES = [[4, 30], [4, 300], [40, 30]];
/** Of one accelerator, at any number of streams. */
const LOAD = 1.2;
const PERIOD_MS = 40;

export default async function simulate(rig: Rig): Promise<void> {
  const rows: string[][] = [];
  for (const [streams, seconds] of CASES) {
    const runUs = 1000 * PERIOD_MS * LOAD / streams;
    const models = Array.from({ length: streams }, (_, index) => [`camera${index}`, {
      class: index === 0 ? "protected" : "normal",
      queue: { policy: "latest" },
      contract: { period_ms: PERIOD_MS, max_age_ms: 3 * PERIOD_MS },
      variants: [{ id: "main", profile: { p50_us: runUs, p99_us: 1.25 * runUs } }],
    }]);
    const config = rig.config({ grpc_endpoint: "127.0.0.1:8001" }, Object.fromEntries(models));
    const tookMs = await timeMs(() => rig.runVig("simulate", "-c", config, "--seconds", `${seconds}`));
    const requests = streams * seconds * 1000 / PERIOD_MS;
    rows.push([`${streams} streams, ${seconds} s`, tookMs.toFixed(0), (1000 * tookMs / requests).toFixed(0)]);
  }
  await printTable("All five policies, start included", ["", "ms", "µs a request"], rows);
}
