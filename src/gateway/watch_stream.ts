/** What one stream's consumer has experienced in the last seconds. */
import { Code } from "../oip/status.ts";
import { WARM_UP_MS } from "../sim/freshness.ts";
import type { Outcome } from "./governor.ts";
import { outcomeName } from "./outcome_name.ts";

/** Rates and shares are over this many calls of `turnOver`, which comes once a second. */
const WINDOW_BUCKETS = 10;
/** A stream is silent after this long, or after `SILENT_PERIODS` if that is longer. */
const SILENT_MS = 1000;
const SILENT_PERIODS = 3;

export interface Bucket {
  startMs: number;
  arrivals: number;
  /** Time in which the stream was sending and had a max age, and the part of it without a usable result. */
  judgedMs: number;
  staleMs: number;
  outcomes: Record<string, number>;
}

const newBucket = (startMs: number): Bucket => ({ startMs, arrivals: 0, judgedMs: 0, staleMs: 0, outcomes: {} });

export class StreamWatch {
  /** Of the newest frame that has a result. */
  heldCaptureMs?: number;
  variant?: string;
  arrivals = 0;
  lastArrivalMs = 0;
  /** Oldest first. */
  readonly #buckets: Bucket[];
  #now: Bucket;
  #usableUntilMs = -Infinity;
  #judgedUntilMs: number;
  #sendsUntilMs = 0;
  #hasMaxAge = false;

  constructor(readonly named: boolean, readonly sinceMs: number) {
    this.#buckets = [this.#now = newBucket(sinceMs)];
    this.#judgedUntilMs = sinceMs + WARM_UP_MS;
  }

  isSilent(nowMs: number): boolean {
    return nowMs > this.#sendsUntilMs;
  }

  arrived(nowMs: number, periodMs: number | undefined, maxAgeMs: number | undefined): void {
    this.#judge(nowMs);
    this.arrivals++;
    this.#now.arrivals++;
    this.lastArrivalMs = nowMs;
    this.#sendsUntilMs = nowMs + Math.max(SILENT_MS, SILENT_PERIODS * (periodMs ?? 0));
    this.#hasMaxAge = maxAgeMs !== undefined;
  }

  ended(outcome: Outcome): void {
    const name = outcomeName(outcome);
    const { atMs, captureMs = atMs, expiresMs = Infinity, status, variant } = outcome;
    this.#now.outcomes[name] = (this.#now.outcomes[name] ?? 0) + 1;
    if (status.code !== Code.OK) return;
    this.#judge(atMs);
    this.variant = variant?.id;
    this.heldCaptureMs = Math.max(captureMs, this.heldCaptureMs ?? captureMs);
    if (expiresMs < Infinity) this.#usableUntilMs = Math.max(expiresMs, this.#usableUntilMs);
  }

  /** Closes the current bucket, and returns it. */
  turnOver(nowMs: number): Bucket {
    this.#judge(nowMs);
    const closed = this.#now;
    if (this.#buckets.push(this.#now = newBucket(nowMs)) > WINDOW_BUCKETS + 1) this.#buckets.shift();
    return closed;
  }

  /** The sum of the window, which starts at `startMs`. */
  window(nowMs: number): Bucket {
    this.#judge(nowMs);
    const sum = newBucket(this.#buckets[0].startMs);
    for (const { arrivals, judgedMs, staleMs, outcomes } of this.#buckets) {
      sum.arrivals += arrivals;
      sum.judgedMs += judgedMs;
      sum.staleMs += staleMs;
      for (const name in outcomes) sum.outcomes[name] = (sum.outcomes[name] ?? 0) + outcomes[name];
    }
    return sum;
  }

  /** Books the time since the last call. The time in which a stream is silent is nobody's stale time. */
  #judge(nowMs: number): void {
    const toMs = Math.min(nowMs, this.#sendsUntilMs);
    if (this.#hasMaxAge && toMs > this.#judgedUntilMs) {
      this.#now.judgedMs += toMs - this.#judgedUntilMs;
      this.#now.staleMs += Math.max(0, toMs - Math.max(this.#judgedUntilMs, this.#usableUntilMs));
    }
    this.#judgedUntilMs = Math.max(nowMs, this.#judgedUntilMs);
  }
}
