/** The core: events and the time go in; actions and the next wake-up time come out. No clock, no I/O, no payload. */
import { isPlausible } from "./clock.ts";
import { configure, newState } from "./configure.ts";
import type { Action, Arrival, Event } from "./events.ts";
import { advance, type Interference, interference } from "./interference.ts";
import { admit, close, findWaiting, receive, sweep, takeOut } from "./lane.ts";
import { dispatch, hasFreeSlot, hasWaiting, lookAhead } from "./planner.ts";
import { finish, release, start } from "./slots.ts";
import { type CoreSpec, Policy } from "./spec.ts";
import { type Moment, NEVER, type State } from "./state.ts";
import { supervise, superviseAtMs } from "./supervision.ts";
import { type View, viewOf } from "./view.ts";

export type { View };
/** Plain JSON. */
export type Saved = State;

/** Looking ahead waits for a timer, which keeps it off the path from `done` to `run` and bounds how often it happens. */
const LOOK_AHEAD_DELAY_MS = 0.5;

export class Scheduler {
  private state: State;
  private table: Interference;

  constructor(spec: CoreSpec) {
    this.state = newState(spec);
    this.table = interference(spec);
  }

  /** Continues exactly as the scheduler that was saved would have. */
  static restore(saved: Saved): Scheduler {
    if (saved.version !== 1) throw new RangeError(`Cannot restore a scheduler of version ${saved.version}.`);
    const scheduler = new Scheduler(saved.spec);
    scheduler.state = structuredClone(saved);
    return scheduler;
  }

  save(): Saved {
    return structuredClone(this.state);
  }

  /** `nowMs` never goes back. */
  handle(event: Event, nowMs: number): Action[] {
    const { state } = this;
    const moment: Moment = { state, nowMs, actions: [] };
    advance(moment, this.table);
    this.apply(moment, event);
    supervise(moment);
    if (state.spec.observe) {
      runEverything(moment);
      return moment.actions;
    }
    for (const lane of state.lanes) if (lane.sweepAtMs <= nowMs) sweep(moment, lane);
    const before = state.running.length;
    dispatch(moment, this.table);
    const started = state.running.length > before;
    if (!hasWaiting(state)) state.lookAheadAtMs = NEVER;
    else if (state.spec.pipeliningDepth && !hasFreeSlot(state)) lookAhead(moment, this.table);
    else if (event.type === "tick" && !started) {
      if (state.lookAheadAtMs <= nowMs) lookAhead(moment, this.table);
    } else if (!hasFreeSlot(state)) state.lookAheadAtMs = Math.min(state.lookAheadAtMs, nowMs + LOOK_AHEAD_DELAY_MS);
    return moment.actions;
  }

  /** When to send `tick`, if nothing else happens first. Infinity if never. */
  get wakeAtMs(): number {
    const { state } = this;
    let atMs = Math.min(state.planAtMs, state.lookAheadAtMs, superviseAtMs(state));
    for (const lane of state.lanes) {
      if (lane.waiting.length + lane.probes.length > 0) atMs = Math.min(atMs, lane.sweepAtMs);
    }
    return atMs < NEVER ? atMs : Infinity;
  }

  /** Whether this arrival is sure to be refused as stale, so that its body need not be waited for. Changes nothing. */
  isStale(arrival: Arrival, nowMs: number): boolean {
    const { observe, models } = this.state.spec;
    const { policy, maxAgeMs: contractMs = NEVER } = models[arrival.model];
    if (observe || arrival.ordered || arrival.probe || policy === Policy.NeverDrop) return false;
    const maxAgeMs = arrival.maxAgeMs ?? contractMs;
    const ageMs = nowMs - arrival.captureMs;
    return ageMs >= maxAgeMs && (!arrival.wallClock || isPlausible(ageMs, maxAgeMs));
  }

  view(nowMs: number): View {
    return viewOf(this.state, nowMs);
  }

  private apply(moment: Moment, event: Event): void {
    const { state } = moment;
    switch (event.type) {
      case "arrive": {
        const request = receive(moment, event);
        if (state.spec.observe) state.lanes[event.model].waiting.push(request);
        else admit(moment, request);
        return;
      }
      case "done":
        return finish(moment, event);
      case "cancel":
        return cancel(state, event.id);
      case "endpoint":
        return setEndpoint(moment, event.endpoint, event.up);
      case "configure":
        configure(state, event.spec);
        this.table = interference(state.spec);
        return;
    }
  }
}

function cancel(state: State, id: number): void {
  const running = state.running.find(({ request }) => request.id === id);
  if (running) return release(state, running);
  const request = findWaiting(state, id);
  if (!request) return;
  takeOut(state, request);
  close(state, request);
}

function setEndpoint(moment: Moment, endpoint: number, up: boolean): void {
  const { state } = moment;
  state.downEndpoints = state.downEndpoints.filter((down) => down !== endpoint);
  if (up) return;
  state.downEndpoints.push(endpoint);
  state.lanes.forEach((lane, model) => {
    if (state.spec.models[model].endpoint === endpoint) sweep(moment, lane, () => "backend_unavailable");
  });
}

function runEverything(moment: Moment): void {
  const { state } = moment;
  state.planAtMs = state.lookAheadAtMs = NEVER;
  for (const lane of state.lanes) {
    for (const request of [...lane.waiting.splice(0), ...lane.probes.splice(0)]) {
      const variant = request.variant >= 0 ? request.variant : lane.choice.variant;
      start(moment, { request, variant, units: request.work?.units ?? 0, trial: false });
    }
  }
}
