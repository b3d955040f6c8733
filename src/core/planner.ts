/** Decides what runs next: what is owed or due a trial, else the first step of the best plan. */
import { flowsOf } from "./flows.ts";
import { holdsSlot, type Interference, slowdownOf } from "./interference.ts";
import { blindsNeighbour, drop, takeOut, verdict } from "./lane.ts";
import { MAX_FLOWS, MAX_SLOTS } from "./node.ts";
import { clamp } from "./numbers.ts";
import { quantaOf, sustainable } from "./options.ts";
import { arrivalMs, fastest, type Flow, type Slot, type Step } from "./problem.ts";
import { isOwed, leastRun, leastUnits, reportStarvation } from "./room.ts";
import { admittedMs, LEAST_RUNTIME_MS, safeMs } from "./runtime.ts";
import { search } from "./search.ts";
import { type Dispatch, start } from "./slots.ts";
import { Class } from "./spec.ts";
import { type Moment, NEVER, notify, type Request, type Running, type State, streamOf } from "./state.ts";
import { deservesTrial, isHopeless } from "./trials.ts";
import { pinOf, settle } from "./variants.ts";
import { CLASS_WEIGHTS, PROMISE_FACTOR } from "./weights.ts";

/** A plan that idles is made again this long after the frame that it waits for was due. */
const RECHECK_MS = 1;
/** While work waits and a slot is free, no more than this passes between plans. */
const LONGEST_IDLE_MS = 50;
/** A run that is overdue is expected to take this share of its median again. */
const OVERDUE_SHARE = 0.05;
/** Work that goes past guarded streams waits this long at most for the best moment. */
const LONGEST_COURTESY_MS = 1000;
/** A request is handed over this long before the running one should end: the answer's way back, a late timer, and its own way there. */
const PIPELINE_LEAD_MS = 5;

/** Starts what should start now, and sets when to plan again. */
export function dispatch(moment: Moment, table: Interference): void {
  const { state, nowMs } = moment;
  state.planAtMs = NEVER;
  while (hasFreeSlot(state) && hasWaiting(state)) {
    const next = decide(moment, table);
    if (typeof next === "number") {
      state.planAtMs = nowMs + Math.min(next + RECHECK_MS, LONGEST_IDLE_MS);
      state.awaitedMs = Math.min(state.awaitedMs, nowMs + next - LEAST_RUNTIME_MS);
      return;
    }
    launch(moment, next);
  }
}

/** While every slot is taken: stages the request that will probably run next, or hands it over early. */
export function lookAhead(moment: Moment, table: Interference): void {
  const { state, nowMs, actions } = moment;
  state.lookAheadAtMs = NEVER;
  if (!hasWaiting(state)) return;
  const flows = flowsOf(moment);
  const steps = plan(moment, table, flows);
  const next = steps.find((step) => step.present);
  if (!next) return;
  const request = next.flow.request!;
  const queued = state.running.filter((running) => running.queued).length;
  const depth = state.spec.pipeliningDepth ?? 0;
  const freeMs = Math.min(...slotsOf(moment, table).map((slot) => slot.freeMs));
  const follows = next === steps[0] && next.startMs <= freeMs && !hasFreeSlot(state);
  if (follows && queued < depth * state.spec.slots && !clashes(state, request) && !verdict(moment, request)) {
    if (freeMs <= PIPELINE_LEAD_MS) {
      launch(moment, dispatchOf(moment, flows, steps));
      return lookAhead(moment, table);
    }
    state.lookAheadAtMs = nowMs + freeMs - PIPELINE_LEAD_MS + LEAST_RUNTIME_MS;
  }
  if (request.id !== state.stagedId && !request.work) actions.push({ type: "stage", id: request.id });
  state.stagedId = request.id;
}

export function hasFreeSlot({ running, spec }: State): boolean {
  return running.reduce((taken, run) => taken + Number(holdsSlot(run)), 0) < spec.slots;
}

export function hasWaiting({ lanes }: State): boolean {
  return lanes.some((lane) => lane.waiting.length + lane.probes.length > 0);
}

function launch(moment: Moment, next: Dispatch): void {
  const { request } = next;
  // Estimates move between sweeps, so the last word on a request is spoken here.
  const reason = verdict(moment, request) ?? (blindsNeighbour(moment, request) ? "stale" : undefined);
  if (reason) return drop(moment, request, reason);
  takeOut(moment.state, request);
  start(moment, next);
  moment.state.awaitedMs = NEVER;
}

