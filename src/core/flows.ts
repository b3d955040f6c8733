/** Turns the lanes into the flows of a search. */
import { meanIntervalMs, nextCaptureMs } from "./forecast.ts";
import { isReplaceable } from "./lane.ts";
import { clamp } from "./numbers.ts";
import { optionsOf, quantaOf } from "./options.ts";
import { fastest, type Flow, type Option } from "./problem.ts";
import { SIGMAS_PER_ERROR } from "./runtime.ts";
import { Class, Policy } from "./spec.ts";
import { type Moment, NEVER, type Request, type Stream } from "./state.ts";
import { accountStaleness, isForecast, rateGapMs, watchSuccessor } from "./streams.ts";
import { optimisticMs } from "./variants.ts";
import * as weights from "./weights.ts";

/** Items of one queue that a search sees: as many as it has steps. */
const MAX_ITEMS = 24;
/** The head of a queue is looked for this far behind requests whose turn has not come. */
const MAX_PASSED = 256;
/** Without a deadline or a max age, a frame is wanted within this many periods of its capture. */
const IMPLIED_PERIODS = 2;
/** A frame that is not here cannot start now. */
const SOONEST_MS = 0.1;

export function flowsOf(moment: Moment): Flow[] {
  const flows: Flow[] = [];
  moment.state.lanes.forEach((lane, model) => {
    if (lane.heldUntilMs > moment.nowMs) return;
    if (moment.state.downEndpoints.includes(moment.state.spec.models[model].endpoint)) return;
    if (lane.streams.length + lane.waiting.length > 0) addLane(moment, model, flows);
    if (lane.probes.length > 0) flows.push(queueFlow(moment, model, lane.probes.slice(0, 1), []));
  });
  return flows;
}

function addLane(moment: Moment, index: number, flows: Flow[]): void {
  const { state, nowMs } = moment;
  const model = state.spec.models[index];
  const lane = state.lanes[index];
  const expected = lane.streams.filter((stream) => isForecast(moment, index, stream));
  if (expected.length + lane.waiting.length === 0) return;
  // No room is kept for frames that will be refused.
  const leastMs = model.quanta || model.policy === Policy.NeverDrop ? 0 : optimisticMs(lane, model, -1);
  const forecast = expected.filter((stream) => stream.cadence.lagMs + leastMs < stream.maxAgeMs);
  const cameras = new Map<number, Request | undefined>();
  const queued: Stream[] = [];
  for (const stream of forecast) {
    const newestOnly = model.policy === Policy.Latest && stream.cameras === 1 && !stream.ordered;
    if (newestOnly && !model.quanta) cameras.set(stream.id, undefined);
    else if (model.periodMs !== undefined && !model.quanta || model.class === Class.Protected) queued.push(stream);
  }
  const waiting: Request[] = [];
  const seen = Math.min(lane.waiting.length, MAX_PASSED + cameras.size);
  for (let i = 0; i < seen && (cameras.size > 0 || waiting.length < MAX_ITEMS); i++) {
    const request = lane.waiting[i];
    if (mustFollow(moment, request)) continue;
    const isFrame = cameras.has(request.stream) && !cameras.get(request.stream) && isReplaceable(lane, model, request);
    if (isFrame) cameras.set(request.stream, request);
    else if (waiting.length < MAX_ITEMS) waiting.push(request);
  }
  let shared: Option[] | undefined;
  for (const stream of forecast) {
    if (!cameras.has(stream.id)) continue;
    const request = cameras.get(stream.id);
    if (request) watchSuccessor(stream, nowMs);
    const pinned = request && request.variant >= 0;
    const options = pinned ? optionsOf(moment, index, request) : shared ??= optionsOf(moment, index);
    flows.push(cameraFlow(moment, index, stream, request, options));
  }
  if (waiting.length + queued.length > 0) flows.push(queueFlow(moment, index, waiting, queued));
}

