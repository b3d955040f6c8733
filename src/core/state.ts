/** Everything that the core remembers. Plain JSON with no shared references, so that a saved copy replays exactly. */
import type { ClockCheck } from "./clock.ts";
import type { Action, Notice, Refusal, Work } from "./events.ts";
import type { Cadence } from "./forecast.ts";
import type { CostEstimate } from "./quantum.ts";
import type { Estimate, Runtime } from "./runtime.ts";
import type { CoreSpec } from "./spec.ts";
import type { Trials } from "./trials.ts";

/** Stands for infinity, which JSON cannot hold. */
export const NEVER = 1e15;

export interface State {
  version: 1;
  spec: CoreSpec;
  /** One a model. */
  lanes: Lane[];
  /** In order of dispatch. */
  running: Running[];
  downEndpoints: number[];
  /** When to plan again although nothing has happened. */
  planAtMs: number;
  /** When the frame was due for which a slot was first kept free. `NEVER` once anything has started. */
  awaitedMs: number;
  /** When to look for the request that will follow the running ones. */
  lookAheadAtMs: number;
  /** The request last staged, or -1. */
  stagedId: number;
  /** The run that ended last. */
  ended: { model: number; atMs: number };
}

export interface Lane {
  /** In order of arrival. */
  waiting: Request[];
  probes: Request[];
  streams: Stream[];
  /** No waiting request needs attention before this. */
  sweepAtMs: number;
  /** One a variant. */
  runtimes: Runtime[];
  cost?: CostEstimate;
  /** Running sums, fading, of the units done in quanta and the time that took, waits included. */
  pace: { units: number; ms: number };
  choice: Choice;
  /** Since when the lane has had work and no run; `NEVER` once it has run or has long been empty. */
  unservedSinceMs: number;
  lastArrivalMs: number;
  lastRunMs: number;
  trials: Trials;
  /** Accelerator time owed under `min_runtime`, as of `owedAtMs`. */
  owedMs: number;
  owedAtMs: number;
  /** After a quarantine nothing of this model starts before this. */
  heldUntilMs: number;
  quarantines: number;
  noticedAtMs: Partial<Record<Notice["kind"], number>>;
}

/** The variant in use, and the way back up. */
export interface Choice {
  variant: number;
  /** Since when every plan has had room for a better variant. */
  roomSinceMs: number;
  raisedAtMs: number;
  /** Steps up that did not last. Each doubles the dwell. */
  relapses: number;
}

export interface Stream {
  id: number;
  cadence: Cadence;
  clock: ClockCheck;
  /** Requests that wait or run. */
  open: number;
  lastArrivalMs: number;
  /** The stream's own limits, from its last request. `NEVER` where there is none. */
  maxAgeMs: number;
  deadlineMs: number;
  /** Capture of the newest frame that was dispatched, and of the newest that was answered. */
  startedMs: number;
  deliveredMs: number;
  /** The latest capture that the next frame served may have, by `min_rate_hz`. */
  rateDueMs: number;
  /** The recent share of time without a usable result, as of `staleAtMs`. */
  staleShare: number;
  staleAtMs: number;
  /** The recent share of its frames that did not run. */
  skipShare: number;
  /** How many cameras seem to share this connection. */
  cameras: number;
  arrivals: number;
  /** The `serial` of the last request dispatched. */
  startedSerial: number;
  /** Its last request was a step of a sequence. */
  ordered: boolean;
  /** Its client sends nothing while a request is open. */
  blocking: boolean;
  /** Arrivals in a row that were older than the one before. */
  ageing: number;
  lastAgeMs: number;
  silent: boolean;
}

export interface Request {
  id: number;
  model: number;
  stream: number;
  /** Its place among its stream's arrivals. */
  serial: number;
  captureMs: number;
  /** Since its arrival, or since its last quantum. */
  waitingSinceMs: number;
  /** Each `NEVER` where there is none. */
  expiresMs: number;
  deadlineAtMs: number;
  timeoutAtMs: number;
  /** The pinned variant, or -1. */
  variant: number;
  ordered: boolean;
  probe: boolean;
  clockSuspect: boolean;
  /** A quantum of it has run. */
  begun: boolean;
  work?: Work;
}

export interface Running {
  request: Request;
  variant: number;
  units: number;
  dispatchedMs: number;
  /** As of its dispatch, alone on the accelerator. */
  estimate: Estimate;
  /** How long it would have run by `progressAtMs` with nothing beside it. */
  progressMs: number;
  progressAtMs: number;
  /** Handed over early: it waits in the backend for a slot. */
  queued: boolean;
  /** False where its time says nothing about its runtime. */
  telling: boolean;
  trial: boolean;
  answered: boolean;
  quarantined: boolean;
}

/** One call of the core: the state, the time, and the actions so far. */
export interface Moment {
  state: State;
  nowMs: number;
  actions: Action[];
}

/** A lasting condition is told again this often, so that its finding stays current without flooding a log. */
const NOTICE_REPEAT_MS = 5000;

export function notify(
  { state, nowMs, actions }: Moment,
  kind: Notice["kind"],
  about: { model: number; stream?: number },
  figures: Record<string, number>,
): void {
  const { noticedAtMs } = state.lanes[about.model];
  if (kind !== "trial" && nowMs < (noticedAtMs[kind] ?? -NEVER) + NOTICE_REPEAT_MS) return;
  noticedAtMs[kind] = nowMs;
  actions.push({ type: "notice", kind, ...about, figures });
}

export function refuse({ actions }: Moment, id: number, reason: Refusal, by?: number): void {
  actions.push(by === undefined ? { type: "refuse", id, reason } : { type: "refuse", id, reason, by });
}

export function streamOf(lane: Lane, id: number): Stream | undefined {
  return lane.streams.find((stream) => stream.id === id);
}
