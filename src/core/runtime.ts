/** What a variant takes, learned from its runs, and the margin on promises made with that figure. */
import { ascending, clamp, quantile } from "./numbers.ts";
import { Class, type VariantSpec } from "./spec.ts";
import { NEVER } from "./state.ts";

export interface Estimate {
  /** 0 while unmeasured. */
  p50Ms: number;
  p99Ms: number;
  marginPercent: number;
}

export interface Runtime extends Estimate {
  /** The median in good times: the profile's, or else the lowest that has settled. 0 while unknown. */
  usualMs: number;
  /** The latest runtimes, oldest first. */
  window: number[];
  /** p99 / p50 as believed before the window could tell. */
  priorSpread: number;
  /** Runs seen. */
  samples: number;
  /** Runs in a row above (positive) or below (negative) what the estimate allows. */
  streak: number;
  calmRuns: number;
  lastRunMs: number;
  /** Trials in a row that found it no faster. */
  retries: number;
}

/** Enough for a steady 90th percentile, and two seconds of a camera. */
const WINDOW = 64;
/** A profile counts as this many runs, so that two cold ones cannot move the median. */
const PROFILE_RUNS = 5;
/** With fewer runs than this the window has no 90th percentile. */
const SETTLED_RUNS = 10;
/** This many runs in a row outside the estimate are a new level; fewer are a stall. */
const SHIFT_RUNS = 3;
/** Steady runtimes would otherwise make every ripple a new level. */
const LEAST_SHIFT = 1.05;
const CLEARLY_FASTER = 1.2;
const UNKNOWN_SPREAD = 1.15;
const TRIAL_GAIN = 0.2;
/** Of a normal distribution: p99 lies this many standard deviations above the median, and p90 the second figure. */
export const P99_SIGMAS = 2.326;
const P90_SIGMAS = 1.282;
/** The standard deviation of a normal distribution, in mean absolute errors. */
export const SIGMAS_PER_ERROR = 1.25;
/** A clock cannot tell less, and nothing may take no time in a plan. */
export const LEAST_RUNTIME_MS = 0.01;

const USUAL_MARGIN_PERCENT = 110;
export const CONTRADICTION_POINTS = 40;
/** Five points up for an overrun and one down for ten calm runs settle where one run in fifty overruns. */
const RAISE_POINTS = 5;
const CALM_RUNS_PER_POINT = 10;
const TRIAL_POINTS = 5;
const MOST_EXTRA_POINTS = 50;

export function newRuntime({ runtime, contradicted }: VariantSpec, floorPercent: number): Runtime {
  const p50Ms = runtime ? Math.max(runtime.p50Ms, LEAST_RUNTIME_MS) : 0;
  const p99Ms = Math.max(runtime?.p99Ms ?? 0, p50Ms);
  return {
    p50Ms,
    p99Ms,
    usualMs: p50Ms,
    window: runtime ? Array(PROFILE_RUNS).fill(p50Ms) : [],
    priorSpread: runtime ? p99Ms / p50Ms : UNKNOWN_SPREAD,
    samples: 0,
    streak: 0,
    marginPercent: floorPercent + (contradicted ? CONTRADICTION_POINTS : 0),
    calmRuns: 0,
    lastRunMs: -NEVER,
    retries: 0,
  };
}

/** `decisive`: the estimate was in doubt, so one faster run overrules it. */
export function learnRuntime(runtime: Runtime, tookMs: number, decisive: boolean): void {
  const band = Math.max(runtime.p50Ms > 0 ? runtime.p99Ms / runtime.p50Ms : 1, LEAST_SHIFT);
  const side = tookMs > runtime.p50Ms * band ? 1 : tookMs < runtime.p50Ms / band ? -1 : 0;
  const afterColdRun = runtime.window.length === 1 && runtime.samples === 1;
  runtime.streak = Math.sign(runtime.streak) === side ? runtime.streak + side : side;
  runtime.samples++;
  if (runtime.window.push(tookMs) > WINDOW) runtime.window.shift();
  if ((decisive || afterColdRun) && tookMs * CLEARLY_FASTER < runtime.p50Ms) restart(runtime, 1);
  else if (Math.abs(runtime.streak) >= SHIFT_RUNS) restart(runtime, SHIFT_RUNS);
  // Trials are too rare to fill the window, so each that is no slower than usual takes some of the old tail away.
  if (decisive && tookMs <= runtime.p50Ms * UNKNOWN_SPREAD) {
    runtime.priorSpread += (Math.min(band, UNKNOWN_SPREAD) - runtime.priorSpread) * TRIAL_GAIN;
  }
  estimate(runtime);
}

