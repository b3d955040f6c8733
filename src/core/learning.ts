/** What the end of a run teaches about its model, and what of that the operator hears. */
import type { Done } from "./events.ts";
import { firstCost, learnCost, quantumMs } from "./quantum.ts";
import { adjustMargin, learnRuntime, LEAST_RUNTIME_MS, safeMs } from "./runtime.ts";
import { type Moment, notify, type Running } from "./state.ts";

/** A median this far above the usual one is a slowdown, and a cost this far from the declared one a correction. */
const NOTABLE_FACTOR = 1.3;
const NOTABLE_MS = 1;
const NOTABLE_RUNS = 5;
/** The planner follows a new level after three runs; the operator hears of it only if it lasts. */
const LASTING_RUNS = 10;
/** About thirty quanta. */
const PACE_MEMORY = 0.97;

export function learn(moment: Moment, running: Running, done: Done): void {
  const { spec, lanes } = moment.state;
  const { model, work } = running.request;
  const runtime = lanes[model].runtimes[running.variant];
  if (!runtime) return;
  const tookMs = Math.max(running.progressMs, LEAST_RUNTIME_MS);
  const cold = runtime.samples === 0 && (lanes[model].cost?.samples ?? 0) === 0;
  if (safeMs(running.estimate) > 0 && !cold) {
    adjustMargin(runtime, tookMs > safeMs(running.estimate), spec.marginPercent, running.trial);
  }
  if (work) return learnQuantum(moment, running, done.units ?? running.units, tookMs);
  const beforeMs = runtime.p50Ms;
  learnRuntime(runtime, tookMs, running.trial);
  runtime.retries = running.trial && runtime.p50Ms > beforeMs / NOTABLE_FACTOR ? runtime.retries + 1 : 0;
  const { p50Ms, usualMs, samples, window } = runtime;
  const lasting = Math.min(samples, window.length) >= LASTING_RUNS;
  if (usualMs > 0 && lasting && p50Ms > Math.max(usualMs * NOTABLE_FACTOR, usualMs + NOTABLE_MS)) {
    notify(moment, "slowdown", { model }, { variant: running.variant, p50Ms, usualMs });
  }
}

function learnQuantum(moment: Moment, { request, trial }: Running, units: number, tookMs: number): void {
  const lane = moment.state.lanes[request.model];
  if (units <= 0) return;
  const { pace } = lane;
  if (request.begun) pace.ms = pace.ms * PACE_MEMORY + moment.nowMs - request.waitingSinceMs;
  if (request.begun) pace.units = pace.units * PACE_MEMORY + units;
  if (lane.cost) learnCost(lane.cost, request.work!.context, units, tookMs, trial);
  else lane.cost = firstCost(units, tookMs);
  const declared = moment.state.spec.models[request.model].quanta?.cost;
  if (!declared || lane.cost.samples < NOTABLE_RUNS) return;
  const declaredMs = quantumMs(declared, request.work!.context, units);
  const measuredMs = quantumMs(lane.cost, request.work!.context, units);
  if (Math.max(declaredMs / measuredMs, measuredMs / declaredMs) < NOTABLE_FACTOR) return;
  const { baseMs, unitMs } = lane.cost;
  notify(moment, "cost_corrected", { model: request.model }, { units, declaredMs, measuredMs, baseMs, unitMs });
}
