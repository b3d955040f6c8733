/** When a stream's next frames will come: a phase-locked loop on its captures. */
import { median } from "./numbers.ts";
import { NEVER } from "./state.ts";

export interface Cadence {
  /** 0 while unknown. */
  periodMs: number;
  /** The last capture, with its jitter smoothed away. */
  phaseMs: number;
  /** The mean error of a forecast arrival. */
  jitterMs: number;
  /** From capture to arrival. */
  lagMs: number;
  /** The latest captures, oldest first. */
  captures: number[];
  /** Frames since the period was last set. */
  locked: number;
}

/** Enough for a median that outvotes a few lost frames, and for four cameras on one connection. */
export const KEPT_CAPTURES = 13;
/** Intervals that must agree before they overrule the contract. */
const LEAST_INTERVALS = 4;
/** A median interval this far from the period is another period; the loop follows anything less. */
const PERIOD_TOLERANCE = 0.2;
/** Frames closer than this share of a period are one burst. */
const BURST_SHARE = 0.2;
/** The loop's settled gain: it averages jitter over about eight frames. */
const PHASE_GAIN = 0.125;
const JITTER_GAIN = 0.1;
/** Arrivals spread evenly over the period would miss by a quarter of it. */
const IRREGULAR_SHARE = 0.2;
/** Timers and sockets make even a perfect camera this late now and then. */
const LEAST_TOLERANCE_MS = 2;
const PATIENCE_SHARE = 0.4;
const SILENT_PERIODS = 3.5;

export function newCadence(periodMs = 0): Cadence {
  return { periodMs, phaseMs: -NEVER, jitterMs: 0, lagMs: 0, captures: [], locked: 0 };
}

export function learnCapture(cadence: Cadence, captureMs: number, nowMs: number, contractMs = 0): void {
  const lastMs = cadence.captures.at(-1) ?? -NEVER;
  const resumed = cadence.periodMs > 0 && captureMs - lastMs > cadence.periodMs * SILENT_PERIODS;
  if (cadence.captures.push(captureMs) > KEPT_CAPTURES) cadence.captures.shift();
  if (captureMs - lastMs <= Math.min(contractMs, cadence.periodMs) * BURST_SHARE) return;
  const lagErrorMs = nowMs - captureMs - cadence.lagMs;
  // A frame can be held up but never hurried, so the low lags are the true ones.
  cadence.lagMs += lagErrorMs * (lastMs === -NEVER ? 1 : lagErrorMs < 0 ? 2 * PHASE_GAIN : PHASE_GAIN / 2);
  if (retune(cadence, contractMs) || resumed || cadence.locked === 0 || cadence.periodMs === 0) {
    cadence.phaseMs = captureMs;
    cadence.locked = 1;
  } else follow(cadence, captureMs, lagErrorMs);
}

/** Takes up the period that the intervals show, where the loop is on another. */
function retune(cadence: Cadence, contractMs: number): boolean {
  const { captures, periodMs } = cadence;
  const lastIntervalMs = captures[captures.length - 1] - captures[captures.length - 2];
  if (Math.abs(lastIntervalMs - periodMs) <= periodMs * PERIOD_TOLERANCE) return false;
  const intervals = captures.slice(1).map((ms, i) => ms - captures[i]).filter((ms) => ms > contractMs * BURST_SHARE);
  if (intervals.length < LEAST_INTERVALS) return false;
  const seenMs = median(intervals);
  if (Math.abs(seenMs - periodMs) <= periodMs * PERIOD_TOLERANCE) return false;
  cadence.periodMs = seenMs;
  cadence.jitterMs = median(intervals.map((ms) => Math.abs(ms - seenMs)));
  return true;
}

function follow(cadence: Cadence, captureMs: number, lagErrorMs: number): void {
  const periods = Math.max(Math.round((captureMs - cadence.phaseMs) / cadence.periodMs), 1);
  const expectedMs = cadence.phaseMs + periods * cadence.periodMs;
  const errorMs = captureMs - expectedMs;
  const gain = Math.max(1 / ++cadence.locked, PHASE_GAIN);
  const jumped = errorMs < -toleranceMs(cadence);
  cadence.phaseMs = jumped ? captureMs : expectedMs + errorMs * Math.min(2 * gain, 1);
  if (!jumped) cadence.periodMs += errorMs / periods * gain * gain;
  // One stall of the sender must not pass for jitter.
  const missMs = Math.min(Math.abs(errorMs + lagErrorMs), 2 * toleranceMs(cadence));
  cadence.jitterMs += (missMs - cadence.jitterMs) * Math.max(gain / 2, JITTER_GAIN);
}

/** Between the latest captures, bursts and all. */
export function meanIntervalMs({ captures }: Cadence): number {
  return Math.max(captures[captures.length - 1] - captures[0], 0) / (captures.length - 1);
}

export function isRegular({ periodMs, jitterMs }: Cadence): boolean {
  return periodMs > 0 && jitterMs < periodMs * IRREGULAR_SHARE;
}

/** How far from its forecast a frame may come without surprise. */
function toleranceMs({ periodMs, jitterMs }: Cadence): number {
  return Math.min(LEAST_TOLERANCE_MS + 3 * jitterMs, periodMs / 2);
}

/** How long past its forecast a frame is still expected. On a busy machine far more frames are late than lost. */
export function patienceMs(cadence: Cadence): number {
  return Math.max(toleranceMs(cadence), cadence.periodMs * PATIENCE_SHARE);
}

/** The capture of the next frame that is still expected at `nowMs`. */
export function nextCaptureMs(cadence: Cadence, nowMs: number): number {
  const { phaseMs, periodMs, lagMs } = cadence;
  const missed = Math.floor((nowMs - lagMs - patienceMs(cadence) - phaseMs) / periodMs);
  return phaseMs + (Math.max(missed, 0) + 1) * periodMs;
}

/** How long without a frame makes a stream silent. */
export function silenceMs(periodMs: number): number {
  return periodMs * SILENT_PERIODS + LEAST_TOLERANCE_MS;
}
