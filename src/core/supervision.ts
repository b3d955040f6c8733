/** Runs that take too long: their clients are answered, and a hung one loses its slot. */
import { holdsSlot } from "./interference.ts";
import { turnAway } from "./lane.ts";
import { LEAST_RUNTIME_MS, safeMs } from "./runtime.ts";
import { promote } from "./slots.ts";
import { Class } from "./spec.ts";
import { type Moment, NEVER, type Running, type State } from "./state.ts";

/** A run that takes this many times its promised runtime has hung. */
const HUNG_MULTIPLE = 8;
/** Below these, a pause of the machine or a model's first load would pass for a hang. */
const LEAST_HUNG_MS = 500;
const UNMEASURED_HUNG_MS = 2000;
/** The hold on a model after a quarantine. It doubles with each in a row. */
const HOLD_MS = 1000;
const MOST_HOLD_MS = 30_000;
/** Beyond this many, the oldest hung run is forgotten. */
const MAX_QUARANTINED = 1024;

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
