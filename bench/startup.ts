/** How long the quick commands take, beside an empty Deno script. */
import { run } from "../scripts/cache.ts";
import { printRatio, printTable, quantile, timeMs } from "./rig/figures.ts";
import { CAMERA } from "./rig/proxies.ts";
import type { Rig } from "./rig/rig.ts";

const RUNS = 15;

export default async function startup(rig: Rig): Promise<void> {
  const empty = rig.file("", "js");
  const config = rig.config({ grpc_endpoint: "127.0.0.1:8001" }, { camera: CAMERA });
  const commands = {
    "empty Deno script": () => run(Deno.execPath(), ["run", "--no-config", empty]),
    "vig --help": () => rig.runVig("--help"),
    "vig doctor --offline": () => rig.runVig("doctor", "--offline", "-c", config),
  };
  const timings: number[][] = Object.keys(commands).map(() => []);
  for (let round = 0; round < RUNS; round++) {
    for (const [index, command] of Object.values(commands).entries()) timings[index].push(await timeMs(command));
  }
  const medians = Object.keys(commands).map((name, index) => [name, quantile(timings[index], 0.5)] as const);
  await printTable(`Start to exit, median of ${RUNS}`, ["", "ms"], medians.map(([name, ms]) => [name, ms.toFixed(1)]));
  for (const [name, ms] of medians.slice(1)) printRatio(`${name} against the empty script`, ms, medians[0][1], 3);
}
