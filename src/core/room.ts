/** The room that protected streams leave, and what `min_runtime` takes beyond it. */
import { estimateOf } from "./quantum.ts";
import { admittedMs, type Estimate } from "./runtime.ts";
import { Class, type ModelSpec } from "./spec.ts";
import { type Lane, type Moment, NEVER, notify, type Request, type State } from "./state.ts";
import { isForecast, rateGapMs } from "./streams.ts";
import { optimisticMs, permitted, pinOf } from "./variants.ts";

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

/** The least that the request can run as. */
export function leastRun({ spec, lanes }: State, request: Request): Estimate & { variant: number } {
  const model = spec.models[request.model];
  const lane = lanes[request.model];
  const variants = permitted(model, pinOf(request));
  const variant = request.work
    ? variants[0]
    : variants.reduce((a, b) => lane.runtimes[b].p50Ms < lane.runtimes[a].p50Ms ? b : a);
  return { variant, ...estimateOf(lane, variant, request.work, leastUnits(model, request)) };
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
  return admittedMs(least, model.class) > room.slackMs || request.work !== undefined && least.p50Ms > room.gapMs;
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
  return lane.owedMs >= Math.min(leastRun(state, request).p50Ms, model.minRuntime.budgetMs / 2);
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
    notify(moment, "no_room", about, { neededMs: least.p50Ms, gapMs: Math.max(gapMs, 0), ...costs });
  } else {
    const room = slackMs < NEVER ? { roomMs: Math.max(slackMs, 0) } : undefined;
    notify(moment, "starved", about, {
      waitedMs,
      neededMs: admittedMs(least, state.spec.models[request.model].class),
      ...room,
    });
  }
}
