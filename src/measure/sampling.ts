/** One variant's runtimes: from a governor's live traffic where there is any, and from probes for what is missing. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Live, Timing } from "../gateway/profiles_meter.ts";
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
/** A working governor gets each sample once for this many probes, since an upload takes time from its cameras. */
const SHARED_SERIES = 10;
/** And it gets no more than one probe in this time, which leaves most gaps to its own low classes. */
const SHARED_PERIOD_MS = 100;

export interface Sampler {
  live(): Promise<Live>;
  /** Absent where no probe may be sent. */
  probe?(count: number, periodMs: number): Promise<Timing[]>;
  /** The governor serves real clients. */
  shared: boolean;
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
export async function sample({ periodMs = 0, samples, shared, ...sampler }: Sampler): Promise<Samples | undefined> {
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

  const [series, leastPeriodMs] = shared ? [SHARED_SERIES, SHARED_PERIOD_MS] : [1, 0];
  for (let warm = false; !enough(runtimesMs.length); warm = true) {
    if (!sampler.probe) return undefined;
    sampler.progress(runtimesMs.length, wanted);
    const paceMs = Math.max(periodMs, leastPeriodMs);
    // The last call of the warm-up is at the cadence, so that the first sample comes after a whole pause.
    if (!warm) await sampler.probe(WARMUP_CALLS - 1, leastPeriodMs).then(() => sampler.probe!(1, paceMs));
    const timings = await sampler.probe(Math.min(series, wanted - runtimesMs.length), paceMs);
    runtimesMs.push(...timings.map(({ startMs, endMs }) => endMs - startMs));
  }
  return { runtimesMs, live: live.length, overlapped: live.some((run) => !run.alone) };
}
