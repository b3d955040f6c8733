/** A server may call a model ready while every call to it fails. The calls are believed. */
import type { Finding } from "../findings/finding.ts";
import { Code, type Status } from "../oip/status.ts";

const FAILURES_IN_A_ROW = 5;

export class Failures {
  readonly #counts = new Map<string, number>();

  isFailing(model: string): boolean {
    return (this.#counts.get(model) ?? 0) >= FAILURES_IN_A_ROW;
  }

  /** Takes the end of each backend call. Returns a finding where the verdict on the model has changed. */
  note(model: string, { code, reason, message }: Status): Finding | undefined {
    const before = this.isFailing(model);
    if (code === Code.OK) this.#counts.delete(model);
    else if (code === Code.INTERNAL && !reason) this.#counts.set(model, (this.#counts.get(model) ?? 0) + 1);
    if (before === this.isFailing(model)) return undefined;
    if (before) return { id: "model_failing", status: "ok", model, message: "calls succeed again" };
    return {
      id: "model_failing",
      status: "fail",
      model,
      message: `${FAILURES_IN_A_ROW} calls in a row failed inside the backend, so it counts as not ready: ${
        message.slice(0, 200)
      }`,
      fix: "read the backend's log; requests are still sent, and the first success makes it ready again",
    };
  }
}
