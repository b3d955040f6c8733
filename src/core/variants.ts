/** Which variants a plan may use, and when the one in use changes: down at once, up after the dwell. */
import { type Estimate, safeMs, slowness } from "./runtime.ts";
import type { ModelSpec } from "./spec.ts";
import { type Lane, NEVER, type Request } from "./state.ts";

/** A step up that is undone within this time was a relapse. */
const RELAPSE_MS = 2000;
/** With the default dwell, a better variant that keeps failing is tried about every three seconds. */
const MOST_RELAPSES = 5;
/** A variant out of use is tried after this long, then half as often each time it is no faster. */
const RETRY_MS = 1000;
const MOST_RETRY_DOUBLINGS = 6;
/** An estimate this far above what its siblings suggest is in doubt. */
const DOUBT = 1.1;

/** Whether the variants are known to mean the same, so that the core may choose. */
export function isInterchangeable({ stateful, variants }: ModelSpec): boolean {
  const tag = variants[0].meaning;
  return !stateful && variants.length > 1 && tag !== undefined &&
    variants.every(({ meaning }) => meaning?.[0] === tag[0] && meaning[1] === tag[1]);
}

/** The variant that a request must run on, or -1. The steps of a sequence share the fixed fallback. */
export function pinOf({ variant, ordered }: Request): number {
  return ordered ? Math.max(variant, 0) : variant;
}

/** The variants that may serve a request, best first. */
export function permitted(model: ModelSpec, pinned: number): number[] {
  if (pinned >= 0) return [pinned];
  if (!isInterchangeable(model)) return [0];
  const good = model.variants.flatMap(({ quality }, variant) => quality >= model.minQuality ? [variant] : []);
  return good.length > 0 ? good.sort((a, b) => model.variants[b].quality - model.variants[a].quality) : [0];
}

/** The median of the fastest permitted variant: the figure to discard on. */
export function optimisticMs(lane: Lane, model: ModelSpec, pinned: number): number {
  let leastMs = NEVER;
  for (const variant of permitted(model, pinned)) leastMs = Math.min(leastMs, lane.runtimes[variant].p50Ms);
  return leastMs;
}

/**
 * What to plan a variant out of use with, where its estimate dates from bad times and it is due another try. It is
 * taken to be as near its usual runtime as the variant in use is, and runs only if the plan has room for that.
 */
export function hopeFor(lane: Lane, variant: number, floorPercent: number, nowMs: number): Estimate | undefined {
  const runtime = lane.runtimes[variant];
  const inUse = lane.runtimes[lane.choice.variant];
  if (runtime === inUse || runtime.samples === 0 || inUse.p50Ms === 0) return undefined;
  if (nowMs < runtime.lastRunMs + RETRY_MS * 2 ** Math.min(runtime.retries, MOST_RETRY_DOUBLINGS)) return undefined;
  const p50Ms = Math.min(runtime.usualMs > 0 ? runtime.usualMs * slowness(inUse) : inUse.p50Ms, runtime.p50Ms);
  const spread = Math.min(runtime.p99Ms / runtime.p50Ms, inUse.p99Ms / inUse.p50Ms);
  const hope = { p50Ms, p99Ms: p50Ms * spread, marginPercent: floorPercent };
  return safeMs(hope) * DOUBT < safeMs(runtime) ? hope : undefined;
}

/**
 * The variant to run, where the plan starts with `planned` and never goes below `sustained`.
 * Without a dwell the plan decides frame by frame.
 */
export function settle(lane: Lane, model: ModelSpec, planned: number, sustained: number, nowMs: number): number {
  const { choice } = lane;
  const better = (a: number, b: number): boolean => model.variants[a].quality > model.variants[b].quality;
  const inUse = lane.runtimes[choice.variant];
  const pointless = better(planned, choice.variant) && inUse.p50Ms >= lane.runtimes[planned].p50Ms;
  const stranded = inUse.samples === 0 || pointless;
  if (model.dwellMs === 0 || stranded) choice.variant = planned;
  else if (better(choice.variant, planned)) {
    choice.relapses = nowMs - choice.raisedAtMs < RELAPSE_MS ? Math.min(choice.relapses + 1, MOST_RELAPSES) : 0;
    choice.variant = planned;
  }
  if (!better(sustained, choice.variant)) choice.roomSinceMs = NEVER;
  else if (choice.roomSinceMs === NEVER) choice.roomSinceMs = nowMs;
  else if (nowMs - choice.roomSinceMs >= model.dwellMs * 2 ** choice.relapses) {
    Object.assign(choice, { variant: sustained, roomSinceMs: NEVER, raisedAtMs: nowMs });
  }
  return choice.variant;
}
