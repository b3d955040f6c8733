/** One variant's runtimes: from a governor's live traffic where there is any, and from probes for what is missing. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Live } from "../gateway/profiles_meter.ts";
import { MAX_LIVE_RUNS } from "../gateway/profiles_traffic.ts";

/** The first calls load kernels and fill caches. */
export const WARMUP_CALLS = 5;
/** Without `--samples`: this many, unless a slow cadence or scarce room makes that take longer than the budget. */
const DEFAULT_SAMPLES = 100;
const BUDGET_MS = 30_000;
const LEAST_SAMPLES = 10;
/** Traffic that pauses for this many periods, and at least the second figure, has stopped. */
const SILENT_PERIODS = 3;
const POLL_MS = 1000;

export interface Sampler {
  live(): Promise<Live>;
  /** Runs one call, and gives its runtime. Absent where no probe may be sent. */
  probe?(): Promise<number>;
  /** The contract's cadence. A device that clocks down when idle is slower at it than back to back. */
  periodMs?: number;
  samples?: number;
  progress(done: number, wanted: number): void;
}

export interface Samples {
  runtimesMs: number[];
  live: number;
  /** Some of the live ones shared the accelerator. */
  overlapped: boolean;
}

/** Undefined where there is too little traffic and no probe may be sent. */
export async function sample({ periodMs = 0, samples, ...sampler }: Sampler): Promise<Samples | undefined> {
  const wanted = samples ?? DEFAULT_SAMPLES;
  const startMs = performance.now();
  const enough = (count: number): boolean =>
    count >= wanted || (samples === undefined && count >= LEAST_SAMPLES && performance.now() - startMs > BUDGET_MS);

  let { runs } = await sampler.live();
  const flows = (): boolean => (runs.at(-1)?.agoMs ?? Infinity) < Math.max(SILENT_PERIODS * periodMs, POLL_MS);
  while (flows() && !enough(runs.length) && runs.length < MAX_LIVE_RUNS) {
    sampler.progress(runs.length, wanted);
    await sleep(POLL_MS);
    ({ runs } = await sampler.live());
  }
  const alone = runs.filter((run) => run.alone);
  const live = enough(alone.length) ? alone : runs;
  const runtimesMs = live.map(({ ms }) => ms);

  let dueMs = 0;
  for (let call = 0; !enough(runtimesMs.length); call++) {
    if (!sampler.probe) return undefined;
    sampler.progress(runtimesMs.length, wanted);
    if (call >= WARMUP_CALLS && periodMs > 0) await sleep(Math.max(0, dueMs - performance.now()));
    dueMs = performance.now() + periodMs;
    const ms = await sampler.probe();
    if (call >= WARMUP_CALLS) runtimesMs.push(ms);
  }
  return { runtimesMs, live: live.length, overlapped: live.some((run) => !run.alone) };
}
