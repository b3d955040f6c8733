/** The room that guarded streams leave, and the two ways past them: a trial, and `min_runtime`. */
import { costSpread, quantumMs } from "./quantum.ts";
import { safeMs } from "./runtime.ts";
import { Class, type ModelSpec } from "./spec.ts";
import { type Lane, type Moment, NEVER, notify, type Request, type State } from "./state.ts";
import { isForecast, rateGapMs } from "./streams.ts";
import { optimisticMs, permitted } from "./variants.ts";

/** The first retry. Each further one waits four times as long, since each may cost a guarded stream its freshness. */
const RETRY_MS = 500;
const MOST_RETRY_MS = 600_000;
/** A model that only misses its own max age harms nobody by trying. */
const HARMLESS_RETRY_MS = 200;
const MOST_HARMLESS_RETRY_MS = 3200;
/** A profile that nothing contradicts is doubted only after this long without a run, and never if it says a second. */
const TRUSTED_MS = 60_000;
const LONGEST_DOUBTED_MS = 1000;
/** Shorter waits are ordinary scheduling. */
const STARVED_MS = 1000;

export interface Room {
  /** The longest idle time between two protected runs. */
  gapMs: number;
  /** The longest that other work may run without breaking a protected contract. */
  slackMs: number;
}

/** Both are `NEVER` while no protected stream is forecast. */
export function protectedRoom(moment: Moment): Room {
  const { spec, lanes } = moment.state;
  const room = { gapMs: NEVER, slackMs: NEVER };
  spec.models.forEach((model, index) => {
    if (model.class !== Class.Protected) return;
    const runMs = optimisticMs(lanes[index], model, -1);
    for (const stream of lanes[index].streams) {
      if (!isForecast(moment, index, stream)) continue;
      const { periodMs, lagMs } = stream.cadence;
      const freshMs = stream.maxAgeMs - lagMs - runMs;
      const strideMs = Math.max(Math.floor(Math.min(rateGapMs(model, periodMs), freshMs) / periodMs), 1) * periodMs;
      const latestStartMs = Math.min(freshMs, strideMs + Math.min(stream.deadlineMs - lagMs - runMs, periodMs));
      room.gapMs = Math.min(room.gapMs, strideMs - runMs);
      room.slackMs = Math.min(room.slackMs, latestStartMs - runMs);
    }
  });
  return room;
}

/** The median and the promised runtime of the least that the request can run as. 0 where unmeasured. */
export function leastRun({ spec, lanes }: State, request: Request): { variant: number; ms: number; safeMs: number } {
  const model = spec.models[request.model];
  const { runtimes, cost } = lanes[request.model];
  const variants = permitted(model, request.ordered ? Math.max(request.variant, 0) : request.variant);
  if (request.work) {
    const ms = cost ? quantumMs(cost, request.work.context, leastUnits(model, request)) : 0;
    return { variant: variants[0], ms, safeMs: cost ? ms * costSpread(cost) * runtimes[0].marginPercent / 100 : 0 };
  }
  const variant = variants.reduce((a, b) => runtimes[b].p50Ms < runtimes[a].p50Ms ? b : a);
  return { variant, ms: runtimes[variant].p50Ms, safeMs: safeMs(runtimes[variant]) };
}

export function leastUnits(model: ModelSpec, { work }: Request): number {
  return work ? Math.max(Math.min(work.least ?? model.quanta?.minUnits ?? 1, work.units), 1) : 0;
}

export function neverFits(moment: Moment, request: Request): boolean {
  const { spec } = moment.state;
  const model = spec.models[request.model];
  if (model.class === Class.Protected && !request.probe || model.minRuntime || spec.slots > 1) return false;
  const least = leastRun(moment.state, request);
  const room = protectedRoom(moment);
  return least.safeMs > room.slackMs || request.work !== undefined && least.ms > room.gapMs;
}

/** When the lane may next run against its estimate. */
export function trialAtMs(lane: Lane, harmless: boolean): number {
  const waitMs = harmless
    ? Math.min(HARMLESS_RETRY_MS * 2 ** lane.trials, MOST_HARMLESS_RETRY_MS)
    : Math.min(RETRY_MS * 4 ** Math.max(lane.trials - 1, 0), MOST_RETRY_MS);
  return Math.max(lane.lastTrialMs, lane.lastRunMs) + waitMs;
}

/** Whether the request is kept out by an estimate that may be wrong, and has waited long enough to test it. */
export function deservesTrial(moment: Moment, request: Request): boolean {
  const { state, nowMs } = moment;
  const lane = state.lanes[request.model];
  const model = state.spec.models[request.model];
  const least = leastRun(state, request);
  if (least.ms === 0) return lane.trials === 0 || nowMs >= trialAtMs(lane, false);
  const unservedMs = nowMs - (request.probe ? request.waitingSinceMs : lane.unservedSinceMs);
  if (unservedMs < RETRY_MS || nowMs < trialAtMs(lane, false) || !neverFits(moment, request)) return false;
  const { runtime: profile, contradicted } = model.variants[least.variant];
  const runtime = lane.runtimes[least.variant];
  const asProfiled = profile && !contradicted && least.safeMs <= profile.p99Ms * state.spec.marginPercent / 100;
  if (request.work || !asProfiled) return true;
  return runtime.samples === 0 && unservedMs >= TRUSTED_MS && least.ms <= LONGEST_DOUBTED_MS;
}

/** Adds what `min_runtime` has promised since the last call. A lane with no work is owed nothing more. */
export function accrue(lane: Lane, { minRuntime }: ModelSpec, nowMs: number): void {
  if (!minRuntime) return;
  const earnedMs = (nowMs - lane.owedAtMs) * minRuntime.budgetMs / minRuntime.windowMs;
  lane.owedMs = Math.min(lane.owedMs + earnedMs, minRuntime.budgetMs);
  lane.owedAtMs = nowMs;
}

export function isOwed({ state, nowMs }: Moment, request: Request): boolean {
  const model = state.spec.models[request.model];
  const lane = state.lanes[request.model];
  if (!model.minRuntime || request.probe) return false;
  accrue(lane, model, nowMs);
  return lane.owedMs >= Math.min(leastRun(state, request).ms, model.minRuntime.budgetMs / 2);
}

/** Says so where a lane has waited long, with the figures that keep it out. */
export function reportStarvation(moment: Moment, request: Request): void {
  const { state, nowMs } = moment;
  const waitedMs = nowMs - state.lanes[request.model].unservedSinceMs;
  if (waitedMs < STARVED_MS) return;
  const least = leastRun(state, request);
  const { gapMs, slackMs } = protectedRoom(moment);
  const about = { model: request.model };
  if (request.work && neverFits(moment, request)) {
    const { baseMs = 0, contextMs = 0, unitMs = 0 } = state.lanes[request.model].cost ?? {};
    const costs = { baseMs, contextMs: contextMs * request.work.context, unitMs };
    notify(moment, "no_room", about, { neededMs: least.ms, gapMs: Math.max(gapMs, 0), ...costs });
  } else {
    const room = slackMs < NEVER ? { roomMs: Math.max(slackMs, 0) } : undefined;
    notify(moment, "starved", about, { waitedMs, neededMs: least.safeMs, ...room });
  }
}
