/** Whether the governor is worth having, in plain words. */
import type { Figures, StreamFigures } from "./freshness.ts";

export interface Verdict {
  kind: "not_needed" | "helps" | "no_gain" | "worse" | "no_contract";
  text: string;
}

/** A difference of less than this is within what two runs of one policy differ by. */
const NEGLIGIBLE_PERMILLE = 10;
/** Likewise for the ratio of two weighted sums, or of two rates. */
const NOTABLE_RATIO = 0.8;

/** Compares `vig` with one baseline on the same streams. */
export function verdict(baseline: Figures, vig: Figures): Verdict {
  const pairs = baseline.streams.map((before, index) => ({ before, after: vig.streams[index] }));
  const judged = pairs.filter(({ before }) => before.stalePermille !== undefined);
  if (judged.length === 0) {
    return { kind: "no_contract", text: "No model has a max_age_ms, so there is no freshness to compare." };
  }
  if (judged.every(({ before }) => before.stalePermille! <= NEGLIGIBLE_PERMILLE)) {
    const text = `You do not need a governor: with ${baseline.policy} clients, every stream is fresh ` +
      `at least ${100 - NEGLIGIBLE_PERMILLE / 10} % of the time.`;
    return { kind: "not_needed", text };
  }
  const gains = pairs.flatMap(({ before, after }) => change(before, after, 1));
  const losses = pairs.flatMap(({ before, after }) => change(before, after, -1));
  const details = (gains.length ? ` Better: ${gains.join("; ")}.` : "") +
    (losses.length ? ` Worse: ${losses.join("; ")}.` : "");
  const sums = `class-weighted stale time is ${Math.round(vig.weightedStale)}, ` +
    `against ${Math.round(baseline.weightedStale)} with ${baseline.policy}.${details}`;
  if (vig.weightedStale <= baseline.weightedStale * NOTABLE_RATIO) return { kind: "helps", text: `vig helps: ${sums}` };
  if (baseline.weightedStale <= vig.weightedStale * NOTABLE_RATIO) {
    return { kind: "worse", text: `vig does worse: ${sums}` };
  }
  return { kind: "no_gain", text: `vig makes little difference: ${sums}` };
}

/** What changed for the better (`sign` 1) or the worse (-1), if it is worth a word. */
function change(before: StreamFigures, after: StreamFigures, sign: 1 | -1): string[] {
  if (before.stalePermille === undefined) {
    const [less, more] = sign === 1 ? [before, after] : [after, before];
    if (less.resultsPerS >= more.resultsPerS * NOTABLE_RATIO) return [];
    return [`${before.stream} ${before.resultsPerS.toFixed(1)} → ${after.resultsPerS.toFixed(1)} results a second`];
  }
  if (sign * (before.stalePermille - after.stalePermille!) <= NEGLIGIBLE_PERMILLE) return [];
  return [`${before.stream} ${Math.round(before.stalePermille)} → ${Math.round(after.stalePermille!)} ‰ stale`];
}
