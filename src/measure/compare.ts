/** A config's workload on its real backend: from keep-newest clients, then through the governor. */
import type { Config } from "../config/config.ts";
import { messageOf } from "../oip/status.ts";
import { type Source, sourcesOf } from "../sim/workload.ts";
import { startGovernor, type VigCommand } from "./compare_governor.ts";
import { type LoadRun, runLoad } from "./load.ts";
import { connect, type Doors, loadPayloads, type Payloads } from "./load_senders.ts";
import type { InputFlags } from "./probe_inputs.ts";

export interface CompareOptions extends InputFlags {
  vig: VigCommand;
  /** Of each arm, after its warm-up. */
  seconds: number;
  /** Default 1. */
  seed?: number;
  /** Told when an arm's load starts, and how long it will last. */
  onStart?(policy: string, ms: number): void;
  onEnd?(run: LoadRun): void;
}

export interface Comparison {
  /** Keep-newest, then `vig`. */
  runs: [LoadRun, LoadRun];
  guesses: Payloads["guesses"];
  /** What the governor logged. */
  log: string[];
}

/** Lets connections open, the runtime compile the hot paths, and the governor learn periods and phases. */
const WARM_UP_MS = 1500;
/** A governor's clients send every frame. The bound keeps a stall from piling up calls. */
const GOVERNED_OPEN_CALLS = 8;

/** `text` is the YAML that `config` was read from. */
export async function compare(config: Config, text: string, options: CompareOptions): Promise<Comparison> {
  const { seconds, seed = 1 } = options;
  const sources = sourcesOf(config);
  const { samples, guesses } = await loadPayloads(config, options);
  const drainMs = config.backend.inference_timeout_ms;
  const open = (source: Source, doors?: Doors) =>
    connect(config.models[source.model], source, samples[source.model], doors);

  // A first inference can take seconds, and a request that the model refuses is better told now than after a minute.
  for (const source of sources.filter(({ stream }) => stream === 0)) {
    const sender = open(source);
    await sender.send(0, AbortSignal.timeout(Math.ceil(drainMs))).catch((cause: unknown) => {
      throw new Error(`model "${config.models[source.model].name}" failed a first request: ${messageOf(cause)}`, {
        cause,
      });
    }).finally(() => sender.close());
  }

  const arm = async (policy: string, openCalls: number, doors?: Doors): Promise<LoadRun> => {
    const senders = sources.map((source) => open(source, doors));
    const plan = { policy, sources, openCalls, warmUpMs: WARM_UP_MS, durationMs: seconds * 1000, drainMs, seed };
    options.onStart?.(policy, plan.warmUpMs + plan.durationMs);
    const run = await runLoad(plan, senders).finally(() => senders.forEach((sender) => sender.close()));
    options.onEnd?.(run);
    return run;
  };
  const direct = await arm("keep-newest", 1);
  await using governor = await startGovernor(config, text, options.vig);
  return { runs: [direct, await arm("vig", GOVERNED_OPEN_CALLS, governor)], guesses, log: governor.log };
}
