/** What `vig profile` costs a working camera, what `calibrate` gains, and how soon `doctor` gives up on a server. */
import { setTimeout as sleep } from "node:timers/promises";
import { loadConfig } from "../src/config/config.ts";
import { runLoad } from "../src/measure/load.ts";
import { connect, loadPayloads } from "../src/measure/load_senders.ts";
import type { ProfileReport } from "../src/measure/profile.ts";
import { startSim } from "../src/servers/sim.ts";
import { stalePermille } from "../src/sim/freshness.ts";
import { sourcesOf } from "../src/sim/workload.ts";
import { startTriton } from "../tests/support/real.ts";
import { printTable, printTarget, timeMs } from "./rig/figures.ts";
import type { Rig } from "./rig/rig.ts";
import { outcomeOf } from "./rig/scenario.ts";

const CAMERA = { class: "protected", queue: { policy: "latest" }, contract: { period_ms: 33.3, max_age_ms: 66 } };

/** Above this, noise or a fault would hide what `profile` adds. */
const MAX_BASELINE_PERMILLE = 20;

export default async function profiling(rig: Rig): Promise<void> {
  const { only } = rig.settings;
  if (only.test("sim")) {
    const sim = await startSim([{ name: "detector", p50Ms: 14.9, p99Ms: 17.5 }, {
      name: "other",
      p50Ms: 9,
      p99Ms: 11,
    }]);
    await besideCamera(rig, "simulated accelerator", sim.address, "detector", "other").finally(sim.kill);
  }
  if (only.test("triton")) {
    await using triton = await startTriton();
    await besideCamera(rig, "Triton on the CPU", triton.grpc, "hand_full", "hand_lite");
    if (only.test("hung")) await hungServer(rig, triton);
  }
  if (only.test("overlap")) await overlap(rig);
}

/** One camera runs throughout. Its stale time while `profile` runs is set against that of the time before. */
async function besideCamera(rig: Rig, title: string, address: string, camera: string, other: string): Promise<void> {
  const path = rig.config({ grpc_endpoint: address }, { [camera]: CAMERA, [other]: {} });
  const config = await loadConfig(path);
  await using vig = await rig.vig(path);
  const [source] = sourcesOf(config);
  const { samples } = await loadPayloads(config, {});
  const sender = connect(config.models[0], source, samples[0], { grpc: vig.address, http: vig.http });
  const halfMs = 1000 * (rig.settings.seconds ?? 12);
  const plan = { policy: "vig", sources: [source], openCalls: 8, warmUpMs: 1500, drainMs: 5000, seed: 1 };
  const load = runLoad({ ...plan, durationMs: 2 * halfMs }, [sender]);

  await sleep(plan.warmUpMs + halfMs);
  const startMs = performance.now();
  const report: ProfileReport = JSON.parse(await rig.runVig("profile", "-c", path, "--json"));
  const endMs = performance.now();
  const { trace, originMs } = await load;
  sender.close();
  const during = { fromMs: startMs - originMs, toMs: Math.min(endMs - originMs, 2 * halfMs) };
  const [beforeStale, duringStale] = [{ fromMs: 0, toMs: halfMs }, during]
    .map((span) => stalePermille(trace.streams[0].deliveries, source.maxAgeMs!, span));
  await printTable(
    `vig profile beside a 30 Hz camera, ${title}: it took ${((endMs - startMs) / 1000).toFixed(1)} s`,
    ["", "p50 ms", "samples", "of them live"],
    report.profiles.map(({ model, p50_us, samples, manifest }) => [
      model,
      (p50_us / 1000).toFixed(1),
      `${samples}`,
      `${manifest?.measurement?.live_samples}`,
    ]),
  );
  for (const { model, reason } of report.skipped) console.log(`${model} was not measured: ${reason}`);
  console.log(`stale before ${beforeStale.toFixed(1)} ‰, during ${duringStale.toFixed(1)} ‰`);
  if (beforeStale > MAX_BASELINE_PERMILLE) {
    console.log("unclear added stale time: the camera was not fresh to begin with");
  } else printTarget("added stale time", duringStale - beforeStale, 5, "‰");
}

async function hungServer(rig: Rig, triton: Awaited<ReturnType<typeof startTriton>>): Promise<void> {
  const config = rig.config({ grpc_endpoint: triton.grpc }, { hand_full: CAMERA, hand_lite: CAMERA });
  await rig.runVig("profile", "-c", config, "--samples", "10");
  Deno.kill(triton.pid, "SIGSTOP");
  const ms = await timeMs(() => rig.runVig("doctor", "-c", config).catch(() => {}));
  Deno.kill(triton.pid, "SIGCONT");
  printTarget("doctor beside a stopped Triton", ms / 1000, 5, "s");
}

/** A long job and a camera, on a backend that runs both at once and slows each by 30 %. */
async function overlap(rig: Rig): Promise<void> {
  const served = [{ name: "detector", p50Ms: 15, p99Ms: 17 }, { name: "mapper", p50Ms: 80, p99Ms: 88 }];
  const sim = await startSim(served, { slots: 2, slowdown: () => 1.3 });
  const mapper = { queue: { policy: "latest" }, contract: { period_ms: 125, max_age_ms: 300 } };
  const config = rig.config({ grpc_endpoint: sim.address }, { detector: CAMERA, mapper });
  const rows = [];
  try {
    for (const command of ["profile", "calibrate"]) {
      const { calibration } = JSON.parse(await rig.runVig(command, "-c", config, "--samples", "10", "--json"));
      if (calibration) console.log(JSON.stringify(calibration));
      const { policies } = await outcomeOf(rig, "bench", config, rig.settings.seconds ?? 6);
      for (const { policy, streams } of calibration ? policies : policies.slice(-1)) {
        const label = policy === "vig" ? `vig after ${command}` : `direct, ${policy}`;
        rows.push([label, ...streams.map(({ stalePermille }) => stalePermille!.toFixed(0))]);
      }
    }
  } finally {
    sim.kill();
  }
  await printTable("Stale ‰ on a backend that overlaps two inferences", ["", "detector", "mapper"], rows);
}
