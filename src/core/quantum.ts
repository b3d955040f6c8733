/** What a quantum costs: a Kalman filter over base, context and unit cost, starting from the declared figures. */
import { LEAST_RUNTIME_MS, P99_SIGMAS } from "./runtime.ts";
import type { QuantumCost } from "./spec.ts";
import { clamp } from "./state.ts";

export interface CostEstimate extends QuantumCost {
  /** Of the three costs, in the order base, context, unit; row by row. */
  covariance: number[];
  /** The mean relative error of a prediction. */
  error: number;
  samples: number;
  /** The largest quantum that has run. */
  mostUnits: number;
  /** Quanta in a row that were far slower than predicted. */
  surprises: number;
}

/** A prediction that is off by this factor says that the level is wrong, not the shape. */
const FAR_OFF = 1.5;
/** Fewer slow quanta in a row than this are a stall or a cold start. */
const SHIFT_RUNS = 2;
const FIRST_ERROR = 0.03;
const ERROR_GAIN = 0.05;
/** The share by which a cost may drift from one quantum to the next. */
const DRIFT = 0.005;
/** Reading a token of context costs about this share of making one, where nothing else is known. */
const CONTEXT_SHARE = 0.02;
/** The standard deviation of a normal distribution, in mean absolute errors. */
const SIGMAS_PER_ERROR = 1.25;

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

/** p99 / p50 of a quantum. */
export function costSpread(cost: CostEstimate): number {
  return 1 + cost.error * SIGMAS_PER_ERROR * P99_SIGMAS;
}

export function learnCost(cost: CostEstimate, context: number, units: number, tookMs: number): void {
  const predictedMs = quantumMs(cost, context, units);
  const ratio = tookMs / predictedMs;
  const familiar = units <= cost.mostUnits;
  cost.samples++;
  cost.mostUnits = Math.max(cost.mostUnits, units);
  cost.surprises = ratio > FAR_OFF ? cost.surprises + 1 : 0;
  if (ratio < 1 / FAR_OFF || cost.surprises >= SHIFT_RUNS) return rescale(cost, ratio);
  if (ratio > FAR_OFF && (familiar || cost.samples === 1)) return;
  filter(cost, [1, context, units], tookMs - predictedMs, (predictedMs * Math.max(cost.error, 0.01)) ** 2);
  if (familiar) cost.error += (Math.abs(ratio - 1) - cost.error) * ERROR_GAIN;
}

function rescale(cost: CostEstimate, ratio: number): void {
  const scaled = { baseMs: cost.baseMs * ratio, contextMs: cost.contextMs * ratio, unitMs: cost.unitMs * ratio };
  Object.assign(cost, newCost(scaled), { samples: cost.samples, mostUnits: cost.mostUnits });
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
  cost.unitMs = clamp(cost.unitMs + gains[2] * step, Math.max(cost.unitMs / 4, LEAST_RUNTIME_MS / 100), Infinity);
}

/** The size that each cost can be expected to have, also where it was declared as 0. */
function scales({ baseMs, contextMs, unitMs }: QuantumCost): number[] {
  return [Math.max(baseMs, unitMs), Math.max(contextMs, unitMs * CONTEXT_SHARE), unitMs];
}
