/** A timer that is on time. `setTimeout` alone fires about a millisecond late, which would idle the accelerator. */

const TIMER_LATENESS_MS = 1.2;

export class Alarm {
  readonly #ring: () => void;
  #dueMs = Infinity;
  #armedForMs = Infinity;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #polling = false;

  constructor(ring: () => void) {
    this.#ring = ring;
  }

  /** On the clock of `performance.now()`. `Infinity` turns the alarm off. */
  set(dueMs: number): void {
    this.#dueMs = dueMs;
    // A timer that is armed for an earlier time finds out by itself that nothing is due.
    if (dueMs < this.#armedForMs && !this.#polling) this.#arm();
  }

  stop(): void {
    this.#dueMs = Infinity;
    clearTimeout(this.#timer);
  }

  #arm(): void {
    clearTimeout(this.#timer);
    this.#armedForMs = this.#dueMs;
    if (this.#dueMs === Infinity) return;
    const sleepMs = this.#dueMs - performance.now() - TIMER_LATENESS_MS;
    this.#polling = sleepMs < 0.5;
    if (this.#polling) setImmediate(this.#check);
    else this.#timer = setTimeout(this.#check, sleepMs);
  }

  readonly #check = (): void => {
    this.#polling = false;
    this.#armedForMs = Infinity;
    if (performance.now() < this.#dueMs) return this.#arm();
    this.#dueMs = Infinity;
    this.#ring();
  };
}
