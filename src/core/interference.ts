/** How runs that share the accelerator slow each other. */
import type { CoreSpec } from "./spec.ts";
import type { Moment, Running, State } from "./state.ts";

/** How models affect each other, as a table by `model × count + beside`. */
export interface Interference {
  count: number;
  /** How many times as long the model takes. Infinite where the two may not run together. */
  factors: Float64Array;
}

export function interference({ models, slowdowns, noCorun, slots }: CoreSpec): Interference {
  const count = slots > 1 ? models.length : 0;
  const factors = new Float64Array(count * count).fill(1);
  for (const { model, beside, factor } of slowdowns) factors[model * count + beside] = Math.max(factor, 1);
  for (const [a, b] of noCorun) factors[a * count + b] = factors[b * count + a] = Infinity;
  return { count, factors };
}

export function holdsSlot(running: Running): boolean {
  return !running.quarantined && !running.queued;
}

/** How many times as long `running` takes beside what else runs now. */
export function slowdownOf(state: State, { count, factors }: Interference, running: Running): number {
  let factor = 1;
  if (count === 0) return factor;
  for (const other of state.running) {
    const pair = other !== running && holdsSlot(other)
      ? factors[running.request.model * count + other.request.model]
      : 1;
    if (pair < Infinity) factor += pair - 1;
  }
  return factor;
}

/** Brings every run's progress up to now. Call before the set of runs changes. */
export function advance({ state, nowMs }: Moment, table: Interference): void {
  for (const running of state.running) {
    if (!running.queued) running.progressMs += (nowMs - running.progressAtMs) / slowdownOf(state, table, running);
    running.progressAtMs = nowMs;
  }
}