/** A step of a sequence waits for the one before it, even where that has hung. */
function mustFollow({ state }: Moment, request: Request): boolean {
  if (!request.ordered && !state.spec.models[request.model].stateful) return false;
  return state.running.some((run) => run.request.model === request.model && run.request.stream === request.stream);
}

function blankFlow(model: number, request: Request | undefined, rank: number, options: Option[]): Flow {
  return {
    model,
    request,
    rank,
    isProtected: rank === Class.Protected,
    isCamera: false,
    options,
    staleWeight: 0,
    lateWeight: 0,
    waitWeight: 0,
    reward: 0,
    jitterMs: 0,
    load: 0,
    price: 0,
    waitingCaptureMs: 0,
    nextCaptureMs: 0,
    periodMs: 0,
    lagMs: 0,
    soonestMs: 0,
    maxAgeMs: 0,
    deadlineMs: 0,
    freshUntilMs: 0,
    staleShare: 0,
    blocking: false,
    firstDue: 0,
    stride: 0,
    thinningCost: 0,
    arrivalsMs: [],
    duesMs: [],
    serial: false,
    quanta: undefined,
  };
}

function cameraFlow(
  moment: Moment,
  index: number,
  stream: Stream,
  request: Request | undefined,
  options: Option[],
): Flow {
  const { state, nowMs } = moment;
  const model = state.spec.models[index];
  const { cadence } = stream;
  const { periodMs } = cadence;
  const flow = blankFlow(index, request, model.class, options);
  const runMs = fastest(flow).medianMs;
  const weight = weights.CLASS_WEIGHTS[model.class];
  accountStaleness(stream, nowMs);
  flow.isCamera = true;
  flow.staleShare = stream.staleShare;
  flow.staleWeight = weight * (1 + weights.SHORTAGE_GAIN * stream.staleShare);
  flow.lateWeight = weight * weights.LATE_SHARE;
  const thinned = 1 + weights.THINNED_GAIN * stream.skipShare;
  flow.reward = weights.FRAME_WORTH * runMs * thinned;
  flow.thinningCost = weight * periodMs * thinned;
  flow.jitterMs = cadence.jitterMs * SIGMAS_PER_ERROR;
  flow.waitingCaptureMs = request ? request.captureMs - nowMs : 0;
  flow.nextCaptureMs = nextCaptureMs(cadence, nowMs) - nowMs;
  flow.periodMs = periodMs;
  flow.lagMs = cadence.lagMs;
  flow.soonestMs = soonestMs(stream, flow.nextCaptureMs);
  flow.deadlineMs = stream.deadlineMs;
  flow.maxAgeMs = stream.maxAgeMs < NEVER
    ? stream.maxAgeMs
    : periodMs + Math.max(stream.deadlineMs < NEVER ? stream.deadlineMs : periodMs, cadence.lagMs + 2 * runMs);
  const underWay = stream.open > (request ? 1 : 0);
  flow.freshUntilMs = Math.max((underWay ? stream.startedMs : stream.deliveredMs) + flow.maxAgeMs - nowMs, 0);
  // A stream that starts or resumes is stale through nobody's fault, which is no reason to give up quality.
  const starts = request?.serial === stream.startedSerial + 1 &&
    stream.startedMs + flow.maxAgeMs <= request.waitingSinceMs;
  if (starts && options.length > 1) {
    flow.freshUntilMs = Math.max(
      Math.min(request.waitingSinceMs + 2 * options[0].safeMs, request.expiresMs) - nowMs,
      0,
    );
  }
  flow.blocking = stream.blocking && request !== undefined;
  const gapMs = rateGapMs(model, periodMs);
  // A tenth of a period absorbs the jitter of the captures that the rate is counted on.
  const items = (ms: number): number => Math.floor(ms / periodMs + 0.1);
  flow.stride = gapMs < NEVER ? items(gapMs) : NEVER;
  const dueMs = stream.rateDueMs - nowMs - flow.nextCaptureMs + (flow.stride === 1 ? periodMs / 4 : 0);
  flow.firstDue = gapMs < NEVER ? Math.max(items(dueMs) + 1, request ? 0 : 1) : NEVER;
  const servedEvery = clamp(items(flow.maxAgeMs - cadence.lagMs - runMs), 1, flow.stride);
  flow.load = runMs / (servedEvery * periodMs);
  return flow;
}

