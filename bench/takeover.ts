/** Two real hand-landmark networks as variants of one model, while a competing camera comes and goes. */
import { setTimeout as sleep } from "node:timers/promises";
import { loadConfig } from "../src/config/config.ts";
import { readStore, storedProfile } from "../src/config/store.ts";
import { runLoad } from "../src/measure/load.ts";
import { connect, loadPayloads } from "../src/measure/load_senders.ts";
import { judgedSpan, stalePermille } from "../src/sim/freshness.ts";
import type { Delivery } from "../src/sim/trace.ts";
import { type Source, sourcesOf } from "../src/sim/workload.ts";
import { printTable, printTarget } from "./rig/figures.ts";
import { handServers } from "./rig/hand_servers.ts";
import type { Rig } from "./rig/rig.ts";

const WARM_UP_MS = 1500;
const LIMIT_MS = 1000;
const PROFILING_PERIOD_MS = 30;
/** The load of the large variant with the rival. The period follows from it, so that it holds on any machine. */
const OVERLOAD = 1.05;
const MAX_AGE_PERIODS = 3;

export default async function takeover(rig: Rig): Promise<void> {
  for await (const [name, { grpc }] of handServers(rig, { large: "full", small: "lite", rival: "full" })) {
    console.log(name);
    await measure(rig, { grpc_endpoint: grpc });
    console.log();
  }
}

async function measure(rig: Rig, backend: object): Promise<void> {
  const path = rig.config(backend, modelsAt(PROFILING_PERIOD_MS));
  await rig.runVig("profile", "-c", path);
  const [store, { models }] = await Promise.all([readStore(path), loadConfig(path)]);
  const [largeMs, smallMs, rivalMs] = models.flatMap((model) =>
    model.approved.map((variant) => storedProfile(store, model, variant)!.p50_us / 1000)
  );
  const periodMs = Math.round((largeMs + rivalMs) / OVERLOAD);
  await Deno.rename(rig.config(backend, modelsAt(periodMs)), path);
  console.log(`large ${largeMs} ms, small ${smallMs} ms, rival ${rivalMs} ms; period ${periodMs} ms`);

  const phaseMs = 1000 * (rig.settings.seconds ?? 8);
  const [hands, rival] = await drive(rig, path, phaseMs);
  const phases = ["alone", "with the rival", "alone again"].map((name, index) => {
    const [fromMs, toMs] = [index * phaseMs, (index + 1) * phaseMs];
    const results = hands.filter(({ deliveredMs }) => deliveredMs >= fromMs && deliveredMs < toMs);
    const switches = results.filter(({ variant }, i) => i > 0 && variant !== results[i - 1].variant);
    const wanted = index === 1 ? "small" : "large";
    const firstMs = (results.find(({ variant }) => variant === wanted)?.deliveredMs ?? Infinity) - fromMs;
    const largePercent = 100 * results.filter(({ variant }) => variant === "large").length / results.length;
    return {
      name,
      firstMs,
      largePercent,
      switches,
      stale: stalePermille(hands, MAX_AGE_PERIODS * periodMs, { fromMs, toMs }),
    };
  });
  await printTable(
    `Phases of ${phaseMs / 1000} s`,
    ["", "large %", "switches", "stale ‰"],
    phases.map((
      { name, largePercent, switches, stale },
    ) => [name, largePercent.toFixed(0), `${switches.length}`, stale.toFixed(1)]),
  );
  const rivalStale = stalePermille(rival, MAX_AGE_PERIODS * periodMs, judgedSpan(phaseMs));
  printTarget("until the small variant takes over", phases[1].firstMs, LIMIT_MS, "ms");
  console.log(`        until the large one returns: ${phases[2].firstMs.toFixed(0)} ms`);
  printTarget("stale time in the worst phase", Math.max(...phases.map(({ stale }) => stale)), 10, "‰");
  printTarget("the rival's stale time", rivalStale, 10, "‰");
  printTarget("switches", phases.flatMap(({ switches }) => switches).length, 2, "in all");
}

function modelsAt(periodMs: number): object {
  const camera = {
    class: "protected",
    queue: { policy: "latest" },
    contract: { period_ms: periodMs, max_age_ms: MAX_AGE_PERIODS * periodMs },
  };
  const variants = Object.entries({ large: 0.9, small: 0.8 })
    .map(([id, value]) => ({ id, backend_model: id, quality: { value, source: "user_declared" } }));
  return { hands: { ...camera, variants }, rival: camera };
}

/** Each camera's results, timed from its own start. The first runs for three phases, the rival for the middle one. */
async function drive(rig: Rig, path: string, phaseMs: number): Promise<Delivery[][]> {
  const config = await loadConfig(path);
  const { samples } = await loadPayloads(config, {});
  await using governor = await rig.vig(path);
  const doors = { grpc: governor.address, http: governor.http };
  const camera = async (source: Source, warmUpMs: number, durationMs: number): Promise<Delivery[]> => {
    const sender = connect(config.models[source.model], source, samples[source.model], doors);
    const plan = { policy: "vig", sources: [source], openCalls: 8, warmUpMs, durationMs, drainMs: LIMIT_MS, seed: 1 };
    const { trace, errors } = await runLoad(plan, [sender]).finally(() => sender.close());
    if (errors.length) throw new Error(`${errors[0].message}\n${governor.log}`);
    return trace.streams[0].deliveries;
  };
  const [hands, rival] = sourcesOf(config);
  return await Promise.all([
    camera(hands, WARM_UP_MS, 3 * phaseMs),
    sleep(WARM_UP_MS + phaseMs).then(() => camera(rival, 0, phaseMs)),
  ]);
}
