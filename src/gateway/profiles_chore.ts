/** A check that runs in the background, never twice at once, and takes a small share of the time. */
import { clamp } from "../core/numbers.ts";

/** A backend does not announce a reloaded model, so it is asked, and the model files are listed, this often. */
const RECHECK_MS = 5000;
/** With many models or files, a check rests for this many times as long as it took, up to the second figure. */
const REST_FACTOR = 50;
const LONGEST_REST_MS = 30_000;

export class Chore {
  /** Resolves when nothing runs or waits to. */
  idle: Promise<void> = Promise.resolve();
  #waiting = false;
  #restedAtMs = 0;

  /** `work` must not reject. */
  constructor(private readonly work: () => Promise<void>) {}

  /** Resolves after a run that began after this call. Calls during one run share the next. */
  run(): Promise<void> {
    if (this.#waiting) return this.idle;
    this.#waiting = true;
    return this.idle = this.idle.then(async () => {
      [this.#waiting, this.#restedAtMs] = [false, Infinity];
      const startMs = performance.now();
      await this.work();
      const endMs = performance.now();
      this.#restedAtMs = endMs + clamp((endMs - startMs) * REST_FACTOR, RECHECK_MS, LONGEST_REST_MS);
    });
  }

  runIfRested(): void {
    if (performance.now() >= this.#restedAtMs) this.run();
  }
}
