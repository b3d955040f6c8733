/** A quantum's cost, fitted to timed quanta. */
import { median } from "../core/numbers.ts";
import type { QuantumCost } from "../core/spec.ts";

export interface TimedQuantum {
  units: number;
  context: number;
  ms: number;
}

/** `short` and `long` ran with a short and a long prompt. Medians keep a cold start or a stall out of the fit. */
export function fitCost(short: TimedQuantum[], long: TimedQuantum[] = []): QuantumCost {
  const points = [...Map.groupBy(short, ({ units }) => units)].map(([units, same]) => ({
    units,
    ms: median(same.map(({ ms }) => ms)),
  }));
  const slopes = points.flatMap((a) =>
    points.filter((b) => b.units > a.units).map((b) => (b.ms - a.ms) / (b.units - a.units))
  );
  const perUnitMs = median(points.map(({ units, ms }) => ms / units));
  // Where only one size fitted between the frames, charging all to the units errs on the safe side for larger ones.
  const unitMs = slopes.length ? Math.min(Math.max(median(slopes), MIN_UNIT_MS), perUnitMs) : perUnitMs;
  const fixed = (quanta: TimedQuantum[]): { ms: number; context: number } => ({
    ms: median(quanta.map(({ units, ms }) => ms - units * unitMs)),
    context: median(quanta.map(({ context }) => context)),
  });
  const [low, high] = [fixed(short), fixed(long)];
  const contextMs = high.context > low.context ? Math.max(0, (high.ms - low.ms) / (high.context - low.context)) : 0;
  return { baseMs: Math.max(0, low.ms - low.context * contextMs), contextMs, unitMs };
}

/** A rate must stay finite, even where further rows are as good as free. */
const MIN_UNIT_MS = 0.001;
