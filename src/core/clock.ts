/** Whether to believe a capture stamp, and what to put in its place. */
import type { Arrival } from "./events.ts";
import { NEVER } from "./state.ts";

export interface ClockCheck {
  /** Added to the stream's stamps while its clock is not believed; else 0. */
  offsetMs: number;
  /** Implausible stamps in a row, each later than the one before. */
  doubts: number;
  doubtSinceMs: number;
  /** The least apparent age among them: that frame was the freshest. */
  leastAgeMs: number;
  lastStampMs: number;
}

/** Clocks that are kept in step still differ by this much. */
const SKEW_MS = 5;
/** No pipeline of a robot holds frames this long, nor for this many max ages. */
const IMPLAUSIBLE_MS = 2000;
const IMPLAUSIBLE_MAX_AGES = 4;
/** So many stamps over so long are a clock; fewer are old frames, or a backlog being flushed. */
const LEAST_DOUBTS = 3;
const LEAST_DOUBT_MS = 200;

export function newClockCheck(): ClockCheck {
  return { offsetMs: 0, doubts: 0, doubtSinceMs: 0, leastAgeMs: 0, lastStampMs: -NEVER };
}

export function isPlausible(ageMs: number, maxAgeMs: number): boolean {
  const limitMs = Math.max(IMPLAUSIBLE_MS, maxAgeMs < NEVER ? maxAgeMs * IMPLAUSIBLE_MAX_AGES : 0);
  return ageMs >= -SKEW_MS && ageMs <= limitMs;
}

/** The capture time to plan with, never in the future. */
export function believedCapture(
  clock: ClockCheck,
  { captureMs: stampMs, wallClock }: Arrival,
  maxAgeMs: number,
  nowMs: number,
): { captureMs: number; suspect: boolean } {
  const ageMs = nowMs - stampMs;
  if (!wallClock || isPlausible(ageMs, maxAgeMs)) {
    clock.offsetMs = clock.doubts = 0;
    return { captureMs: Math.min(stampMs, nowMs), suspect: ageMs < -SKEW_MS };
  }
  const correctedAgeMs = ageMs - clock.offsetMs;
  // Simulation time also runs at its own pace, so an offset is renewed before it makes frames stale.
  if (clock.offsetMs !== 0 && correctedAgeMs >= -SKEW_MS && correctedAgeMs < Math.min(maxAgeMs / 2, IMPLAUSIBLE_MS)) {
    clock.offsetMs += Math.min(correctedAgeMs, 0);
    clock.doubts = 0;
  } else doubt(clock, stampMs, nowMs);
  clock.lastStampMs = stampMs;
  return { captureMs: Math.min(stampMs + clock.offsetMs, nowMs), suspect: clock.offsetMs !== 0 || ageMs < 0 };
}

function doubt(clock: ClockCheck, stampMs: number, nowMs: number): void {
  const ageMs = nowMs - stampMs;
  const sameClock = stampMs > clock.lastStampMs && Math.abs(ageMs - clock.leastAgeMs) < IMPLAUSIBLE_MS;
  if (clock.doubts === 0 || !sameClock) Object.assign(clock, { doubts: 0, doubtSinceMs: nowMs, leastAgeMs: ageMs });
  clock.leastAgeMs = Math.min(clock.leastAgeMs, ageMs);
  if (++clock.doubts < LEAST_DOUBTS) return;
  if (clock.offsetMs === 0 && nowMs - clock.doubtSinceMs < LEAST_DOUBT_MS) return;
  clock.offsetMs = clock.offsetMs === 0 ? clock.leastAgeMs : ageMs;
  clock.doubts = 0;
}
