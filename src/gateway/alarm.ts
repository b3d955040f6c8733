/** A timer that is good to about 0.1 ms. `setTimeout` alone would leave the accelerator idle for its lateness. */
import { clearImmediate, setImmediate } from "node:timers";

/** `setTimeout` rounds to milliseconds and fires about 1.1 ms late, so it only covers the time up to this lead. */
const LEAD_MS = 1.5;
/** The rest passes in naps that block the thread, use no CPU, and let the event loop turn in between. */
const NAP_MS = 0.1;
const NEVER_NOTIFIED = new Int32Array(new SharedArrayBuffer(4));

export class Alarm {
  #dueMs = Infinity;
  #armedForMs = Infinity;
  #disarm = (): void => {};

  constructor(readonly ring: () => void) {}

  /** Replaces the time that was set before. `dueMs` is on the clock of `performance.now()`, or Infinity. */
  set(dueMs: number): void {
    this.#dueMs = dueMs;
    // A timer that is armed for an earlier time finds out by itself that nothing is due.
    if (dueMs < this.#armedForMs) this.#arm();
  }

  /** Leaves no timer behind, as `set(Infinity)` may. */
  clear(): void {
    this.#dueMs = Infinity;
    this.#arm();
  }

  #arm(): void {
    this.#disarm();
    this.#armedForMs = this.#dueMs;
    if (this.#dueMs === Infinity) return;
    const sleepMs = this.#dueMs - performance.now() - LEAD_MS;
    if (sleepMs >= 1) {
      const timer = setTimeout(() => this.#check(), Math.floor(sleepMs));
      this.#disarm = () => clearTimeout(timer);
      return;
    }
    const turn = setImmediate(() => {
      Atomics.wait(NEVER_NOTIFIED, 0, 0, Math.min(NAP_MS, this.#armedForMs - performance.now()));
      this.#check();
    });
    this.#disarm = () => clearImmediate(turn);
  }

  #check(): void {
    if (performance.now() < this.#dueMs) return this.#arm();
    this.#dueMs = this.#armedForMs = Infinity;
    this.ring();
  }
}

export function sleepUntil(dueMs: number): Promise<void> {
  return new Promise((resolve) => new Alarm(resolve).set(dueMs));
}
