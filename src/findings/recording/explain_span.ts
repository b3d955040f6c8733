/** What happened in a span of time: to each stream, on the accelerator, and around them. */
import { CLASSES } from "../../config/core_spec.ts";
import { lengthMs, permilleOf, type Span, staleSpans, WARM_UP_MS } from "../../sim/freshness.ts";
import { explainRequest, type RequestExplanation, staysWithin } from "./explain_request.ts";
import type { History, Incident, Request } from "./history.ts";

export interface StreamSummary {
  model?: string;
  stream?: string;
  outcomes: Record<string, number>;
  /** Both are absent without a max age. They cover the time in which the stream was sending. */
  stalePermille?: number;
  longestGap?: Span;
}

export interface SpanExplanation extends Span {
  streams: StreamSummary[];
  /** For each model, the start and end of each of its stays on the accelerator. */
  runs: { model: string; stays: [number, number][] }[];
  incidents: Incident[];
  /** The request that best shows what went wrong, if anything did. */
  example?: RequestExplanation;
}

const rankOf = (requests: Request[]): number => CLASSES[requests.at(-1)!.class ?? "best_effort"];

export function explainSpan(history: History, asked: Span): SpanExplanation {
  const span = { fromMs: Math.max(asked.fromMs, history.fromMs), toMs: Math.min(asked.toMs, history.toMs) };
  const within = (atMs = NaN): boolean => atMs >= span.fromMs && atMs <= span.toMs;
  const ended = history.requests.filter((request) => request.outcome !== undefined);
  const streams = [...Map.groupBy(ended, ({ model, stream }) => JSON.stringify([model, stream])).values()]
    .filter((requests) => requests.some(({ endMs }) => within(endMs)))
    .sort((a, b) => rankOf(a) - rankOf(b))
    .map((all) => {
      const requests = all.filter(({ endMs }) => within(endMs));
      return { requests, summary: { ...outcomesOf(requests), ...freshness(all, span) } };
    });
  const example = streams.map(({ requests, summary }) => behindGap(requests, summary.longestGap)).find(Boolean) ??
    streams.flatMap(({ requests }) => requests.findLast(({ outcome }) => outcome !== "ok") ?? [])[0];
  return {
    ...span,
    streams: streams.map(({ summary }) => summary),
    runs: [...Map.groupBy(staysWithin(history, span), ({ request }) => request.model ?? "?")].map(([model, stays]) => ({
      model,
      stays: stays.map(({ startMs, endMs }) => [Math.max(startMs, span.fromMs), Math.min(endMs, span.toMs)]),
    })),
    incidents: history.incidents.filter(({ atMs }) => within(atMs)),
    example: example && explainRequest(history, example),
  };
}

function outcomesOf(requests: Request[]): StreamSummary {
  const [{ model, stream }] = requests;
  const groups = [...Map.groupBy(requests, ({ outcome }) => outcome!)];
  return { model, stream, outcomes: Object.fromEntries(groups.map(([outcome, some]) => [outcome, some.length])) };
}

function freshness(requests: Request[], span: Span): Pick<StreamSummary, "stalePermille" | "longestGap"> {
  const { maxAgeMs, endMs } = requests.at(-1)!;
  const firstMs = requests[0].arrivalMs ?? requests[0].endMs!;
  const sending = { fromMs: Math.max(span.fromMs, firstMs + WARM_UP_MS), toMs: Math.min(span.toMs, endMs!) };
  if (maxAgeMs === undefined || sending.toMs <= sending.fromMs) return {};
  const deliveries = requests.filter(({ outcome, captureMs }) => outcome === "ok" && captureMs !== undefined)
    .map(({ captureMs, endMs }) => ({ captureMs: captureMs!, deliveredMs: endMs! }));
  const gaps = staleSpans(deliveries, maxAgeMs, sending).sort((a, b) => lengthMs(b) - lengthMs(a));
  return {
    stalePermille: permilleOf(gaps, sending),
    longestGap: gaps[0],
  };
}

/** The first request whose result, had it come in time, would have kept the gap from opening; else the next one. */
function behindGap(requests: Request[], gap: Span | undefined): Request | undefined {
  return gap && requests.find(({ captureMs = NaN, maxAgeMs = NaN }) => captureMs + maxAgeMs > gap.fromMs);
}
