/** The figures of several policies side by side, as cells, for the terminal and the report alike. */
import type { Figures, StreamFigures } from "./freshness.ts";

export interface Comparison {
  title: string;
  head: string[];
  rows: string[][];
}

function cell(value: number | undefined, digits = 0): string {
  return value === undefined ? "-" : value.toFixed(digits);
}

/** The headline comes first. The first two columns are text, and hold the user's names. */
export function comparisons(policies: Figures[]): Comparison[] {
  const head = ["stream", "class", ...policies.map(({ policy }) => policy)];
  const byStream = (text: (stream: StreamFigures) => string): string[][] =>
    policies[0].streams.map((
      row,
      index,
    ) => [row.stream, row.class, ...policies.map(({ streams }) => text(streams[index]))]);
  const total = (name: string, text: (figures: Figures) => string): string[] => [name, "", ...policies.map(text)];
  const tables = [
    {
      title: "Stale time, ‰ (the share of time with no usable result)",
      rows: [...byStream((s) => cell(s.stalePermille)), total("weighted by class", (f) => cell(f.weightedStale))],
    },
    { title: "Results a second", rows: byStream((s) => cell(s.resultsPerS, 1)) },
    { title: "Longest gap, ms", rows: byStream((s) => cell(s.longestGapMs)) },
    { title: "Age of the held result, ms (p50/p99)", rows: byStream((s) => `${cell(s.ageP50Ms)}/${cell(s.ageP99Ms)}`) },
  ];
  if (policies.some(({ streams }) => streams.some(({ variants }) => Object.keys(variants).length > 1))) {
    tables.push({ title: "Results by variant", rows: byStream(variantShares) });
  }
  if (policies.some(({ busyPercent }) => busyPercent !== undefined)) {
    const rows = [
      total("busy", (f) => cell(f.busyPercent)),
      total("on obsolete results", (f) => cell(f.obsoletePercent)),
    ];
    tables.push({ title: "Accelerator time, % of one slot", rows });
  }
  return tables.map((table) => ({ ...table, head }));
}

function variantShares({ variants, results }: StreamFigures): string {
  return Object.entries(variants).map(([name, count]) => `${name} ${cell(100 * count / results)} %`).join(", ") || "-";
}
