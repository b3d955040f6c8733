/** Starting a run, and ending it. */
import type { Done, Run } from "./events.ts";
import { holdsSlot } from "./interference.ts";
import { close, resume, turnAway } from "./lane.ts";
import { learn } from "./learning.ts";
import { estimateOf } from "./quantum.ts";
import { accrue } from "./room.ts";
import { type Moment, NEVER, type Request, type Running, type State, streamOf } from "./state.ts";
import { accountStaleness, noteStart } from "./streams.ts";
import { concludeTrial, isHopeless } from "./trials.ts";

export interface Dispatch {
  /** No longer in its lane. */
  request: Request;
  variant: number;
  /** 0 for a request that runs whole. */
  units: number;
  trial: boolean;
}

export function start({ state, nowMs, actions }: Moment, { request, variant, units, trial }: Dispatch): void {
  const lane = state.lanes[request.model];
  const runtime = lane.runtimes[variant];
  const crowded = state.running.filter(holdsSlot).length >= state.spec.slots;
  if (state.spec.observe && crowded) state.running.forEach((other) => other.telling = false);
  state.running.push({
    request,
    variant,
    units,
    dispatchedMs: nowMs,
    estimate: estimateOf(lane, variant, request.work, units),
    progressMs: 0,
    progressAtMs: nowMs,
    queued: crowded && !state.spec.observe,
    telling: !(crowded && state.spec.observe),
    trial,
    answered: false,
    quarantined: false,
  });
  runtime.lastRunMs = lane.lastRunMs = nowMs;
  lane.unservedSinceMs = lane.waiting.length > 0 ? nowMs : NEVER;
  lane.trials.hopeless = isHopeless(state, request) ? lane.trials.hopeless + 1 : 0;
  if (request.work) request.variant = variant;
  const stream = streamOf(lane, request.stream);
  if (stream) noteStart(stream, state.spec.models[request.model], request);
  const run: Run = { type: "run", id: request.id, variant, captureMs: request.captureMs };
  if (request.work) run.units = units;
  if (request.expiresMs < NEVER) run.expiresMs = request.expiresMs;
  if (request.clockSuspect) run.clockSuspect = true;
  actions.push(run);
}

export function finish(moment: Moment, done: Done): void {
  const { state, nowMs } = moment;
  const index = state.running.findIndex(({ request }) => request.id === done.id);
  if (index < 0) return;
  const [running] = state.running.splice(index, 1);
  const { request } = running;
  const model = state.spec.models[request.model];
  const lane = state.lanes[request.model];
  state.ended = { model: request.model, atMs: nowMs };
  // One hang is a stall of the server; a second in a row is what the model takes.
  const stalled = running.quarantined && lane.quarantines < 2 && running.estimate.p50Ms > 0;
  if (done.ok && running.telling && !running.queued && !stalled) learn(moment, running, done);
  // The others have waited behind a hung run, or, if a queued one overtook them, have run beside it.
  if (running.quarantined || running.queued) state.running.forEach((other) => other.telling = false);
  if (running.quarantined) lane.heldUntilMs = -NEVER;
  else lane.quarantines = 0;
  concludeTrial(moment, running);
  promote(state);
  accrue(lane, model, nowMs);
  // Time that it got on its merits is set against the promise, but not hoarded.
  const mostAheadMs = Math.max(model.minRuntime?.budgetMs ?? 0, running.progressMs);
  if (model.minRuntime) lane.owedMs = Math.max(lane.owedMs - running.progressMs, -mostAheadMs);
  if (running.answered) return;
  if (done.ok && done.rest) {
    request.work = { ...done.rest };
    if (state.downEndpoints.includes(model.endpoint)) turnAway(moment, request, "backend_unavailable");
    else resume(moment, request);
    return;
  }
  const stream = streamOf(lane, request.stream);
  if (stream && done.ok) {
    accountStaleness(stream, nowMs);
    stream.deliveredMs = Math.max(stream.deliveredMs, request.captureMs);
  }
  close(state, request);
}

/** A run that was handed over early takes the slot that has come free. */
export function promote(state: State): void {
  const next = state.running.find((running) => running.queued && !running.quarantined);
  if (next && state.running.filter(holdsSlot).length < state.spec.slots) next.queued = false;
}

/** Frees the client of a running request. The slot stays taken. */
export function release(state: State, running: Running): void {
  if (!running.answered) close(state, running.request);
  running.answered = true;
}
