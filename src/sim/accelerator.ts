/** A simulated accelerator behind a server's queue. Time is an argument, so it may be virtual or real. */

export interface AcceleratorOptions<Job> {
  /** Jobs that run at once; the rest wait. Default 1. */
  slots?: number;
  /** How many times as long `job` takes while `beside` runs too. The delays of several add up. Default 1. */
  slowdown?(job: Job, beside: Job): number;
  /** Lower goes first. Default: in order of arrival. */
  rank?(job: Job): number;
}

export interface Execution<Job> {
  job: Job;
  arrivalMs: number;
  startMs: number;
  endMs: number;
}

interface Pending<Job> extends Execution<Job> {
  leftMs: number;
  factor: number;
}

export class Accelerator<Job> {
  readonly #waiting: Pending<Job>[] = [];
  readonly #running: Pending<Job>[] = [];
  #ended: Execution<Job>[] = [];
  #nowMs = 0;

  constructor(private readonly options: AcceleratorOptions<Job> = {}) {}

  /** When `advance` next has something to return. Infinity while idle. */
  get wakeAtMs(): number {
    return this.#ended.length > 0 ? this.#nowMs : this.#nextEndMs();
  }

  submit(job: Job, runtimeMs: number, nowMs: number): void {
    this.#runUntil(nowMs);
    const { rank } = this.options;
    // Jobs that come at one instant are ranked together, although the first of them found a slot free.
    while (rank && this.#running.at(-1)?.startMs === nowMs) this.#waiting.unshift(this.#running.pop()!);
    const behind = rank ? this.#waiting.findIndex((other) => rank(other.job) > rank(job)) : -1;
    const pending = { job, arrivalMs: nowMs, startMs: nowMs, endMs: Infinity, leftMs: runtimeMs, factor: 1 };
    this.#waiting.splice(behind < 0 ? this.#waiting.length : behind, 0, pending);
    this.#fill();
  }

  /** The jobs that have ended by `nowMs`. A job starts when the last one ended, however late this is called. */
  advance(nowMs: number): Execution<Job>[] {
    this.#runUntil(nowMs);
    const ended = this.#ended;
    this.#ended = [];
    return ended;
  }

  #nextEndMs(): number {
    return this.#running.reduce((firstMs, { endMs }) => Math.min(firstMs, endMs), Infinity);
  }

  #runUntil(nowMs: number): void {
    for (let endMs = this.#nextEndMs(); endMs <= nowMs; endMs = this.#nextEndMs()) {
      this.#progress(endMs);
      this.#ended.push(...this.#running.splice(this.#running.findIndex((run) => run.endMs === endMs), 1));
      this.#fill();
    }
    this.#progress(nowMs);
  }

  #progress(toMs: number): void {
    for (const run of this.#running) run.leftMs = Math.max(run.leftMs - (toMs - this.#nowMs) / run.factor, 0);
    this.#nowMs = toMs;
  }

  #fill(): void {
    const { slots = 1, slowdown } = this.options;
    for (const next of this.#waiting.splice(0, slots - this.#running.length)) {
      next.startMs = this.#nowMs;
      this.#running.push(next);
    }
    for (const run of this.#running) {
      run.factor = 1;
      for (const other of this.#running) if (slowdown && other !== run) run.factor += slowdown(run.job, other.job) - 1;
      run.endMs = this.#nowMs + run.leftMs * run.factor;
    }
  }
}
