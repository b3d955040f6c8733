/** How the sections print what they measured. */
import { table } from "../../src/cli/output.ts";
import { quantile as ofSorted } from "../../src/core/numbers.ts";

export function quantile(values: number[], share: number): number {
  return ofSorted(Float64Array.from(values).sort(), share);
}

export interface Spread {
  p50: number;
  p99: number;
}

export function spread(values: number[]): Spread {
  return { p50: quantile(values, 0.5), p99: quantile(values, 0.99) };
}

export function added(through: Spread, direct: Spread): Spread {
  return { p50: through.p50 - direct.p50, p99: through.p99 - direct.p99 };
}

export function pair({ p50, p99 }: Spread): string {
  return `${p50.toFixed(2)} / ${p99.toFixed(2)}`;
}

export async function printTable(title: string, head: string[], rows: string[][]): Promise<void> {
  console.log(`${title}\n${await table(head, rows)}\n`);
}

/** A miss is a result like any other, so it does not change the exit status. */
export function printTarget(what: string, value: number, limit: number, unit: string): void {
  console.log(`${value <= limit ? "met   " : "MISSED"}  ${what}: ${value.toFixed(2)} ${unit}, at most ${limit}`);
}

/** A ratio to a reference that noise has pushed to zero or below says nothing. */
export function printRatio(what: string, value: number, reference: number, limit: number): void {
  if (reference > 0) printTarget(what, value / reference, limit, "×");
  else console.log(`unclear ${what}: the reference was lost in noise; time for longer`);
}

export async function timeMs(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}