/** A frame that is overdue is expected to take half as long again. */
function soonestMs({ cadence }: Stream, captureMs: number): number {
  return SOONEST_MS + Math.max(cadence.jitterMs, -captureMs - cadence.lagMs) / 2;
}

function queueFlow(moment: Moment, index: number, waiting: Request[], streams: Stream[]): Flow {
  const { state, nowMs } = moment;
  const model = state.spec.models[index];
  const head = waiting.at(0);
  const flow = blankFlow(index, head, head?.probe ? Class.BestEffort + 1 : model.class, optionsOf(moment, index, head));
  const weight = head?.probe ? weights.PROBE_WEIGHT : weights.CLASS_WEIGHTS[model.class];
  const runMs = fastest(flow).medianMs;
  const unservedMs = head && !head.probe ? Math.max(nowMs - state.lanes[index].unservedSinceMs, 0) : 0;
  const aged = weight * weights.WAIT_SHARE * (1 + unservedMs / (weights.AGEING_MS + runMs));
  flow.waitWeight = flow.isProtected ? aged : Math.min(aged, weights.MOST_WAIT_WEIGHT);
  flow.lateWeight = weight;
  flow.reward = flow.waitWeight * runMs;
  flow.serial = model.stateful || Boolean(head?.ordered || head?.work);
  flow.quanta = head && quantaOf(moment, head);
  for (const request of flow.quanta ? [head!] : waiting) {
    const stream = streams.find(({ id }) => id === request.stream);
    const dueMs = stream ? request.captureMs + dueAgeMs(stream) : NEVER;
    flow.arrivalsMs.push(0);
    flow.duesMs.push(Math.min(dueMs, request.deadlineAtMs, request.expiresMs) - nowMs);
  }
  if (!flow.quanta) addForecasts(flow, streams, nowMs);
  const backlogged = waiting.length === MAX_ITEMS || flow.quanta !== undefined;
  flow.load = backlogged ? 1 : streams.reduce((sum, { cadence }) => sum + runMs / cadence.periodMs, 0);
  return flow;
}

/** The age by which each frame must be answered for its consumer never to be without a fresh result. */
function dueAgeMs({ cadence, cameras, maxAgeMs, deadlineMs }: Stream): number {
  const periodMs = cameras > 1 ? meanIntervalMs(cadence) * cameras : cadence.periodMs;
  if (maxAgeMs === NEVER && deadlineMs === NEVER) return cadence.lagMs + IMPLIED_PERIODS * periodMs;
  return Math.min(deadlineMs, Math.max(maxAgeMs - periodMs, maxAgeMs / 2));
}

function addForecasts(flow: Flow, streams: Stream[], nowMs: number): void {
  const room = MAX_ITEMS - flow.arrivalsMs.length;
  const coming: { arrivalMs: number; dueMs: number }[] = [];
  for (const stream of streams.slice(0, MAX_ITEMS)) {
    const { cadence } = stream;
    const firstMs = nextCaptureMs(cadence, nowMs) - nowMs;
    flow.jitterMs = Math.max(flow.jitterMs, cadence.jitterMs * SIGMAS_PER_ERROR);
    for (let i = 0; i < room / streams.length; i++) {
      const captureMs = firstMs + i * cadence.periodMs;
      const arrivalMs = Math.max(captureMs + cadence.lagMs, soonestMs(stream, firstMs));
      coming.push({ arrivalMs, dueMs: captureMs + dueAgeMs(stream) });
    }
  }
  if (streams.length > 1) coming.sort((a, b) => a.arrivalMs - b.arrivalMs);
  for (const { arrivalMs, dueMs } of coming.slice(0, room)) {
    flow.arrivalsMs.push(arrivalMs);
    flow.duesMs.push(dueMs);
  }
}
