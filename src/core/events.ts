/** What goes into the core and what comes out. Plain JSON. Times are milliseconds on the caller's monotonic clock. */
import type { CoreSpec } from "./spec.ts";

/** A whole request is here. An unfinished upload is unknown to the core. */
export interface Arrival {
  type: "arrive";
  /** Unique and rising. */
  id: number;
  model: number;
  /** Unique within the model. */
  stream: number;
  /** False where the stream is only a connection, which several cameras may share. */
  named: boolean;
  captureMs: number;
  /** `captureMs` rests on the client's wall clock, which may be wrong. */
  wallClock?: boolean;
  maxAgeMs?: number;
  deadlineMs?: number;
  /** The client's own timeout: at this time it hears `deadline`, running or not. */
  timeoutAtMs?: number;
  /** The pinned variant. */
  variant?: number;
  /** A step of a sequence: one at a time, in order, on one variant, never superseded or stale. */
  ordered?: boolean;
  /** A measurement: the lowest class, in room that nobody needs, and no part of any stream's forecast. */
  probe?: boolean;
  /** Set where the request may run in quanta. */
  work?: Work;
}

/** Tokens or rows. */
export interface Work {
  /** At most this many are left. */
  units: number;
  /** Tokens that the next quantum must read first; 0 for rows. */
  context: number;
  /** The next quantum cannot be smaller than this. Absent: the model's `minUnits`. */
  least?: number;
}

/** The backend is known to have ended what `run` started. Exactly one follows each `run`. */
export interface Done {
  type: "done";
  id: number;
  /** A failed call teaches no runtime. */
  ok: boolean;
  /** The units that this quantum really did. */
  units?: number;
  /** Set where the request needs a further quantum. */
  rest?: Work;
}

export type Event =
  | Arrival
  | Done
  /** The client has gone or has been answered. A running request keeps its slot until `done`. */
  | { type: "cancel"; id: number }
  /** Endpoints start up. While one is down, its waiting and new requests hear `backend_unavailable`. */
  | { type: "endpoint"; endpoint: number; up: boolean }
  /** Waiting and running requests, and all that was learned, stay. */
  | { type: "configure"; spec: CoreSpec }
  /** The wake-up time has come. */
  | { type: "tick" };

export type Refusal = "superseded" | "stale" | "queue_full" | "backend_unavailable" | "backend_timeout" | "deadline";

export interface Run {
  type: "run";
  id: number;
  variant: number;
  /** The size of the quantum, for a request with `work`. */
  units?: number;
  /** The capture time as the core believes it. */
  captureMs: number;
  /** A result delivered after this is obsolete. */
  expiresMs?: number;
  clockSuspect?: boolean;
}

/** Something that an operator should hear of. */
export interface Notice {
  type: "notice";
  kind:
    | "needs_stream_ids"
    | "clock_suspect"
    | "client_backlog"
    | "faster_than_contract"
    | "silent"
    | "starved"
    | "slowdown"
    | "trial"
    | "no_room"
    | "cost_corrected";
  model: number;
  stream?: number;
  /** The figures behind it, each name ending in its unit. */
  figures: Record<string, number>;
}

export type Action =
  | Run
  | Notice
  /** Answer the client. For a running request this frees the client, not the slot. `by` is the request that caused it. */
  | { type: "refuse"; id: number; reason: Refusal; by?: number }
  /** This waiting request will probably run next: get its bytes to the backend. */
  | { type: "stage"; id: number }
  /** The request has run far past its plan and no longer holds its slot. Its `done` may still come. */
  | { type: "quarantine"; id: number; endpoint: number };
