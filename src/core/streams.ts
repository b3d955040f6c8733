/** A model's table of streams, and what their arrivals give away about their clients. */
import { newClockCheck } from "./clock.ts";
import type { Arrival } from "./events.ts";
import {
  isRegular,
  KEPT_CAPTURES,
  learnCapture,
  meanIntervalMs,
  newCadence,
  patienceMs,
  silenceMs,
} from "./forecast.ts";
import { Class, type ModelSpec } from "./spec.ts";
import { type Lane, type Moment, NEVER, notify, type Request, type Stream, streamOf } from "./state.ts";

/** Per model. Requests of further streams are served in order, with no forecast. */
export const MAX_STREAMS = 256;
/** Connections come and go; a camera that returns after this long is learned again in a few frames. */
const FORGET_MS = 60_000;
/** Halfway between one camera and two. */
const SHARED_RATE = 1.5;
/** A stream this much faster than its contract takes capacity that nobody planned for. */
const FAST_RATE = 1.25;
/** A burst is over within this many periods; a second camera is not. */
const LEAST_SPAN_PERIODS = 2;
const BACKLOG_ARRIVALS = 5;
/** The memory of `staleShare`: long enough to span a slow stream's turns. */
const SHARE_MEMORY_MS = 2000;
const SHARE_MEMORY_FRAMES = 60;

/** Absent where the table is full of streams with open requests. */
export function enrol(lane: Lane, model: ModelSpec, id: number, nowMs: number): Stream | undefined {
  const known = streamOf(lane, id);
  if (known) return known;
  lane.streams = lane.streams.filter((stream) => stream.open > 0 || nowMs - stream.lastArrivalMs < FORGET_MS);
  if (lane.streams.length >= MAX_STREAMS) {
    const idle = lane.streams.filter((stream) => stream.open === 0);
    if (idle.length === 0) return undefined;
    const oldest = idle.reduce((a, b) => b.lastArrivalMs < a.lastArrivalMs ? b : a);
    lane.streams.splice(lane.streams.indexOf(oldest), 1);
  }
  const stream: Stream = {
    id,
    cadence: newCadence(model.periodMs),
    clock: newClockCheck(),
    open: 0,
    lastArrivalMs: nowMs,
    maxAgeMs: NEVER,
    deadlineMs: NEVER,
    startedMs: -NEVER,
    deliveredMs: -NEVER,
    rateDueMs: -NEVER,
    staleShare: 0,
    staleAtMs: nowMs,
    skipShare: 0,
    cameras: 1,
    arrivals: 0,
    startedSerial: -1,
    ordered: false,
    blocking: false,
    ageing: 0,
    lastAgeMs: 0,
    silent: false,
  };
  lane.streams.push(stream);
  return stream;
}

export function learnArrival(moment: Moment, stream: Stream, arrival: Arrival, request: Request): void {
  const { nowMs } = moment;
  const { periodMs } = moment.state.spec.models[arrival.model];
  if (stream.silent) stream.staleAtMs = nowMs;
  if (stream.open > 0) stream.blocking = false;
  stream.silent = false;
  stream.ordered = request.ordered;
  stream.lastArrivalMs = nowMs;
  stream.maxAgeMs = request.expiresMs < NEVER ? request.expiresMs - request.captureMs : NEVER;
  stream.deadlineMs = request.deadlineAtMs < NEVER ? request.deadlineAtMs - request.captureMs : NEVER;
  const ageMs = nowMs - request.captureMs;
  watchBacklog(moment, stream, arrival.model, ageMs);
  // A straggler says nothing about when the next frame comes.
  const straggler = ageMs > stream.cadence.lagMs + silenceMs(stream.cadence.periodMs) && ageMs > stream.maxAgeMs;
  if (!straggler) learnCapture(stream.cadence, request.captureMs, nowMs, periodMs);
  if (periodMs !== undefined) watchRate(moment, stream, arrival, periodMs);
}

/** Frames that come one at a time and ever older have queued in the client. */
function watchBacklog(moment: Moment, stream: Stream, model: number, ageMs: number): void {
  const { periodMs } = stream.cadence;
  stream.ageing = stream.open === 0 && ageMs > stream.lastAgeMs + periodMs / 100 ? stream.ageing + 1 : 0;
  stream.lastAgeMs = ageMs;
  if (stream.ageing < BACKLOG_ARRIVALS || periodMs === 0 || ageMs < periodMs) return;
  stream.blocking = true;
  notify(moment, "client_backlog", { model, stream: stream.id }, { ageMs, periodMs });
}

