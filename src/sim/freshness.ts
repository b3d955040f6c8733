/** How fresh a stream's results were. A result is usable from its delivery until its capture plus the max age. */
import { CLASSES } from "../config/core_spec.ts";
import { ascending, quantile } from "../core/numbers.ts";
import { CLASS_WEIGHTS } from "../core/weights.ts";
import type { Delivery, StreamTrace, Trace } from "./trace.ts";

/** Every policy starts with nothing, so the start says nothing about any of them. */
export const WARM_UP_MS = 500;
/** The held result's age is sampled this many times. */
const AGE_SAMPLES = 4096;

export interface Span {
  fromMs: number;
  toMs: number;
}

export interface StreamFigures {
  stream: string;
  class: string;
  /** The share of time with no usable result. Absent without a max age, like `longestGapMs`. */
  stalePermille?: number;
  longestGapMs?: number;
  /** The share of periods in which a usable result arrived. */
  coveragePercent?: number;
  /** Of the result that the consumer holds. Absent where it never held one. */
  ageP50Ms?: number;
  ageP99Ms?: number;
  offered: number;
  results: number;
  resultsPerS: number;
  /** Results delivered after their deadline. */
  late: number;
  refusals: Record<string, number>;
  /** Results by variant. */
  variants: Record<string, number>;
}

export interface Figures {
  policy: string;
  /** The sum of the streams' stale ‰, each times its class's weight. */
  weightedStale: number;
  /** Shares of the duration, summed over slots. Absent where the accelerator cannot be seen. */
  busyPercent?: number;
  obsoletePercent?: number;
  streams: StreamFigures[];
}

/** The spans within `within` in which no result is usable. */
export function staleSpans(deliveries: Delivery[], maxAgeMs: number, within: Span): Span[] {
  const spans: Span[] = [];
  let freshUntilMs = within.fromMs;
  for (const { captureMs, deliveredMs } of inOrder(deliveries)) {
    if (deliveredMs >= within.toMs) break;
    if (captureMs + maxAgeMs <= deliveredMs) continue;
    if (deliveredMs > freshUntilMs) spans.push({ fromMs: freshUntilMs, toMs: deliveredMs });
    freshUntilMs = Math.max(freshUntilMs, captureMs + maxAgeMs);
  }
  if (freshUntilMs < within.toMs) spans.push({ fromMs: freshUntilMs, toMs: within.toMs });
  return spans;
}

export function stalePermille(deliveries: Delivery[], maxAgeMs: number, within: Span): number {
  return permilleOf(staleSpans(deliveries, maxAgeMs, within), within);
}

/** The age of the newest result held, at `count` evenly spaced times. NaN before the first. */
export function heldAges(deliveries: Delivery[], { fromMs, toMs }: Span, count: number): number[] {
  const ordered = inOrder(deliveries);
  let next = 0;
  let newestMs = -Infinity;
  return Array.from({ length: count }, (_, i) => {
    const atMs = fromMs + (toMs - fromMs) * (i + 0.5) / count;
    while (ordered[next]?.deliveredMs <= atMs) newestMs = Math.max(newestMs, ordered[next++].captureMs);
    return newestMs > -Infinity ? atMs - newestMs : NaN;
  });
}

/** The part of a run that is judged. */
export function judgedSpan(durationMs: number): Span {
  return { fromMs: Math.min(WARM_UP_MS, durationMs / 2), toMs: durationMs };
}

export function figuresOf({ policy, durationMs, streams, runs }: Trace): Figures {
  const figures = streams.map((stream) => streamFigures(stream, durationMs));
  const percent = (some: Trace["runs"]): number | undefined =>
    runs.length > 0 ? 100 * some.reduce((sum, run) => sum + run.endMs - run.startMs, 0) / durationMs : undefined;
  const weight = (index: number): number => CLASS_WEIGHTS[CLASSES[streams[index].source.class]];
  return {
    policy,
    weightedStale: figures.reduce((sum, { stalePermille = 0 }, index) => sum + stalePermille * weight(index), 0),
    busyPercent: percent(runs),
    obsoletePercent: percent(runs.filter((run) => run.obsolete)),
    streams: figures,
  };
}

function streamFigures({ source, offered, refusals, ...trace }: StreamTrace, durationMs: number): StreamFigures {
  const { maxAgeMs, deadlineMs = Infinity } = source;
  const within = judgedSpan(durationMs);
  const deliveries = trace.deliveries.filter(({ deliveredMs }) => deliveredMs <= durationMs);
  const ages = ascending(heldAges(deliveries, within, AGE_SAMPLES).filter((age) => age >= 0));
  const variants = Map.groupBy(deliveries.filter(({ variant }) => variant), ({ variant }) => variant!);
  return {
    stream: source.label,
    class: source.class,
    ...(maxAgeMs !== undefined && {
      stalePermille: stalePermille(deliveries, maxAgeMs, within),
      longestGapMs: staleSpans(deliveries, maxAgeMs, within).reduce((ms, span) => Math.max(ms, lengthMs(span)), 0),
      coveragePercent: source.periodMs &&
        coveragePercent(deliveries, source.periodMs, source.phaseMs, maxAgeMs, within),
    }),
    ...(ages.length > 0 && { ageP50Ms: quantile(ages, 0.5), ageP99Ms: quantile(ages, 0.99) }),
    offered,
    results: deliveries.length,
    resultsPerS: 1000 * deliveries.length / durationMs,
    late: deliveries.filter(({ captureMs, deliveredMs }) => deliveredMs - captureMs > deadlineMs).length,
    refusals,
    variants: Object.fromEntries([...variants].map(([variant, some]) => [variant, some.length])),
  };
}

function coveragePercent(
  deliveries: Delivery[],
  periodMs: number,
  phaseMs: number,
  maxAgeMs: number,
  within: Span,
): number | undefined {
  const windowOf = (ms: number): number => Math.floor((ms - phaseMs) / periodMs);
  const [first, end] = [windowOf(within.fromMs) + 1, windowOf(within.toMs)];
  const usable = deliveries.filter(({ captureMs, deliveredMs }) => deliveredMs < captureMs + maxAgeMs);
  const covered = new Set(usable.map(({ deliveredMs }) => windowOf(deliveredMs)).filter((w) => w >= first && w < end));
  return end > first ? 100 * covered.size / (end - first) : undefined;
}

function inOrder(deliveries: Delivery[]): Delivery[] {
  return deliveries.toSorted((a, b) => a.deliveredMs - b.deliveredMs);
}

/** The share of `within` that the spans take. */
export function permilleOf(spans: Span[], within: Span): number {
  return 1000 * spans.reduce((sum, span) => sum + lengthMs(span), 0) / lengthMs(within);
}

export const lengthMs = ({ fromMs, toMs }: Span): number => toMs - fromMs;
