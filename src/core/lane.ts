/** A model's bounded lane: what gets in, and what leaves without running. */
import { believedCapture, newClockCheck } from "./clock.ts";
import type { Arrival, Refusal } from "./events.ts";
import { quantumMs } from "./quantum.ts";
import { neverFits } from "./room.ts";
import { type ModelSpec, Overflow, Policy } from "./spec.ts";
import { type Lane, type Moment, NEVER, notify, refuse, type Request, type State, streamOf } from "./state.ts";
import { enrol, learnArrival } from "./streams.ts";
import { mayRetry } from "./trials.ts";
import { optimisticMs } from "./variants.ts";

/** Under back-pressure this many more calls are held open beyond the capacity; the clients wait on them. */
export const MAX_HELD_BACK = 4096;
const MAX_PROBES = 64;
/** A job that takes less than this share of its max age has the time, although it arrives a little old. */
const SURELY_FITS = 0.95;
/** A lane that has been empty for this long is not being starved. */
const IDLE_MS = 5000;

/** Learns from an arrival and makes a request of it, which is in no lane yet. */
export function receive(moment: Moment, arrival: Arrival): Request {
  const { state, nowMs } = moment;
  const model = state.spec.models[arrival.model];
  const lane = state.lanes[arrival.model];
  const stream = arrival.probe ? undefined : enrol(lane, model, arrival.stream, nowMs);
  const maxAgeMs = arrival.maxAgeMs ?? (arrival.probe ? NEVER : model.maxAgeMs ?? NEVER);
  const deadlineMs = arrival.deadlineMs ?? (arrival.probe ? NEVER : model.deadlineMs ?? NEVER);
  const { captureMs, suspect } = believedCapture(stream?.clock ?? newClockCheck(), arrival, maxAgeMs, nowMs);
  const request: Request = {
    id: arrival.id,
    model: arrival.model,
    stream: stream ? arrival.stream : -1,
    serial: stream ? stream.arrivals++ : 0,
    captureMs,
    waitingSinceMs: nowMs,
    expiresMs: maxAgeMs < NEVER ? captureMs + maxAgeMs : NEVER,
    deadlineAtMs: deadlineMs < NEVER ? captureMs + deadlineMs : NEVER,
    timeoutAtMs: Math.min(arrival.timeoutAtMs ?? NEVER, NEVER),
    variant: arrival.variant ?? -1,
    ordered: arrival.ordered ?? false,
    probe: arrival.probe ?? false,
    clockSuspect: suspect,
    begun: false,
    work: arrival.work && model.quanta && { ...arrival.work },
  };
  if (suspect) {
    const offsetMs = nowMs - arrival.captureMs;
    notify(moment, "clock_suspect", { model: arrival.model, stream: arrival.stream }, { offsetMs });
  }
  if (stream) {
    learnArrival(moment, stream, arrival, request);
    stream.open++;
  }
  return request;
}

/** Puts a request in its lane, or refuses it. */
export function admit(moment: Moment, request: Request): void {
  const { state, nowMs } = moment;
  const model = state.spec.models[request.model];
  const lane = state.lanes[request.model];
  if (state.downEndpoints.includes(model.endpoint)) return turnAway(moment, request, "backend_unavailable");
  if (lane.unservedSinceMs === NEVER || lane.waiting.length === 0 && nowMs - lane.lastArrivalMs > IDLE_MS) {
    lane.unservedSinceMs = nowMs;
  }
  lane.lastArrivalMs = nowMs;
  if (request.timeoutAtMs <= nowMs) return turnAway(moment, request, "deadline");
  if (staleAtMs(state, request, nowMs) <= nowMs) return turnAway(moment, request, "stale");
  if (request.probe && lane.probes.length >= MAX_PROBES) return turnAway(moment, request, "queue_full");
  if (!request.probe && !(supersede(moment, lane, model, request) && makeRoom(moment, lane, model, request))) return;
  queueOf(lane, request).push(request);
  lane.sweepAtMs = Math.min(lane.sweepAtMs, attentionAtMs(state, request, nowMs));
}

/** Whether a newer frame of its stream may replace this one. */
export function isReplaceable(lane: Lane, model: ModelSpec, request: Request): boolean {
  return model.policy === Policy.Latest && !request.ordered && !request.begun &&
    streamOf(lane, request.stream)?.cameras === 1;
}

/** False where the new request is itself the older frame. */
function supersede(moment: Moment, lane: Lane, model: ModelSpec, request: Request): boolean {
  if (!isReplaceable(lane, model, request)) return true;
  const stream = streamOf(lane, request.stream)!;
  const rivals = lane.waiting.filter((other) => other.stream === request.stream && !other.ordered && !other.begun);
  const newer = rivals.find((other) => !other.clockSuspect && other.captureMs > request.captureMs);
  // Cameras on one connection need not be in step with each other, and it takes some frames to notice them.
  const overtaken = request.captureMs < stream.startedMs - stream.cadence.periodMs / 2 && stream.open > 1;
  if (!request.clockSuspect && (newer || overtaken)) {
    turnAway(moment, request, "superseded", newer?.id);
    return false;
  }
  for (const rival of rivals) drop(moment, rival, "superseded", request.id);
  return true;
}

function makeRoom(moment: Moment, lane: Lane, model: ModelSpec, request: Request): boolean {
  const limit = model.capacity + (model.overflow === Overflow.Backpressure ? MAX_HELD_BACK : 0);
  if (lane.waiting.length < limit) return true;
  const oldest = model.overflow === Overflow.RejectOldest && lane.waiting.find((old) => !old.ordered && !old.begun);
  if (oldest) drop(moment, oldest, "queue_full", request.id);
  else turnAway(moment, request, "queue_full");
  return Boolean(oldest);
}

