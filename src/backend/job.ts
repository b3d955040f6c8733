/** The seam between the governor and whatever uses the accelerator. */
import type { Work } from "../core/events.ts";
import { discard } from "../oip/framing.ts";
import type { Metadata, Status } from "../oip/status.ts";

/** One request's work. The governor calls `run` once, or once for each quantum. */
export interface Job {
  /** Set where the job may run in quanta. */
  readonly work?: Work;
  /** Gets the request's bytes to the backend without starting it. */
  stage?(): void;
  /** Starts the work and answers the client. Calls `turn.ended` exactly once. */
  run(turn: Turn): void;
  /** The governor ends the request: tell the client. A backend call in flight stays open. */
  refuse(status: Status): void;
  /** The governor is through with the job, whose client has its answer or has gone: close and free what is left. */
  dispose?(): void;
}

/** A job's time on the accelerator. */
export interface Turn {
  /** The backend's name for the chosen variant. */
  readonly backendModel: string;
  /** Tokens or rows to do, for a job with `work`. */
  readonly units: number;
  /** The `vig_…` parameters of a response that is sent now. */
  marks(): Record<string, string | boolean>;
  /** Whether another request may be waiting for this turn to end. */
  awaited(): boolean;
  /** The client has been given an error, although the work is not known to have ended. */
  failed(status: Status): void;
  /** The backend is known to have ended this turn's work. With `rest`, the job waits for another turn. */
  ended(status: Status, progress?: { units: number; rest?: Work }): void;
}

/** Where the answer to an OIP request goes, whichever door it came through. */
export interface Reply {
  /** The backend's initial metadata. At most once, before any message. */
  open(metadata: Metadata): void;
  /**
   * Starts a message of `length` bytes, and returns the function that takes them piece by piece. The message is a
   * `ModelInferResponse`, or a `ModelStreamInferResponse` where the request came on a stream.
   */
  message(length: number): (piece: Uint8Array) => void;
  /** Exactly once. */
  close(status: Status): void;
}

/** For work whose answer nobody reads. */
export const NOBODY: Reply = { open() {}, message: () => discard, close() {} };
