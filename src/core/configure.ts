/** Taking up a spec, while keeping what waits, what runs and what was learned. */
import { newCadence } from "./forecast.ts";
import { newCost } from "./quantum.ts";
import { CONTRADICTION_POINTS, newRuntime, type Runtime } from "./runtime.ts";
import type { CoreSpec, ModelSpec, VariantSpec } from "./spec.ts";
import { type Lane, NEVER, type State } from "./state.ts";
import { newTrials } from "./trials.ts";
import { permitted } from "./variants.ts";

/** With this many runs of its own, an estimate knows better than a new profile. */
const SELF_RELIANT_RUNS = 32;

export function newState(spec: CoreSpec): State {
  const state: State = {
    version: 1,
    spec: { ...spec, models: [] },
    lanes: [],
    running: [],
    downEndpoints: [],
    planAtMs: NEVER,
    awaitedMs: NEVER,
    lookAheadAtMs: NEVER,
    stagedId: -1,
    ended: { model: 0, atMs: -NEVER },
  };
  configure(state, spec);
  return state;
}

export function configure(state: State, given: CoreSpec): void {
  const old = state.spec;
  const spec = structuredClone(given);
  if (spec.models.length < old.models.length) throw new RangeError("A later spec may not remove a model.");
  state.spec = spec;
  spec.models.forEach((model, index) => {
    const before = old.models.at(index);
    const lane = state.lanes[index] ??= newLane(model);
    lane.runtimes = model.variants.map((variant, i) =>
      before?.variants[i]
        ? carryOver(lane.runtimes[i], before.variants[i], variant, spec.marginPercent)
        : newRuntime(variant, spec.marginPercent)
    );
    const cost = model.quanta?.cost;
    if (cost && !sameFigures(cost, before?.quanta?.cost)) lane.cost = newCost(cost);
    const variants = permitted(model, -1);
    if (!variants.includes(lane.choice.variant)) lane.choice.variant = variants[0];
    if (model.periodMs !== before?.periodMs) {
      for (const stream of lane.streams) Object.assign(stream, { cadence: newCadence(model.periodMs), cameras: 1 });
    }
    for (const request of [...lane.waiting, ...lane.probes, ...state.running.map((run) => run.request)]) {
      if (request.model === index && request.variant >= model.variants.length) request.variant = 0;
    }
    if (before) lane.sweepAtMs = -NEVER;
  });
}

function carryOver(runtime: Runtime, before: VariantSpec, variant: VariantSpec, floorPercent: number): Runtime {
  if (variant.runtime && !sameFigures(variant.runtime, before.runtime)) {
    if (runtime.samples < SELF_RELIANT_RUNS) return newRuntime(variant, floorPercent);
    runtime.usualMs = variant.runtime.p50Ms;
  }
  const doubted = variant.contradicted && !before.contradicted;
  if (before.contradicted && !variant.contradicted) runtime.marginPercent -= CONTRADICTION_POINTS;
  runtime.marginPercent = Math.max(runtime.marginPercent, floorPercent + (doubted ? CONTRADICTION_POINTS : 0));
  return runtime;
}

function sameFigures<Figures extends object>(a: Figures, b: Figures | undefined): boolean {
  return b !== undefined && (Object.keys(a) as (keyof Figures)[]).every((key) => a[key] === b[key]);
}

function newLane(model: ModelSpec): Lane {
  return {
    waiting: [],
    probes: [],
    streams: [],
    sweepAtMs: NEVER,
    runtimes: [],
    cost: undefined,
    pace: { units: 0, ms: 0 },
    choice: { variant: permitted(model, -1)[0], roomSinceMs: NEVER, raisedAtMs: -NEVER, relapses: 0 },
    unservedSinceMs: NEVER,
    lastArrivalMs: -NEVER,
    lastRunMs: -NEVER,
    trials: newTrials(),
    owedMs: 0,
    owedAtMs: -NEVER,
    heldUntilMs: -NEVER,
    quarantines: 0,
    noticedAtMs: {},
  };
}