function restart(runtime: Runtime, keptRuns: number): void {
  runtime.window = runtime.window.slice(-keptRuns);
  runtime.streak = 0;
}

function estimate(runtime: Runtime): void {
  const sorted = ascending(runtime.window);
  const p50Ms = quantile(sorted, 0.5);
  let spread = runtime.priorSpread;
  if (sorted.length >= SETTLED_RUNS) {
    // The window's own top would be one stall; its 90th percentile is steady, and is extended no further than the top.
    const normal = 1 + (quantile(sorted, 0.9) / p50Ms - 1) * P99_SIGMAS / P90_SIGMAS;
    const seen = Math.min(normal, quantile(sorted, 1) / p50Ms);
    spread += (seen - spread) * sorted.length / WINDOW;
    if (sorted.length === WINDOW) runtime.priorSpread += (seen - runtime.priorSpread) / WINDOW;
    if (runtime.usualMs === 0) runtime.usualMs = p50Ms;
  } else if (runtime.usualMs === 0) spread = Math.max(spread, quantile(sorted, 0.75) / p50Ms);
  runtime.p50Ms = p50Ms;
  runtime.p99Ms = p50Ms * spread;
}

/** The margin corrects forecasts: only a run that outlasts its promise raises it. */
export function adjustMargin(runtime: Runtime, overran: boolean, floorPercent: number, trial = false): void {
  let points = 0;
  if (overran) points = RAISE_POINTS;
  // Trials are too rare to earn the margin back run by run.
  else if (trial) points = -TRIAL_POINTS;
  else if (++runtime.calmRuns >= CALM_RUNS_PER_POINT) points = -1;
  if (points !== 0) runtime.calmRuns = 0;
  runtime.marginPercent = clamp(runtime.marginPercent + points, floorPercent, floorPercent + MOST_EXTRA_POINTS);
}

/**
 * The most that a run should take. Points beyond the usual margin count on the median: stalls raise both p99
 * and the margin, and their product would keep a busy machine idle.
 */
export function safeMs({ p50Ms, p99Ms, marginPercent }: Estimate): number {
  const usual = Math.min(marginPercent, USUAL_MARGIN_PERCENT);
  return (p99Ms * usual + p50Ms * (marginPercent - usual)) / 100;
}

/**
 * The runtime that must fit ahead of a protected frame: p90 times the margin. The tail beyond is weighed as a risk, since
 * a gate at p99 leaves a noisy machine's gaps unused. `high` work is guarded itself, and goes by its median.
 */
export function admittedMs({ p50Ms, p99Ms, marginPercent }: Estimate, rank: Class): number {
  const tailMs = rank <= Class.High ? 0 : (p99Ms - p50Ms) * P90_SIGMAS / P99_SIGMAS;
  return safeMs({ p50Ms, p99Ms: p50Ms + tailMs, marginPercent });
}

/** The variance to weigh risks with. A margin wider than usual widens it. */
export function varianceOf({ p50Ms, p99Ms, marginPercent }: Estimate): number {
  return ((p99Ms - p50Ms + p50Ms * Math.max(marginPercent - USUAL_MARGIN_PERCENT, 0) / 100) / P99_SIGMAS) ** 2;
}

/** How many times its usual runtime a variant takes now. */
export function slowness({ p50Ms, usualMs }: Runtime): number {
  return usualMs > 0 ? Math.max(p50Ms / usualMs, 1) : 1;
}
