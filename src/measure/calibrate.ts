/** How many inferences the backend really runs at once, and what each model costs another that runs beside it. */
import { setTimeout as sleep } from "node:timers/promises";
import { isOpenAiStyle } from "../config/config.ts";
import type { Calibration } from "../config/store.ts";
import { median } from "../core/numbers.ts";
import type { Meter, Timing } from "../gateway/profiles_meter.ts";
import { FULL_LENGTH } from "../generation/generation.ts";
import { OpenAiServer } from "../generation/openai_server.ts";
import { generationRequest } from "../generation/vllm_contract.ts";
import { encodeRequest } from "../oip/codec.ts";
import { prober, type Subject } from "./variant_profile.ts";

/** More at once helps no robot, and every further one costs the planner a slot to search. */
const MAX_SLOTS = 8;
/** Runs behind each median. */
const RUNS = 11;
/** Tries behind each answer to "do these overlap?". */
const TRIES = 5;
/** The others get this share of the newcomer's runtime as a head start, so that the backend takes them first. */
const HEAD_START = 0.2;
/** A call that was queued ends at least its own runtime after the first of the others, less its transport. */
const QUEUED_SHARE = 0.7;
/** A short generation stands for a quantum. */
const GENERATION = { max_tokens: 4, ...FULL_LENGTH };
const PROMPT = "Count upwards: 1, 2, 3,";
const GENERATION_LIMIT_MS = 30_000;

export interface Runner {
  name: string;
  run(): Promise<Timing>;
}

interface Timed extends Runner {
  /** Back to back, as it runs in the pairs. */
  aloneMs: number;
}

/** `meter` must hold nothing back. */
export async function calibrate(
  subjects: Subject[],
  meter: Meter,
  progress: (text: string) => void = () => {},
): Promise<Calibration> {
  const runners: Timed[] = [];
  for (const runner of subjects.map((subject) => runnerOf(subject, meter))) {
    progress(`${runner.name} alone`);
    runners.push({ ...runner, aloneMs: (await together([runner]))[0] });
  }
  const slowdowns: Calibration["slowdowns"] = [];
  for (const [index, a] of runners.entries()) {
    for (const b of runners.slice(index)) {
      progress(`${a.name} beside ${b.name}`);
      const [aMs, bMs] = await together([a, b]);
      slowdowns.push(...a === b ? [slowdown(a, a, (aMs + bMs) / 2)] : [slowdown(a, b, aMs), slowdown(b, a, bMs)]);
    }
  }
  progress("how many run at once");
  return { recorded_at: new Date().toISOString(), slots: await countSlots(runners), slowdowns };
}

function slowdown(slowed: Timed, beside: Timed, tookMs: number): Calibration["slowdowns"][number] {
  return {
    model: slowed.name,
    beside: beside.name,
    factor: Math.max(1, Math.round(100 * tookMs / slowed.aloneMs) / 100),
  };
}

/** The median runtime of each, while all run back to back. A run counts only while the others are still at it. */
async function together(runners: Runner[]): Promise<number[]> {
  const times = runners.map((): number[] => []);
  let over = false;
  await Promise.all(runners.map(async ({ run }, index) => {
    try {
      // The first began before the others did.
      await run();
      while (!over) {
        const { startMs, endMs } = await run();
        if (!over) times[index].push(endMs - startMs);
        over ||= times.every(({ length }) => length >= RUNS);
      }
    } finally {
      over = true;
    }
  }));
  return times.map(median);
}

/**
 * Builds a group that overlaps, longest first. Throughput cannot tell: a device that shares its time between two jobs
 * does no more work than one that queues them, yet on it a short job need not wait for a long one.
 */
async function countSlots(runners: Timed[]): Promise<number> {
  const longestFirst = runners.toSorted((a, b) => b.aloneMs - a.aloneMs);
  const group = longestFirst.slice(0, 1);
  for (const runner of longestFirst) {
    while (group.length < MAX_SLOTS && await overlaps(group, runner)) group.push(runner);
  }
  return group.length;
}

async function overlaps(group: Timed[], newcomer: Timed): Promise<boolean> {
  let votes = 0;
  for (let attempt = 0; attempt < TRIES; attempt++) {
    const all = await Promise.all([
      ...group.map(({ run }) => run()),
      sleep(HEAD_START * newcomer.aloneMs).then(newcomer.run),
    ]);
    const { startMs, endMs } = all.pop()!;
    const firstEndMs = Math.min(...all.map((timing) => timing.endMs));
    if (startMs < firstEndMs && endMs - firstEndMs < QUEUED_SHARE * newcomer.aloneMs) votes++;
  }
  // A late timer can fake an overlap, and a slot that is not there would let protected work queue in the backend.
  return votes >= TRIES - 1;
}

function runnerOf(subject: Subject, meter: Meter): Runner {
  const { model: { name, endpoint, cooperative }, variant, described } = subject;
  if (isOpenAiStyle(endpoint)) {
    const body = JSON.stringify({ model: variant.backend_model, prompt: PROMPT, ...GENERATION });
    const server = new OpenAiServer(endpoint);
    const generate = async (): Promise<Timing> => {
      const startMs = performance.now();
      await (await server.send("/v1/completions", body, { signal: AbortSignal.timeout(GENERATION_LIMIT_MS) })).text();
      return { startMs, endMs: performance.now() };
    };
    return { name, run: generate };
  }
  const { run } = prober(subject, meter);
  if (!cooperative) return { name, run: async () => (await run(1, 0))[0] };
  const { inputs, raw_input_contents } = generationRequest(name, PROMPT, GENERATION);
  const tensors = encodeRequest("ModelInfer", { inputs, raw_input_contents });
  const series = { stateful: false, decoupled: described.decoupled, count: 1, periodMs: 0 };
  return { name, run: async () => (await meter.probe(subject, tensors, series))[0] };
}
