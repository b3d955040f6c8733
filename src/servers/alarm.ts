/** A timer that is good to about 0.1 ms, for simulated runtimes and camera clocks. */
import { clearImmediate, setImmediate } from "node:timers";

/** `setTimeout` rounds to milliseconds and fires about 1.1 ms late, so it only covers the time up to this lead. */
const LEAD_MS = 2;
/** The rest passes in naps that block the thread, use no CPU, and let the event loop turn in between. */
const NAP_MS = 0.15;
const NEVER_NOTIFIED = new Int32Array(new SharedArrayBuffer(4));

export class Alarm {
  #cancel = (): void => {};

  constructor(readonly ring: () => void) {}

  /** Replaces the time that was set before. `atMs` is on the clock of `performance.now()`; Infinity clears. */
  set(atMs: number): void {
    this.#cancel();
    if (atMs === Infinity) return;
    const leftMs = atMs - performance.now();
    if (leftMs > LEAD_MS + 1) {
      const timer = setTimeout(() => this.set(atMs), leftMs - LEAD_MS);
      this.#cancel = () => clearTimeout(timer);
      return;
    }
    const turn = setImmediate(() => {
      Atomics.wait(NEVER_NOTIFIED, 0, 0, Math.min(NAP_MS, atMs - performance.now()));
      if (performance.now() < atMs) this.set(atMs);
      else this.ring();
    });
    this.#cancel = () => clearImmediate(turn);
  }
}

export function sleepUntil(atMs: number): Promise<void> {
  return new Promise((resolve) => new Alarm(resolve).set(atMs));
}
