/** A request that runs as a chain of backend calls, one for each turn that the governor grants. */
import type { Job, Turn } from "../backend/job.ts";
import type { Work } from "../core/events.ts";
import { OK, refusal, type Status, StatusError, statusOf } from "../oip/status.ts";

/** What one turn is asked to do. */
export interface Quantum extends Pick<Turn, "backendModel" | "units" | "marks"> {
  /** Aborted once nobody waits for the call any more, not even the governor. */
  signal: AbortSignal;
}

export interface Progress {
  /** The work done, in tokens or rows. 0 where that is not known, so that the core learns no cost from it. */
  units: number;
  /** Absent once the client has its whole answer. */
  rest?: Work;
}

/** A request, and the way to cut it. */
export interface Parts {
  readonly work?: Work;
  /** Makes one backend call and passes on what it gave. Throws a `StatusError`. */
  next(quantum: Quantum): Promise<Progress>;
  /** Gives the client an error, unless it has its answer. It hears nothing afterwards. */
  fail(status: Status): void;
}

/** The connection broke under a call, which may therefore still be running. */
export class LostCall extends StatusError {
  /** `ended` resolves once the call's work is known to be over. */
  constructor(status: Status, readonly ended: () => Promise<void>) {
    super(status);
  }
}

export function brokenChain(detail: string): StatusError {
  return new StatusError(refusal("broken_chain", detail));
}

export class Chain implements Job {
  readonly work: Work | undefined;
  readonly #parts: Parts;
  readonly #disposed = new AbortController();
  /** All parts of one answer come from one variant. */
  #backendModel: string | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.work = parts.work;
  }

  run(turn: Turn): void {
    this.#parts.next({
      backendModel: this.#backendModel ??= turn.backendModel,
      units: Math.max(1, Math.floor(turn.units)),
      marks: () => turn.marks(),
      signal: this.#disposed.signal,
    }).then((progress) => turn.ended(OK, progress), (error: unknown) => this.#failed(turn, error));
  }

  refuse(status: Status): void {
    this.#parts.fail(status);
  }

  dispose(): void {
    this.#disposed.abort();
  }

  async #failed(turn: Turn, error: unknown): Promise<void> {
    const status = statusOf(error);
    this.#parts.fail(status);
    if (error instanceof LostCall) {
      turn.failed(status);
      await error.ended();
    }
    turn.ended(status);
  }
}