/** Discards only for max age, and only on the median. A model that is due a trial is not discarded on its estimate. */
function staleAtMs(state: State, request: Request, nowMs: number): number {
  const model = state.spec.models[request.model];
  const lane = state.lanes[request.model];
  if (request.expiresMs === NEVER || request.ordered || model.policy === Policy.NeverDrop) return NEVER;
  const leastMs = request.work ? leastWorkMs(lane, model, request) : optimisticMs(lane, model, request.variant);
  const hopeless = request.waitingSinceMs + leastMs >= request.expiresMs;
  return hopeless && mayRetry(lane, model, nowMs) ? request.expiresMs : request.expiresMs - leastMs;
}

/** A job in quanta that would expire half done is not begun, where its successor will have the time. */
function leastWorkMs({ cost, pace }: Lane, model: ModelSpec, { work, begun, expiresMs, captureMs }: Request): number {
  const wholeMs = pace.units > 0 ? work!.units * pace.ms / pace.units : NEVER;
  const succeeded = model.policy === Policy.Latest && model.periodMs !== undefined;
  if (!begun && succeeded && wholeMs < (expiresMs - captureMs) * SURELY_FITS) return wholeMs;
  return cost ? quantumMs(cost, work!.context, 1) : 0;
}

/** A lane that moves keeps its requests, however long its queue. */
function giveUpAtMs(state: State, request: Request): number {
  const movedMs = request.probe ? -NEVER : state.lanes[request.model].lastRunMs;
  return Math.max(request.waitingSinceMs, movedMs) + state.spec.inferenceTimeoutMs;
}

function attentionAtMs(state: State, request: Request, nowMs: number): number {
  const deadlineAtMs = request.deadlineAtMs > nowMs ? request.deadlineAtMs : NEVER;
  return Math.min(request.timeoutAtMs, staleAtMs(state, request, nowMs), giveUpAtMs(state, request), deadlineAtMs);
}

/** Why the request must leave now, if it must. */
export function verdict(moment: Moment, request: Request): Refusal | undefined {
  const { state, nowMs } = moment;
  if (staleAtMs(state, request, nowMs) <= nowMs) return "stale";
  if (Math.min(request.timeoutAtMs, giveUpAtMs(state, request)) <= nowMs) return "deadline";
  const mayDrop = !request.ordered && state.spec.models[request.model].policy !== Policy.NeverDrop;
  const late = mayDrop && request.deadlineAtMs <= nowMs && request.expiresMs === NEVER;
  return late && neverFits(moment, request) ? "deadline" : undefined;
}

/**
 * Cameras on one connection take turns. In overload, always running the oldest frame can hit the same camera every
 * time, so a frame of the camera served last gives way where only one of the two can be answered in time.
 */
export function blindsNeighbour({ state, nowMs }: Moment, request: Request): boolean {
  const model = state.spec.models[request.model];
  const lane = state.lanes[request.model];
  const stream = streamOf(lane, request.stream);
  if (model.policy !== Policy.Latest || request.ordered || request.begun || !stream || stream.cameras === 1) {
    return false;
  }
  if ((request.serial - stream.startedSerial) % stream.cameras !== 0) return false;
  const next = lane.waiting.find((other) => other.stream === request.stream && other.serial === request.serial + 1);
  return next !== undefined && nowMs + 2 * optimisticMs(lane, model, request.variant) > next.expiresMs;
}

/** Refuses the lane's requests for which `judge` has a reason. */
export function sweep(moment: Moment, lane: Lane, judge = verdict): void {
  lane.sweepAtMs = NEVER;
  const stays = (request: Request): boolean => {
    const reason = judge(moment, request);
    if (reason) turnAway(moment, request, reason);
    else lane.sweepAtMs = Math.min(lane.sweepAtMs, attentionAtMs(moment.state, request, moment.nowMs));
    return !reason;
  };
  lane.waiting = lane.waiting.filter(stays);
  lane.probes = lane.probes.filter(stays);
}

/** A request that needs a further quantum goes back to the head of its lane. */
export function resume({ state, nowMs }: Moment, request: Request): void {
  const lane = state.lanes[request.model];
  request.begun = true;
  request.waitingSinceMs = nowMs;
  queueOf(lane, request).unshift(request);
  lane.unservedSinceMs = nowMs;
  lane.sweepAtMs = Math.min(lane.sweepAtMs, attentionAtMs(state, request, nowMs));
}

export function findWaiting({ lanes }: State, id: number): Request | undefined {
  const matches = (request: Request): boolean => request.id === id;
  for (const lane of lanes) {
    const request = lane.waiting.find(matches) ?? lane.probes.find(matches);
    if (request) return request;
  }
}

export function takeOut(state: State, request: Request): void {
  const queue = queueOf(state.lanes[request.model], request);
  queue.splice(queue.indexOf(request), 1);
}

export function drop(moment: Moment, request: Request, reason: Refusal, by?: number): void {
  takeOut(moment.state, request);
  turnAway(moment, request, reason, by);
}

export function turnAway(moment: Moment, request: Request, reason: Refusal, by?: number): void {
  refuse(moment, request.id, reason, by);
  close(moment.state, request);
}

/** The request's client waits no longer. */
export function close(state: State, request: Request): void {
  const stream = streamOf(state.lanes[request.model], request.stream);
  if (stream) stream.open--;
}

function queueOf(lane: Lane, request: Request): Request[] {
  return request.probe ? lane.probes : lane.waiting;
}
