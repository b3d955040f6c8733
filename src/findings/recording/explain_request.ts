/** Why one request went as it did. Every sentence rests on what was recorded. */
import type { Span } from "../../sim/freshness.ts";
import { duration } from "../duration.ts";
import { subjectOf } from "../format.ts";
import { printable } from "../printable.ts";
import type { History, Request, Stay } from "./history.ts";

/** A shorter pause between two runs is a hand-off, not a decision. */
export const IDLE_MS = 1;

/** Another request's stay, or none, while this one waited. */
interface Meanwhile extends Span {
  request?: Request;
  variant?: string;
}

export interface RequestExplanation {
  request: Request;
  why: string;
  meanwhile: Meanwhile[];
}

export function explainRequest(history: History, request: Request): RequestExplanation {
  const toMs = request.stays[0]?.startMs ?? request.endMs ?? history.toMs;
  const meanwhile = request.arrivalMs === undefined ? [] : activity(history, { fromMs: request.arrivalMs, toMs });
  return { request, why: `${cause(request)}${blame(history, request, meanwhile)}`, meanwhile };
}

/** Every stay that touches `span`, oldest first. */
export function staysWithin(history: History, { fromMs, toMs }: Span): (Required<Stay> & { request: Request })[] {
  return history.requests
    .flatMap((request) => request.stays.map((stay) => ({ ...stay, endMs: stay.endMs ?? history.toMs, request })))
    .filter(({ startMs, endMs }) => startMs < toMs && endMs > fromMs).sort((a, b) => a.startMs - b.startMs);
}

/** What the accelerator did during `span`, pauses included. */
function activity(history: History, span: Span): Meanwhile[] {
  const rows: Meanwhile[] = [];
  let busyUntilMs = span.fromMs;
  const pauseUntil = (toMs: number): void => {
    if (toMs - busyUntilMs >= IDLE_MS) rows.push({ fromMs: busyUntilMs, toMs });
  };
  for (const { startMs, endMs, request, variant } of staysWithin(history, span)) {
    pauseUntil(startMs);
    rows.push({ fromMs: Math.max(startMs, span.fromMs), toMs: Math.min(endMs, span.toMs), request, variant });
    busyUntilMs = Math.max(busyUntilMs, endMs);
  }
  pauseUntil(span.toMs);
  return rows;
}

function cause(request: Request): string {
  const { outcome, by, detail, arrivalMs, captureMs, maxAgeMs, endMs = NaN, stays } = request;
  if (outcome === undefined) return `It was still ${stays.length > 0 ? "running" : "waiting"} when the recording ends.`;
  if (arrivalMs === undefined) {
    return detail ? `It never reached its lane: ${printable(detail)}.` : "Its arrival is not in the recording.";
  }
  const age = duration(endMs - captureMs!);
  const limit = maxAgeMs === undefined ? "" : `, and its max age is ${duration(maxAgeMs)}`;
  const other = by === undefined ? "another request" : `request ${by}`;
  switch (outcome) {
    case "ok":
      return `It was answered ${age} after capture${limit}.`;
    case "obsolete":
      return `It expired while it ran: the answer came ${age} after capture${limit}.`;
    case "superseded":
      return `It gave way to ${other}, a newer frame of its stream, as policy latest asks.`;
    case "stale":
      return staleCause(arrivalMs - captureMs!, endMs - captureMs!, maxAgeMs ?? Infinity);
    case "queue_full":
      return `Its lane was full, with a queue.capacity of ${request.capacity}${by ? `, when ${other} came` : ""}.`;
    case "cancelled":
      return "Its client hung up or cancelled the call.";
    case "backend_error":
      return "The backend answered with an error of its own, which the client received unchanged.";
    default:
      return `vig ended it: ${printable(detail ?? outcome)}.`;
  }
}

function staleCause(onArrivalMs: number, ageMs: number, maxAgeMs: number): string {
  const limit = `its max age is ${duration(maxAgeMs)}`;
  if (onArrivalMs >= maxAgeMs) {
    return `It was ${duration(onArrivalMs)} old on arrival, and ${limit}. The delay arose before vig.`;
  }
  const age = `It was ${duration(ageMs)} old (${duration(onArrivalMs)} on arrival), and ${limit}.`;
  return ageMs >= maxAgeMs
    ? age
    : `${age}\nBy the model's recent runs, the ${duration(maxAgeMs - ageMs)} left were too few for a result.`;
}

/** Names what took most of the wait. */
function blame(history: History, request: Request, meanwhile: Meanwhile[]): string {
  const totals = [...Map.groupBy(meanwhile, (row) => row.request?.model)]
    .map(([, rows]) => ({ last: rows.at(-1)!, ms: rows.reduce((sum, row) => sum + row.toMs - row.fromMs, 0) }));
  const most = totals.sort((a, b) => b.ms - a.ms)[0];
  if (!most || most.ms < IDLE_MS) return "";
  const named = (other: Request): string => `${subjectOf({ model: other.model ?? "?" })} (${other.class ?? "?"})`;
  const lead = `\nFor ${duration(most.ms)} of its wait the accelerator`;
  if (most.last.request) return `${lead} ran ${named(most.last.request)}.`;
  const next = staysWithin(history, { fromMs: most.last.toMs, toMs: Infinity })[0]?.request;
  return `${lead} was kept free${next && next !== request ? `; the next to run was ${named(next)}` : ""}.`;
}
