/** A config's workload under the real planner in virtual time, judged against its contracts. */
import type { Config, Model } from "../config/config.ts";
import type { Knowledge } from "../config/core_spec.ts";
import { clamp } from "../core/numbers.ts";
import { type StreamFigures, WARM_UP_MS } from "../sim/freshness.ts";
import { sceneOf } from "../sim/scene.ts";
import { requestsPerS, simulate } from "../sim/simulate.ts";
import type { Scene } from "../sim/world.ts";

/** Runtimes have a tail, so no contract holds always. One that is stale for longer than this does not hold. */
const MAX_STALE_PERMILLE = 10;
const MAX_LATE_SHARE = 0.05;
/** A short simulation ends with a few requests under way, and starts with a few trials. */
const RATE_TOLERANCE = 0.95;
/** Long enough for this many cycles of the slowest stream, within the bounds below. */
const CYCLES = 20;
const LEAST_MS = 3000;
const MOST_REQUESTS = 2000;

/** How one model is served. */
export interface Service {
  model: Model;
  /** For each of its streams. */
  ratesHz: number[];
  /** Of its worst stream. */
  stalePermille?: number;
  p50Ms: number;
  p99Ms: number;
  /** Each variant's share of the results. */
  variants: [id: string, share: number][];
  problems: string[];
  /** Its results are stale, late or missing; a rate below `min_rate_hz` is a problem, but breaks nothing. */
  broken: boolean;
}

export interface Trial {
  services: Service[];
  unmeasured: string[];
  slots: number;
  marginPercent: number;
  /** Of all slots, if every frame ran on its model's first approved variant. */
  loadPercent: number;
}

export function hertz(rate: number): string {
  return rate.toFixed(1);
}

export class Trials {
  #longestMs = 0;

  constructor(private readonly knowledge: Knowledge, private readonly untilMs: number) {}

  /** Undefined where there is no time left for it. */
  whatIf(config: Config): Trial | undefined {
    return performance.now() + this.#longestMs < this.untilMs ? this.run(config) : undefined;
  }

  run(config: Config): Trial {
    const startMs = performance.now();
    const scene = sceneOf(config, this.knowledge);
    scene.durationMs = durationOf(scene);
    const streams = scene.sources.length ? simulate(scene).figures.streams : [];
    const services = [...Map.groupBy(scene.sources.keys(), (index) => scene.sources[index].model)].map((
      [model, indices],
    ) => serviceOf(config.models[model], indices.map((index) => streams[index]), runtimeOf(scene, indices[0])));
    const { slots, marginPercent } = scene.spec;
    const busy = scene.sources.reduce(
      (sum, { periodMs = Infinity }, i) => sum + runtimeOf(scene, i).p50Ms / periodMs,
      0,
    );
    this.#longestMs = Math.max(this.#longestMs, performance.now() - startMs);
    return { services, unmeasured: scene.unmeasured, slots, marginPercent, loadPercent: 100 * busy / slots };
  }
}

function runtimeOf({ sources, runtime }: Scene, source: number): Pick<Service, "p50Ms" | "p99Ms"> {
  const { model, units } = sources[source];
  return runtime({ model, variant: 0, units, atMs: 0 });
}

function durationOf(scene: Scene): number {
  const cycleMs = Math.max(
    ...scene.sources.map(({ periodMs = 0 }, i) => Math.max(periodMs, runtimeOf(scene, i).p99Ms)),
  );
  const affordableMs = 1000 * MOST_REQUESTS / requestsPerS(scene);
  return WARM_UP_MS + clamp(Math.max(CYCLES * cycleMs, LEAST_MS), WARM_UP_MS, Math.max(affordableMs, WARM_UP_MS));
}

function serviceOf(model: Model, streams: StreamFigures[], runtime: Pick<Service, "p50Ms" | "p99Ms">): Service {
  const { period_ms, max_age_ms, deadline_ms, min_rate_hz } = model.contract;
  const total = (count: (stream: StreamFigures) => number): number => streams.reduce((sum, s) => sum + count(s), 0);
  const results = total((stream) => stream.results);
  // By the share of frames served, since a short run seldom ends on a whole period.
  const ratesHz = streams.map((stream, index) =>
    period_ms && index < model.contract.streams
      ? 1000 / period_ms * Math.min(1, (stream.results + Math.sign(stream.results)) / stream.offered || 0)
      : stream.resultsPerS
  );
  const stalePermille = period_ms && max_age_ms ? Math.max(...streams.map((s) => s.stalePermille ?? 0)) : undefined;
  const lateShare = total((stream) => stream.late) / results;
  const slowestHz = Math.min(...ratesHz);
  const cameraHz = period_ms ? 1000 / period_ms : 0;
  const owedHz = Math.min(min_rate_hz ?? (model.class === "protected" ? cameraHz : 0), cameraHz);
  const keepsAll = model.queue.policy === "never_drop" || (model.queue.policy === "fifo" && !max_age_ms);

  const breaches = results === 0 ? ["is never served"] : [
    (stalePermille ?? 0) > MAX_STALE_PERMILLE && `does not stay within its max age of ${max_age_ms} ms`,
    lateShare > MAX_LATE_SHARE &&
    `misses its deadline of ${deadline_ms} ms with ${Math.round(100 * lateShare)} % of its results`,
    keepsAll && slowestHz < RATE_TOLERANCE * cameraHz && "falls behind, so its queue grows until it is full",
  ].filter((problem) => problem !== false);
  const thinned = breaches.length === 0 && slowestHz < RATE_TOLERANCE * owedHz;
  const owed = min_rate_hz === undefined
    ? "every frame, as a protected stream expects"
    : `its min_rate_hz of ${min_rate_hz}`;
  return {
    model,
    ratesHz,
    stalePermille,
    ...runtime,
    variants: model.approved.map(({ id }) => [id, total((stream) => stream.variants[id] ?? 0) / results || 0]),
    problems: thinned ? [`does not get ${owed}`] : breaches,
    broken: breaches.length > 0,
  };
}
