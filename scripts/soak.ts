/**
 * `deno task soak [MINUTES]`: `dist/vig` at 150 % load with 1.2 MB frames on all three ways in, while its backend is
 * killed and stalled and clients vanish. Twenty minutes by default. Exits with 1 if a check fails.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { governed, startSimProcess } from "../tests/field/governed.ts";
import { until, VIG } from "../tests/support/vig.ts";
import { restCamera, streamCamera, unaryCamera, vanish } from "./soak_clients.ts";

const DURATION_MS = Number(Deno.args[0] ?? 20) * 60_000;
const PERIOD_MS = 100;
const MAX_AGE_MS = 300;
/** The runtimes add up to one and a half periods. */
const CAMERAS = [
  { name: "detector", class: "protected", runtimeMs: 40, door: "grpc", open: unaryCamera },
  { name: "depth", class: "high", runtimeMs: 50, door: "grpc", open: streamCamera },
  { name: "segmenter", class: "normal", runtimeMs: 60, door: "http", open: restCamera },
] as const;
const SIM_MODELS = [...CAMERAS.map(({ name, runtimeMs }) => `${name}=${runtimeMs}/${runtimeMs * 1.1}`), "ghost=5"];
const CALM_MS = 15_000;
/** Taken in turn. The short ones end before the gateway has given the server up. */
const OUTAGES_MS = [2000, 300, 5000];
const VANISH_EVERY_MS = 1000;
const MAX_RECOVERY_MS = 1000;
const MAX_MEMORY_CHANGE = 0.1;

// A copy, so that packing again during the run changes nothing in it.
const folder = await Deno.makeTempDir({ prefix: "vig-soak-" });
await Deno.copyFile(new URL("../dist/vig", import.meta.url), `${folder}/vig`);
VIG.splice(0, Infinity, `${folder}/vig`);

let backend = await startSimProcess(SIM_MODELS);
const contract = { period_ms: PERIOD_MS, max_age_ms: MAX_AGE_MS };
const models = CAMERAS.map((camera) => [camera.name, { class: camera.class, queue: { policy: "latest" }, contract }]);
const vig = await governed(backend.address, { ...Object.fromEntries(models), ghost: { class: "high" } });
const startMs = performance.now();
const leftMs = (): number => startMs + DURATION_MS - performance.now();

async function every(periodMs: number, act: (turn: number) => void): Promise<void> {
  for (let turn = 0; leftMs() > 0; await sleep(Math.max(0, startMs + ++turn * periodMs - performance.now()))) act(turn);
}

/** By camera, then by frame: every outcome that it was given. */
const outcomes: string[][][] = CAMERAS.map(() => []);
/** When the protected camera last got a fresh result. */
let freshAtMs = 0;
const filming = CAMERAS.map(({ name, door, open }, camera) => {
  const send = open(vig[door], name);
  return every(PERIOD_MS, (turn) => {
    const captureMs = performance.now();
    const heard: string[] = outcomes[camera][turn] = [];
    send(String(turn), (outcome) => {
      heard.push(outcome);
      if (camera === 0 && outcome === "ok" && performance.now() - captureMs < MAX_AGE_MS) freshAtMs = performance.now();
    });
  });
});

const vanishing: Promise<void>[] = [];
const residentMib: number[] = [];
const recoveriesMs: Record<string, number[]> = { kill: [], stall: [] };

async function injectFaults(): Promise<void> {
  for (let turn = 0; leftMs() > CALM_MS + 2 * Math.max(...OUTAGES_MS); turn++) {
    await sleep(CALM_MS);
    const fault = turn % 2 === 0 ? "kill" : "stall";
    if (fault === "kill") await backend.kill();
    else Deno.kill(backend.pid, "SIGSTOP");
    await sleep(OUTAGES_MS[turn % OUTAGES_MS.length]);
    if (fault === "kill") backend = await startSimProcess(SIM_MODELS, backend.address);
    else Deno.kill(backend.pid, "SIGCONT");
    const backMs = performance.now();
    await until(() => freshAtMs > backMs).catch(() => {});
    recoveriesMs[fault].push(freshAtMs > backMs ? freshAtMs - backMs : Infinity);
    console.error(
      `${Math.round(leftMs() / 1000)} s left: ${fault}, fresh again after ${
        recoveriesMs[fault].at(-1)!.toFixed(0)
      } ms, ${residentMib.at(-1)!.toFixed(0)} MiB`,
    );
  }
}