function watchRate(moment: Moment, stream: Stream, { model, named }: Arrival, periodMs: number): void {
  const { captures } = stream.cadence;
  const intervalMs = meanIntervalMs(stream.cadence);
  const spanMs = intervalMs * (captures.length - 1);
  const full = captures.length === KEPT_CAPTURES;
  if (!full && !(spanMs >= periodMs * LEAST_SPAN_PERIODS && captures.length > KEPT_CAPTURES / 2)) return;
  const rate = Math.min(periodMs / intervalMs, KEPT_CAPTURES);
  stream.cameras = !named && rate >= SHARED_RATE ? Math.round(rate) : 1;
  const about = { model, stream: stream.id };
  if (stream.cameras > 1) notify(moment, "needs_stream_ids", about, { intervalMs, periodMs, cameras: stream.cameras });
  else if (rate >= FAST_RATE && full) notify(moment, "faster_than_contract", about, { intervalMs, periodMs });
}

/** Whether the stream's next frames can be forecast. Reports one that has fallen silent. */
export function isForecast(moment: Moment, model: number, stream: Stream): boolean {
  if (stream.silent || stream.cadence.captures.length === 0) return false;
  const { periodMs: contractMs, class: rank } = moment.state.spec.models[model];
  const promised = rank <= Class.High || Math.min(stream.maxAgeMs, stream.deadlineMs) < NEVER;
  if (contractMs === undefined && !(promised && isRegular(stream.cadence))) return false;
  const silentMs = moment.nowMs - stream.lastArrivalMs;
  // Cameras on one connection may come in step or in turn, and each has the contract's period.
  if (silentMs <= silenceMs(Math.max(stream.cadence.periodMs, stream.cameras > 1 ? contractMs ?? 0 : 0))) return true;
  if (stream.open > 0) return false;
  stream.silent = true;
  if (contractMs !== undefined && stream.arrivals >= KEPT_CAPTURES) {
    notify(moment, "silent", { model, stream: stream.id }, { silentMs, periodMs: stream.cadence.periodMs });
  }
  return false;
}

/** A frame has waited past the time of its successor, so the client is waiting for it. */
export function watchSuccessor(stream: Stream, nowMs: number): void {
  const { cadence } = stream;
  if (nowMs > stream.lastArrivalMs + cadence.periodMs + patienceMs(cadence)) stream.blocking = true;
}

/** The longest time between the captures served that `min_rate_hz` allows. */
export function rateGapMs(model: ModelSpec, periodMs: number): number {
  if (model.minRateHz === undefined) return model.class === Class.Protected ? periodMs : NEVER;
  return model.minRateHz > 0 ? Math.max(1000 / model.minRateHz, periodMs) : NEVER;
}

/** A stream may use what its rate has in hand, so that 20 Hz of 30 is two frames in three. */
export function noteStart(stream: Stream, model: ModelSpec, request: Request): void {
  const frames = Math.max(request.serial - stream.startedSerial, 1);
  stream.skipShare += (frames - 1 - stream.skipShare * frames) / (SHARE_MEMORY_FRAMES + frames);
  stream.startedSerial = request.serial;
  if (request.captureMs <= stream.startedMs) return;
  const { periodMs } = stream.cadence;
  const gapMs = rateGapMs(model, periodMs);
  const longestMs = periodMs > 0 ? Math.max(Math.ceil(gapMs / periodMs - 0.1) * periodMs, gapMs) : gapMs;
  stream.startedMs = request.captureMs;
  stream.rateDueMs = Math.min(Math.max(stream.rateDueMs, request.captureMs) + gapMs, request.captureMs + longestMs);
}

/** Brings `staleShare` up to date. */
export function accountStaleness(stream: Stream, nowMs: number): void {
  const spanMs = nowMs - stream.staleAtMs;
  if (spanMs <= 0 || stream.maxAgeMs === NEVER) return;
  const staleMs = Math.min(Math.max(nowMs - stream.deliveredMs - stream.maxAgeMs, 0), spanMs);
  const memoryMs = Math.max(SHARE_MEMORY_MS, 4 * stream.maxAgeMs);
  stream.staleShare += (staleMs - stream.staleShare * spanMs) / (memoryMs + spanMs);
  stream.staleAtMs = nowMs;
}
