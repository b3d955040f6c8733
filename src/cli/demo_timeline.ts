/** A moment of a run in a terminal: what the accelerator worked on, and when each stream was stale. */
import { styleText } from "node:util";
import { type Span, staleSpans } from "../sim/freshness.ts";
import type { Trace } from "../sim/trace.ts";

const COLOURS = ["cyan", "magenta", "yellow", "blue", "gray"] as const;
const FRESH = "█";
const STALE = "·";
const ACCELERATOR = "accelerator";

export function timelineKey(): string {
  return `${styleText("green", FRESH)} a fresh result is held   ${styleText("red", STALE)} stale   ` +
    "letters: whose work is running";
}

/** Each of the `cells` columns shows the instant in its middle. A stream's letter is the first of its name. */
export function timeline({ streams, runs }: Trace, span: Span, cells: number): string {
  const instants = Array.from({ length: cells }, (_, i) => span.fromMs + (span.toMs - span.fromMs) * (i + 0.5) / cells);
  const colourOf = (stream: number) => COLOURS[stream % COLOURS.length];
  const width = Math.max(ACCELERATOR.length, ...streams.map(({ source }) => source.label.length));

  const work = instants.map((atMs) => {
    const run = runs.find(({ startMs, endMs }) => startMs <= atMs && atMs < endMs);
    return run ? styleText(colourOf(run.stream), streams[run.stream].source.label[0]) : " ";
  });
  const bands = streams.flatMap(({ source: { label, maxAgeMs }, deliveries }, index) => {
    if (maxAgeMs === undefined) return [];
    const stale = staleSpans(deliveries, maxAgeMs, span);
    const band = instants.map((atMs) =>
      stale.some(({ fromMs, toMs }) => fromMs <= atMs && atMs < toMs)
        ? styleText("red", STALE)
        : styleText("green", FRESH)
    );
    return [`${styleText(colourOf(index), label.padEnd(width))}  ${band.join("")}`];
  });
  return [`${ACCELERATOR.padEnd(width)}  ${work.join("")}`, ...bands].map((line) => `  ${line}`).join("\n");
}
