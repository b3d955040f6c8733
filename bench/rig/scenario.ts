/** A workload under `vig bench`. */
import { join } from "node:path";
import { parse } from "yaml";
import { ROOT } from "../../scripts/cache.ts";
import { loadConfig } from "../../src/config/config.ts";
import { type SimModel, startSim } from "../../src/servers/sim.ts";
import { simModelsOf } from "../../src/servers/sim_models.ts";
import { tunedTransport } from "../../src/servers/tuned_transport.ts";
import type { Figures } from "../../src/sim/freshness.ts";
import type { Verdict } from "../../src/sim/verdict.ts";
import type { Rig } from "./rig.ts";

export interface Outcome {
  /** `vig` comes last. */
  policies: Figures[];
  verdict: Verdict;
}

/** What `vig bench` or `vig simulate` reports. */
export async function outcomeOf(rig: Rig, command: string, config: string, seconds: number): Promise<Outcome> {
  return JSON.parse(await rig.runVig(command, "-c", config, "--seconds", `${seconds}`, "--json"));
}

/** Serves a file of `configs/scenarios` on a simulated accelerator. `config` is a copy that points there. */
export async function serveScenario(
  rig: Rig,
  name: string,
  adjust = (model: SimModel): SimModel => model,
): Promise<{ config: string } & Disposable> {
  const path = join(ROOT, "configs/scenarios", `${name}.yaml`);
  const server = await startSim(simModelsOf(await loadConfig(path)).map(adjust), { transport: tunedTransport });
  const { backend, models } = parse(await Deno.readTextFile(path));
  return { config: rig.config({ ...backend, grpc_endpoint: server.address }, models), [Symbol.dispose]: server.kill };
}
