/** What a quantum costs: a Kalman filter over base, context and unit cost, starting from the declared figures. */
import type { Work } from "./events.ts";
import { type Estimate, LEAST_RUNTIME_MS, P99_SIGMAS, SIGMAS_PER_ERROR } from "./runtime.ts";
import type { QuantumCost } from "./spec.ts";
import type { Lane } from "./state.ts";

export interface CostEstimate extends QuantumCost {
  /** Of the three costs, in the order base, context, unit; row by row. */
  covariance: number[];
  /** The mean relative error of a prediction. */
  error: number;
  samples: number;
  /** The largest quantum that has run at this level of cost. */
  mostUnits: number;
  /** A fading count of quanta that were far slower than predicted. */
  surprises: number;
}

/** A prediction that is off by this factor says that the level is wrong, not the shape. */
const FAR_OFF = 1.5;
/** Two slow quanta are a stall or a cold start. Three close together are what quanta cost. */
const MOST_SURPRISES = 2;
const SURPRISE_MEMORY = 0.8;
const DOUBT_SIGMAS = 2;
const MOST_DOUBT = 0.75;
const FIRST_ERROR = 0.03;
const LEAST_ERROR = 0.01;
const ERROR_GAIN = 0.05;
/** The share by which a cost may drift from one quantum to the next. */
const DRIFT = 0.01;
/** Reading a token of context costs about this share of making one, where nothing else is known. */
const CONTEXT_SHARE = 0.02;

export function newCost({ baseMs, contextMs, unitMs }: QuantumCost): CostEstimate {
  const cost = { baseMs, contextMs, unitMs: Math.max(unitMs, LEAST_RUNTIME_MS) };
  const [base, context, unit] = scales(cost).map((scale) => (scale / 2) ** 2);
  const covariance = [base, 0, 0, 0, context, 0, 0, 0, unit];
  return { ...cost, covariance, error: FIRST_ERROR, samples: 0, mostUnits: 0, surprises: 0 };
}

/** One quantum cannot tell base from units. Guessing a large base makes the next one larger, which can. */
export function firstCost(units: number, tookMs: number): CostEstimate {
  const cost = newCost({ baseMs: tookMs * 2 / 3, contextMs: 0, unitMs: tookMs / 3 / units });
  return { ...cost, samples: 1, mostUnits: units };
}

export function quantumMs(cost: QuantumCost, context: number, units: number): number {
  return cost.baseMs + context * cost.contextMs + units * cost.unitMs;
}

/** The estimate for a run of a variant: a quantum of `units` where the request has work, else the whole. */
export function estimateOf({ runtimes, cost }: Lane, variant: number, work: Work | undefined, units: number): Estimate {
  const { p50Ms, p99Ms, marginPercent } = runtimes[variant];
  if (!work) return { p50Ms, p99Ms, marginPercent };
  const ms = cost ? quantumMs(cost, work.context, units) : 0;
  return { p50Ms: ms, p99Ms: ms * (1 + (cost?.error ?? 0) * SIGMAS_PER_ERROR * P99_SIGMAS), marginPercent };
}

/** Quanta of one size cannot tell base from units; only a larger one can, and this says how much it may find. */
export function unitDoubtMs({ covariance, unitMs }: CostEstimate): number {
  return Math.min(DOUBT_SIGMAS * Math.sqrt(Math.max(covariance[8], 0)), unitMs * MOST_DOUBT);
}

/** `decisive`: the cost was in doubt, so one faster quantum overrules it. */
export function learnCost(cost: CostEstimate, context: number, units: number, tookMs: number, decisive: boolean): void {
  const predictedMs = quantumMs(cost, context, units);
  const ratio = tookMs / predictedMs;
  const errorMs = tookMs - predictedMs;
  const familiar = units <= cost.mostUnits;
  cost.samples++;
  cost.mostUnits = Math.max(cost.mostUnits, units);
  cost.surprises = ratio > FAR_OFF ? cost.surprises + 1 : cost.surprises * SURPRISE_MEMORY;
  if (ratio < (decisive ? 1 - FIRST_ERROR : 1 / FAR_OFF)) return reopen(cost, ratio, units);
  const shifted = cost.surprises > MOST_SURPRISES;
  if (shifted) reopen(cost, 1, units);
  else if (ratio > FAR_OFF && (familiar || cost.samples === 1)) return;
  // A machine can hold a quantum up but not hurry it, so a slow one is believed less.
  const noiseMs = Math.max(predictedMs * Math.max(cost.error, LEAST_ERROR), shifted ? 0 : errorMs);
  filter(cost, [1, context, units], errorMs, noiseMs ** 2);
  if (familiar) cost.error += (Math.min(Math.abs(ratio - 1), 3 * cost.error + LEAST_ERROR) - cost.error) * ERROR_GAIN;
}

/** Scales the costs, and trusts them no more than declared ones. */
function reopen(cost: CostEstimate, ratio: number, units: number): void {
  const scaled = { baseMs: cost.baseMs * ratio, contextMs: cost.contextMs * ratio, unitMs: cost.unitMs * ratio };
  Object.assign(cost, newCost(scaled), { samples: cost.samples, mostUnits: units });
}

function filter(cost: CostEstimate, inputs: number[], errorMs: number, noise: number): void {
  const { covariance } = cost;
  scales(cost).forEach((scale, i) => covariance[i * 4] += (scale * DRIFT) ** 2);
  const gains = inputs.map((_, row) => inputs.reduce((sum, input, i) => sum + covariance[row * 3 + i] * input, 0));
  const total = gains.reduce((sum, gain, i) => sum + gain * inputs[i], noise);
  covariance.forEach((value, i) => covariance[i] = value - gains[Math.floor(i / 3)] * gains[i % 3] / total);
  const step = errorMs / total;
  cost.baseMs = Math.max(cost.baseMs + gains[0] * step, 0);
  cost.contextMs = Math.max(cost.contextMs + gains[1] * step, 0);
  cost.unitMs = Math.max(cost.unitMs + gains[2] * step, cost.unitMs / 4, LEAST_RUNTIME_MS / 100);
}

/** The size that each cost can be expected to have, also where it was declared as 0. */
function scales({ baseMs, contextMs, unitMs }: QuantumCost): number[] {
  return [Math.max(baseMs, unitMs), Math.max(contextMs, unitMs * CONTEXT_SHARE), unitMs];
}
