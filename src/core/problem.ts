/** What the search is asked, and what it answers. All times count from now. */
import type { Interference } from "./interference.ts";
import type { Request } from "./state.ts";

export interface Problem {
  flows: Flow[];
  slots: Slot[];
  interference: Interference;
  /** The plan may begin by idling only for a flow of a higher class than this. */
  awaitedRank: number;
}

export interface Slot {
  freeMs: number;
  /** When it is free if its run takes as long as was promised. */
  safeFreeMs: number;
  /** What runs on it, or -1. */
  model: number;
  /** When that run's result is needed, and what each millisecond beyond costs. */
  dueMs: number;
  weight: number;
}

/** A way to run a flow's next request. */
export interface Option {
  variant: number;
  medianMs: number;
  safeMs: number;
  variance: number;
  /** The cost of the quality given up. */
  penalty: number;
  /** It is planned on a hope, not on its estimate. */
  trial: boolean;
}

/**
 * Work that the search schedules as one: a camera, whose consumer wants a fresh result and whose newest frame is the
 * one to run, or a queue, whose requests all want to run, in order.
 */
export interface Flow {
  model: number;
  /** What runs if the plan starts with this flow's first item. Absent while that is only forecast. */
  request: Request | undefined;
  /** Its class; one below the lowest for a probe. */
  rank: number;
  isProtected: boolean;
  isCamera: boolean;
  /** Best first, each faster than the one before. */
  options: Option[];
  /** The cost of a millisecond without a fresh result, past a deadline, and of waiting. */
  staleWeight: number;
  lateWeight: number;
  waitWeight: number;
  /** The worth of running an item at all. */
  reward: number;
  /** The standard deviation of a forecast arrival. */
  jitterMs: number;
  /** The share of a slot that it needs, and what the accelerator time for a millisecond of it is worth. */
  load: number;
  price: number;

  /** A camera's item 0 is its waiting frame, if any; item k is its kth frame to come. */
  waitingCaptureMs: number;
  nextCaptureMs: number;
  periodMs: number;
  lagMs: number;
  /** An overdue frame is expected no sooner than this. */
  soonestMs: number;
  maxAgeMs: number;
  deadlineMs: number;
  freshUntilMs: number;
  staleShare: number;
  /** The waiting frame has no successor until it has run. */
  blocking: boolean;
  /** The last item that may be served first, and the most items from one served to the next, by `min_rate_hz`. */
  firstDue: number;
  stride: number;
  /** The cost of each frame skipped beyond that. */
  thinningCost: number;

  /** When each item of a queue arrives, and when it is due. */
  arrivalsMs: number[];
  duesMs: number[];
  /** Its items run one at a time. */
  serial: boolean;
  /** Set where the queue's head runs in quanta; its items are then units, and its one option is the least quantum. */
  quanta: Quanta | undefined;
}

export interface Quanta {
  fixedMs: number;
  unitMs: number;
  units: number;
  leastUnits: number;
  mostUnits: number;
  /** The largest size that has run, and by how much less than `unitMs` one more unit may take. */
  triedUnits: number;
  doubtMs: number;
}

export interface Step {
  flow: Flow;
  /** Whether it runs the flow's waiting request, rather than one to come. */
  present: boolean;
  option: Option;
  units: number;
  startMs: number;
}

export function arrivalMs(camera: Flow, item: number): number {
  if (item === 0) return 0;
  return Math.max(captureMs(camera, item) + camera.lagMs, camera.soonestMs);
}

export function captureMs(camera: Flow, item: number): number {
  return item === 0 ? camera.waitingCaptureMs : camera.nextCaptureMs + (item - 1) * camera.periodMs;
}

/** The newest item that has arrived by `timeMs`. */
export function newestItem(camera: Flow, timeMs: number): number {
  if (timeMs < camera.soonestMs) return 0;
  // Rounding must not hide a frame from the step that waited for it.
  return Math.max(Math.floor((timeMs - camera.lagMs - camera.nextCaptureMs) / camera.periodMs + 1e-9) + 1, 0);
}

export function fastest(flow: Flow): Option {
  return flow.options[flow.options.length - 1];
}