/** What to start, or how long to wait. */
function decide(moment: Moment, table: Interference): Dispatch | number {
  const flows = flowsOf(moment);
  for (const { request } of flows) {
    if (request && !request.probe && !isHopeless(moment.state, request)) reportStarvation(moment, request);
  }
  const exception = findException(moment, flows);
  if (exception) return exception;
  const steps = plan(moment, table, flows);
  if (steps.length === 0) return LONGEST_IDLE_MS;
  const [first] = steps;
  if (first.present && first.startMs <= 0 && !clashes(moment.state, first.flow.request!)) {
    return dispatchOf(moment, flows, steps);
  }
  return first.startMs;
}

function plan(moment: Moment, table: Interference, all: Flow[]): Step[] {
  const guard = guardingClass(all);
  const flows = mostPressing(all.filter((flow) => !isUnmeasuredBelow(moment, flow, guard)));
  if (!flows.some((flow) => flow.request)) return [];
  yieldSpareFrames(flows);
  const slots = slotsOf(moment, table);
  const [only] = flows;
  // A lone flow leaves nothing to choose, unless its next frame would come before this one has run.
  const replaced = only.isCamera && arrivalMs(only, 1) < slots[0].freeMs + only.options[0].medianMs;
  if (flows.length === 1 && !replaced && only.options.length === 1 && slots.length === 1) {
    const units = only.quanta ? Math.min(only.quanta.units, only.quanta.mostUnits) : 0;
    return [{ flow: only, present: true, option: only.options[0], units, startMs: slots[0].freeMs }];
  }
  return search({ flows, slots, interference: table, awaitedRank: awaitedRank(moment.state, flows) });
}

/** A frame that freshness does not need is worth less than any waiting request. */
function yieldSpareFrames(flows: Flow[]): void {
  let worth = NEVER;
  for (const flow of flows) {
    if (!flow.isCamera && flow.request) worth = Math.min(worth, flow.waitWeight);
  }
  for (const flow of flows) if (flow.isCamera) flow.reward = Math.min(flow.reward, worth / 2 * fastest(flow).medianMs);
}

/** The best class among the requests that came once the awaited frame was due. Idling again for their equals might never end. */
function awaitedRank({ awaitedMs }: State, flows: Flow[]): number {
  const fresh = flows.filter(({ request }) => request && request.waitingSinceMs > awaitedMs);
  return fresh.reduce((best, { rank }) => Math.min(best, rank), NEVER);
}

/** The highest class among the guarded flows; below all classes where there is none. */
function guardingClass(flows: Flow[]): number {
  const highest = flows.reduce((best, flow) => Math.min(best, flow.rank), NEVER);
  return highest <= Class.High ? highest : NEVER;
}

function isUnmeasuredBelow({ state }: Moment, flow: Flow, guard: number): boolean {
  if (flow.rank <= guard) return false;
  const { runtimes, cost } = state.lanes[flow.model];
  return flow.request?.work ? !cost : flow.options.every(({ variant }) => runtimes[variant].p50Ms === 0);
}

/** The search takes the protected flows first, then those that have work here, by how much their waiting costs. */
function mostPressing(flows: Flow[]): Flow[] {
  if (flows.length <= MAX_FLOWS) return flows;
  const pressure = (flow: Flow): number => {
    const weight = flow.isCamera ? flow.staleWeight / (1 + flow.freshUntilMs / flow.periodMs) : flow.waitWeight;
    return weight * (flow.request ? 1 : flow.rank === Class.Protected ? 0.1 : 0.01);
  };
  const ranked = flows.map((flow) => ({ flow, pressure: pressure(flow) })).sort((a, b) => b.pressure - a.pressure);
  const chosen = ranked.slice(0, MAX_FLOWS).map(({ flow }) => flow);
  const waiting = ranked.find(({ flow }) => flow.request);
  if (waiting && !chosen.includes(waiting.flow)) chosen[MAX_FLOWS - 1] = waiting.flow;
  return chosen;
}

