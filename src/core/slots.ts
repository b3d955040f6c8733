/** What runs: starting it, following its progress beside other work, timing it out, and learning from its end. */
import type { Done, Run } from "./events.ts";
import { close, resume, turnAway } from "./lane.ts";
import { estimateOf, firstCost, learnCost, quantumMs } from "./quantum.ts";
import { accrue } from "./room.ts";
import { adjustMargin, learnRuntime, LEAST_RUNTIME_MS, safeMs } from "./runtime.ts";
import { Class, type CoreSpec } from "./spec.ts";
import { type Moment, NEVER, notify, type Request, type Running, type State, streamOf } from "./state.ts";
import { accountStaleness, noteStart } from "./streams.ts";
import { concludeTrial, isHopeless } from "./trials.ts";

/** A run that takes this many times its promised runtime has hung. */
export const HUNG_MULTIPLE = 8;
/** Below these, a pause of the machine or a model's first load would pass for a hang. */
const LEAST_HUNG_MS = 500;
const UNMEASURED_HUNG_MS = 2000;
/** The hold on a model after a quarantine. It doubles with each in a row. */
const HOLD_MS = 1000;
const MOST_HOLD_MS = 30_000;
/** Beyond this many, the oldest hung run is forgotten. */
const MAX_QUARANTINED = 1024;
/** A median this far above the usual one is a slowdown, and a cost this far from the declared one a correction. */
const NOTABLE_FACTOR = 1.3;
const NOTABLE_MS = 1;
const NOTABLE_RUNS = 5;
/** The planner follows a new level after three runs; the operator hears of it only if it lasts. */
const LASTING_RUNS = 10;
/** About thirty quanta. */
const PACE_MEMORY = 0.97;

/** How models affect each other, as a table by `model × count + beside`. */
export interface Interference {
  count: number;
  /** How many times as long the model takes. Infinite where the two may not run together. */
  factors: Float64Array;
}

export function interference({ models, slowdowns, noCorun, slots }: CoreSpec): Interference {
  const count = slots > 1 ? models.length : 0;
  const factors = new Float64Array(count * count).fill(1);
  for (const { model, beside, factor } of slowdowns) factors[model * count + beside] = Math.max(factor, 1);
  for (const [a, b] of noCorun) factors[a * count + b] = factors[b * count + a] = Infinity;
  return { count, factors };
}

export function holdsSlot(running: Running): boolean {
  return !running.quarantined && !running.queued;
}

/** How many times as long `running` takes beside what else runs now. */
export function slowdownOf(state: State, { count, factors }: Interference, running: Running): number {
  let factor = 1;
  if (count === 0) return factor;
  for (const other of state.running) {
    const pair = other !== running && holdsSlot(other)
      ? factors[running.request.model * count + other.request.model]
      : 1;
    if (pair < Infinity) factor += pair - 1;
  }
  return factor;
}

/** Brings every run's progress up to now. Call before the set of runs changes. */
export function advance({ state, nowMs }: Moment, table: Interference): void {
  for (const running of state.running) {
    if (!running.queued) running.progressMs += (nowMs - running.progressAtMs) / slowdownOf(state, table, running);
    running.progressAtMs = nowMs;
  }
}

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
function promote(state: State): void {
  const next = state.running.find((running) => running.queued && !running.quarantined);
  if (next && state.running.filter(holdsSlot).length < state.spec.slots) next.queued = false;
}

function learn(moment: Moment, running: Running, done: Done): void {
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

/** Frees the client of a running request. The slot stays taken. */
export function release(state: State, running: Running): void {
  if (!running.answered) close(state, running.request);
  running.answered = true;
}

function timeoutAtMs({ spec }: State, { answered, request, dispatchedMs }: Running): number {
  if (answered) return NEVER;
  return Math.min(request.timeoutAtMs, spec.observe ? NEVER : dispatchedMs + spec.inferenceTimeoutMs);
}

/** A long run keeps its slot until the timeout, unless guarded work is being kept out. */
function hungAtMs({ spec, lanes }: State, running: Running): number {
  if (!holdsSlot(running) || spec.observe) return NEVER;
  const limitMs = safeMs(running.estimate) > 0
    ? Math.max(safeMs(running.estimate) * HUNG_MULTIPLE, LEAST_HUNG_MS)
    : UNMEASURED_HUNG_MS;
  const urgent = lanes.some((lane, model) =>
    spec.models[model].class <= Class.High && lane.lastArrivalMs > running.dispatchedMs
  );
  return running.progressAtMs - running.progressMs + (urgent ? limitMs : Math.max(limitMs, spec.inferenceTimeoutMs));
}

/** When `supervise` next has something to do. */
export function superviseAtMs(state: State): number {
  let atMs = NEVER;
  for (const running of state.running) atMs = Math.min(atMs, timeoutAtMs(state, running), hungAtMs(state, running));
  return atMs;
}

/** Answers the clients that have waited too long, and takes the slot from runs that have hung. */
export function supervise(moment: Moment): void {
  const { state, nowMs } = moment;
  for (const running of state.running) {
    const { request } = running;
    if (timeoutAtMs(state, running) <= nowMs) {
      turnAway(moment, request, request.timeoutAtMs <= nowMs ? "deadline" : "backend_timeout");
      running.answered = true;
    }
    // Progress is a running sum, so the time that was asked for may have moved by a rounding error.
    if (hungAtMs(state, running) <= nowMs + LEAST_RUNTIME_MS) quarantine(moment, running);
  }
  if (state.running.length > MAX_QUARANTINED && !state.spec.observe) {
    const oldest = state.running.findIndex((running) => running.quarantined && running.answered);
    if (oldest >= 0) state.running.splice(oldest, 1);
  }
}

function quarantine({ state, nowMs, actions }: Moment, running: Running): void {
  const { id, model } = running.request;
  const lane = state.lanes[model];
  running.quarantined = true;
  lane.heldUntilMs = nowMs + Math.min(HOLD_MS * 2 ** lane.quarantines++, MOST_HOLD_MS);
  promote(state);
  actions.push({ type: "quarantine", id, endpoint: state.spec.models[model].endpoint });
}
