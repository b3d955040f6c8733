/** What the governor is told about a request, whichever door it came through. */
import type { Arrival } from "../core/events.ts";
import type { Hints } from "../oip/hints.ts";
import { invalid, type Metadata } from "../oip/status.ts";
import type { Entry } from "./catalog.ts";

/** The client's side of one call. */
export interface Caller {
  /** Names the connection, such as `127.0.0.1:51234`. */
  readonly peer: string;
  /** What goes on to the backend. */
  readonly metadata: Metadata;
  /** May load and unload models, and change trace and log settings. */
  readonly admin: boolean;
  /** The client's own timeout, on the clock of `performance.now()`. */
  readonly timeoutAtMs?: number;
  /** When the first byte came, where that was before the request is handed to the gateway. */
  readonly arrivalMs?: number;
  /** The request follows `ModelStreamInfer`'s rules, not `ModelInfer`'s. */
  readonly streaming?: boolean;
}

export interface Ticket extends Omit<Arrival, "type" | "id" | "model" | "stream" | "work"> {
  readonly entry: Entry;
  /** The stream's id, its sequence or its connection. */
  readonly stream: string;
  /** The client's own id for the request, or "". */
  readonly requestId: string;
  /** When its first byte came. */
  readonly arrivalMs: number;
}

/** Throws a `StatusError` where the request asks for a variant that may not run. */
export function ticketFor(entry: Entry, caller: Caller, hints: Hints, requestId: string, arrivalMs: number): Ticket {
  const wallClock = hints.ageMs === undefined && hints.captureUnixMs !== undefined;
  const sequence = hints.sequence && `sequence ${hints.sequence}`;
  return {
    entry,
    stream: sequence ?? hints.streamId ?? caller.peer,
    named: (sequence ?? hints.streamId) !== undefined,
    requestId,
    arrivalMs,
    captureMs: wallClock ? performance.now() - (Date.now() - hints.captureUnixMs!) : arrivalMs - (hints.ageMs ?? 0),
    wallClock: wallClock || undefined,
    maxAgeMs: hints.maxAgeMs,
    deadlineMs: hints.deadlineMs,
    timeoutAtMs: caller.timeoutAtMs,
    variant: pinnedVariant(entry, hints.variant),
    ordered: sequence !== undefined || undefined,
    probe: hints.probe,
  };
}

function pinnedVariant({ model, pinned }: Entry, wanted: string | undefined): number | undefined {
  const index = wanted === undefined ? pinned : model.approved.findIndex((variant) => variant.id === wanted);
  if (index === -1) {
    const approved = model.approved.map((variant) => variant.id).join(", ");
    throw invalid(`that is no approved variant of "${model.name}"; approved: ${approved}`);
  }
  if (pinned !== undefined && pinned !== index) {
    throw invalid("vig_variant contradicts the variant in the model's name");
  }
  return index;
}
