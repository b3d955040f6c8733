/** Running a model against its estimate, so that a missing or wrong one can be corrected. */
import { leastRun, neverFits, protectedRoom } from "./room.ts";
import { admittedMs, type Estimate, slowness } from "./runtime.ts";
import { Class, type ModelSpec } from "./spec.ts";
import { type Lane, type Moment, NEVER, type Request, type Running, type State } from "./state.ts";

export interface Trials {
  /** The next one waits until then. */
  nextMs: number;
  /** How many did not fit. Ordinary runs wear it down. */
  misfits: number;
  /** How slow the protected models were at the last one, against their usual runtimes. */
  slowness: number;
  /** Runs in a row that were expected to miss their own max age. */
  hopeless: number;
}

/** A lane is tried once it has gone this long without a run, and again this long after a trial that fitted. */
const PAUSE_MS = 250;
/** The first misfit may be a cold start, and is retried soon. */
const FIRST_RETRY_MS = 500;
/** After the second the wait is this many times the harm done, and grows fourfold with each further one. */
const WAIT_PER_HARM = 250;
const MOST_RETRY_MS = 600_000;
const RUNS_PER_MISFIT = 16;
/** Jitter and hand-offs eat the rest of the slack. */
const SURE_SLACK = 0.9;
/** The whole accelerator is slow, or has recovered, if the protected models' runtimes have moved by this factor. */
const SHARED_SLOWDOWN = 1.3;
/** A profile that nothing contradicts is doubted only after this long without a run, and never if it says a second. */
const TRUSTED_MS = 60_000;
const LONGEST_DOUBTED_MS = 1000;
/** A model whose estimate exceeds its own max age is retried after this long, doubling up to its class's limit. */
const HOPELESS_RETRY_MS = 20;
const MOST_HOPELESS_RETRY_MS = [250, 1000, 2000, 2000];

export function newTrials(): Trials {
  return { nextMs: -NEVER, misfits: 0, slowness: 1, hopeless: 0 };
}

/** Whether the lane has been refusing frames on its estimate for long enough to let one through. */
export function mayRetry({ trials, unservedSinceMs }: Lane, model: ModelSpec, nowMs: number): boolean {
  const waitMs = Math.min(HOPELESS_RETRY_MS * 2 ** trials.hopeless, MOST_HOPELESS_RETRY_MS[model.class]);
  return nowMs - unservedSinceMs >= waitMs;
}

/** Whether its estimate said on arrival that it would expire before it ends. */
export function isHopeless(state: State, request: Request): boolean {
  return request.expiresMs < NEVER && request.waitingSinceMs + leastRun(state, request).p50Ms >= request.expiresMs;
}

/** Whether the request is kept out by an estimate that may be wrong, and has waited long enough to test it. */
export function deservesTrial(moment: Moment, request: Request): boolean {
  const { state, nowMs } = moment;
  const { trials, runtimes, unservedSinceMs } = state.lanes[request.model];
  const least = leastRun(state, request);
  if (least.p50Ms === 0) return nowMs >= trials.nextMs;
  // A measurement is worth no stale time, beyond getting past a cold first run.
  const cold = runtimes[least.variant].window.length === 1;
  if (request.probe) return cold && nowMs >= trials.nextMs && neverFits(moment, request);
  const unservedMs = nowMs - unservedSinceMs;
  if (unservedMs < PAUSE_MS) return false;
  const shared = trials.slowness >= SHARED_SLOWDOWN;
  const recovered = shared && protectedSlowness(state) * SHARED_SLOWDOWN <= trials.slowness;
  if (!recovered && nowMs < trials.nextMs + (shared ? TRUSTED_MS : 0)) return false;
  if (onlyTailMisfits(moment, request, least)) return true;
  if (!neverFits(moment, request)) return false;
  const { runtime: profile, contradicted } = state.spec.models[request.model].variants[least.variant];
  const { marginPercent } = state.spec;
  const asProfiled = profile && !contradicted && least.marginPercent <= marginPercent &&
    least.p99Ms <= profile.p99Ms * SHARED_SLOWDOWN;
  if (request.work || !asProfiled) return true;
  return runtimes[least.variant].samples === 0 && unservedMs >= TRUSTED_MS && least.p50Ms <= LONGEST_DOUBTED_MS;
}

/** A profile taken on a busy machine has a tail that may be long gone, and a trial that fits costs nothing. */
function onlyTailMisfits(moment: Moment, request: Request, least: Estimate): boolean {
  const { slackMs } = protectedRoom(moment);
  const rank = moment.state.spec.models[request.model].class;
  const usualFits = admittedMs(least, Class.High) <= slackMs * SURE_SLACK;
  return !request.work && usualFits && admittedMs(least, rank) > slackMs * SURE_SLACK;
}

/** Sets when the next trial may come, by what this run has cost. */
export function concludeTrial(moment: Moment, { request, trial, progressMs }: Running): void {
  const { trials } = moment.state.lanes[request.model];
  if (!trial) return void (trials.misfits = Math.max(trials.misfits - 1 / RUNS_PER_MISFIT, 0));
  const { gapMs, slackMs } = protectedRoom(moment);
  const harmMs = progressMs - (request.work ? Math.min(gapMs, slackMs) : slackMs);
  let waitMs = PAUSE_MS;
  if (harmMs > 0) {
    const repeats = Math.floor(trials.misfits++);
    waitMs = repeats === 0 ? FIRST_RETRY_MS : Math.max(harmMs * WAIT_PER_HARM, FIRST_RETRY_MS) * 4 ** (repeats - 1);
  }
  trials.nextMs = moment.nowMs + Math.min(waitMs, MOST_RETRY_MS);
  trials.slowness = harmMs > 0 ? protectedSlowness(moment.state) : 1;
}

function protectedSlowness({ spec, lanes }: State): number {
  const guarded = lanes.filter((_, model) => spec.models[model].class === Class.Protected);
  return Math.max(1, ...guarded.map(({ runtimes, choice }) => slowness(runtimes[choice.variant])));
}