function slotsOf({ state, nowMs }: Moment, table: Interference): Slot[] {
  const slots = state.running.filter(holdsSlot).map((running) => slotOf(state, table, running, nowMs));
  const count = Math.min(state.spec.slots, MAX_SLOTS);
  const free = Math.min(state.spec.slots - slots.length, Math.max(count - slots.length, 1));
  for (let i = 0; i < free; i++) slots.push({ freeMs: 0, safeFreeMs: 0, model: -1, dueMs: NEVER, weight: 0 });
  slots.sort((a, b) => a.freeMs - b.freeMs);
  for (const { queued, estimate } of state.running) {
    if (!queued) continue;
    slots[0].safeFreeMs = slots[0].freeMs + safeMs(estimate);
    slots[0].freeMs += estimate.p50Ms;
    slots.sort((a, b) => a.freeMs - b.freeMs);
  }
  return slots.slice(0, count);
}

function slotOf(state: State, table: Interference, running: Running, nowMs: number): Slot {
  const { request, estimate, progressMs } = running;
  const medianMs = estimate.p50Ms;
  const factor = slowdownOf(state, table, running);
  const freeMs = Math.max(medianMs - progressMs, Math.max(medianMs, progressMs) * OVERDUE_SHARE, 0.01) * factor;
  const rank = state.spec.models[request.model].class;
  const stream = streamOf(state.lanes[request.model], request.stream);
  const freshUntilMs = stream ? stream.deliveredMs + stream.maxAgeMs : NEVER;
  return {
    freeMs,
    safeFreeMs: rank === Class.Protected
      ? freeMs
      : Math.max((admittedMs(estimate, rank) - progressMs) * factor, freeMs),
    model: request.model,
    dueMs: Math.min(request.deadlineAtMs, stream && stream.maxAgeMs < NEVER ? freshUntilMs : NEVER) - nowMs,
    weight: CLASS_WEIGHTS[rank] * (rank === Class.Protected ? PROMISE_FACTOR : 1),
  };
}

/** Whether `no_corun` forbids it beside something that has been handed over. */
function clashes({ spec, running }: State, { model }: Request): boolean {
  return spec.noCorun.some(([a, b]) =>
    (a === model || b === model) &&
    running.some((run) => !run.quarantined && run.request.model === (a === model ? b : a))
  );
}

function dispatchOf(moment: Moment, flows: Flow[], steps: Step[]): Dispatch {
  const { state, nowMs } = moment;
  const [{ flow, option, units }] = steps;
  const request = flow.request!;
  const model = state.spec.models[flow.model];
  const lane = state.lanes[flow.model];
  let { variant } = option;
  if (pinOf(request) < 0 && !request.work && !option.trial && model.variants.length > 1) {
    variant = settle(lane, model, variant, sustainable(flows, steps, state.spec.slots).variant, nowMs);
  }
  return {
    request,
    variant,
    units: units || leastUnits(model, request),
    trial: option.trial || isHopeless(state, request),
  };
}

/** Work that runs although no plan would choose it. It goes right after a guarded run, when the most slack is left. */
function findException(moment: Moment, flows: Flow[]): Dispatch | undefined {
  const { state, nowMs } = moment;
  const guard = guardingClass(flows);
  const afterGuarded = state.ended.atMs === nowMs && state.spec.models[state.ended.model].class <= guard;
  const guardedWaiting = flows.some((flow) => flow.request && flow.rank <= guard);
  for (const flow of flows) {
    const { request } = flow;
    if (!request || clashes(state, request)) continue;
    const outranked = flow.rank > guard;
    const owed = isOwed(moment, request);
    if (!owed && !(outranked && deservesTrial(moment, request))) continue;
    const lane = state.lanes[flow.model];
    const model = state.spec.models[flow.model];
    const overdue = nowMs - lane.unservedSinceMs > LONGEST_COURTESY_MS;
    if (outranked && !(afterGuarded && (owed || overdue || !guardedWaiting)) && !(overdue && !guardedWaiting)) continue;
    const least = leastRun(state, request);
    const quanta = owed ? quantaOf(moment, request) : undefined;
    const units = quanta
      ? clamp(Math.floor((lane.owedMs - quanta.fixedMs) / quanta.unitMs), quanta.leastUnits, quanta.units)
      : leastUnits(model, request);
    if (!owed) {
      notify(moment, "trial", { model: flow.model }, {
        estimateMs: least.p50Ms,
        trials: Math.floor(lane.trials.misfits) + 1,
      });
    }
    return { request, variant: least.variant, units, trial: !owed };
  }
}