await Promise.all([
  ...filming,
  injectFaults(),
  every(VANISH_EVERY_MS, (turn) => vanishing.push(vanish(vig, "ghost", turn))),
  every(1000, () => {
    residentMib.push(Number(/VmRSS:\s*(\d+)/.exec(Deno.readTextFileSync(`/proc/${vig.child.pid}/status`))![1]) / 1024);
  }),
]);
await Promise.all(vanishing);
const idle = await until(async () => {
  const status: { held_bytes: number; models: { waiting: number; running: number }[] } = await vig.status();
  return status.held_bytes === 0 && status.models.every(({ waiting, running }) => waiting + running === 0);
}).catch(() => false);

const { text: metrics } = await vig.get(vig.admin, "/metrics");
const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);
const counted = (model: string): number =>
  sum(
    [...metrics.matchAll(new RegExp(`^vig_requests_total\\{model="${model}".*\\} (\\d+)`, "gm"))].map(([, n]) =>
      Number(n)
    ),
  );

function check(passed: boolean, finding: string): void {
  console.log(`${passed ? "ok  " : "FAIL"}  ${finding}`);
  if (!passed) Deno.exitCode = 1;
}

for (const [camera, { name }] of CAMERAS.entries()) {
  const frames = outcomes[camera];
  const kinds = [...Map.groupBy(frames, (heard) => heard.join(" and ") || "no outcome")];
  const expected = /^(ok|superseded|stale|backend_unavailable|backend_timeout)$/;
  check(
    kinds.every(([kind]) => expected.test(kind)) && counted(name) === frames.length,
    `${name}: ${frames.length} frames sent, ${counted(name)} outcomes counted by vig; the client heard ` +
      kinds.map(([kind, some]) => `${some.length} ${kind}`).join(", "),
  );
}
// One that vanishes before its model's name has been read is counted under none.
check(
  counted("ghost") <= vanishing.length,
  `${vanishing.length} clients vanished, ${counted("ghost")} outcomes counted`,
);
check(idle, "at the end nothing waits, no slot is taken and no byte is held");
for (const [fault, times] of Object.entries(recoveriesMs)) {
  const sorted = times.toSorted((a, b) => a - b).map(Math.round);
  check(
    sorted.at(-1)! <= MAX_RECOVERY_MS,
    `${times.length} × ${fault}: fresh again after ${sorted[times.length >> 1]} ms at the median, ${
      sorted.at(-1)
    } ms at worst`,
  );
}
const quarter = Math.floor(residentMib.length / 4);
const [first, last] = [residentMib.slice(0, quarter), residentMib.slice(-quarter)].map((some) => sum(some) / quarter);
check(
  Math.abs(last / first - 1) <= MAX_MEMORY_CHANGE,
  `mean resident memory: ${first.toFixed(0)} MiB in the first quarter, ${last.toFixed(0)} MiB in the last ` +
    `(${(100 * (last / first - 1)).toFixed(1)} %), peak ${Math.max(...residentMib).toFixed(0)} MiB`,
);
const faults = vig.log.filter((line) => line.includes("internal error"));
check(faults.length === 0, `${faults.length} internal errors in vig's log ${faults.join("\n")}`);

await Promise.all([vig[Symbol.asyncDispose](), backend.kill()]);
await Deno.remove(folder, { recursive: true });
// The cameras' connections are still open.
Deno.exit();
