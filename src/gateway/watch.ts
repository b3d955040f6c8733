/** What each stream's consumer has experienced in the last seconds, and what the accelerator ran. */
import { Code } from "../oip/status.ts";
import { WARM_UP_MS } from "../sim/freshness.ts";
import type { Governor, Outcome } from "./governor.ts";

/** Rates and shares are over this many calls of `turnOver`, which comes once a second. */
const WINDOW_BUCKETS = 10;
/** Further streams are governed and counted in the metrics, but not watched one by one. */
const MAX_STREAMS = 1024;
const MAX_STREAMS_PER_MODEL = 64;
/** A stream is silent after this long, or after `SILENT_PERIODS` if that is longer. */
const SILENT_MS = 1000;
const SILENT_PERIODS = 3;
/** Enough for the strip of `top` at 1000 runs a second. */
const MAX_RUNS = 1024;

/** One word for how a request ended, in metrics, in `/status` and in the recording. */
export function outcomeName({ status, atMs, expiresMs = Infinity }: Outcome): string {
  if (status.code === Code.OK) return atMs > expiresMs ? "obsolete" : "ok";
  return status.reason ?? (status.code === Code.CANCELLED ? "cancelled" : "backend_error");
}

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

export interface Run {
  model: number;
  startMs: number;
  endMs: number;
}

export class Watch {
  /** By model index, then by stream name. */
  readonly #streams: Map<string, StreamWatch>[] = [];
  readonly #runs: Run[] = [];
  #count = 0;

  constructor(private readonly governor: Governor) {
    governor.on("step", (event, nowMs) => {
      if (event.type !== "arrive" || event.probe) return;
      const { periodMs, maxAgeMs } = governor.spec.models[event.model];
      this.#streamOf(event.model, governor.streams.nameOf(event.stream)!, event.named, nowMs)
        ?.arrived(nowMs, periodMs, event.maxAgeMs ?? maxAgeMs);
    });
    governor.on("outcome", (outcome) => {
      const { ticket, atMs } = outcome;
      if (ticket && !ticket.probe) {
        this.#streamOf(ticket.entry.index, ticket.stream, ticket.named, atMs)?.ended(outcome);
      }
    });
    governor.on("turn", ({ ticket, startMs, endMs }) => {
      if (this.#runs.push({ model: ticket.entry.index, startMs, endMs }) > 2 * MAX_RUNS) this.#runs.splice(0, MAX_RUNS);
    });
  }

  /** The model's streams by name. */
  streamsOf(model: number): ReadonlyMap<string, StreamWatch> {
    return this.#streams[model] ??= new Map();
  }

  forget(model: number, name: string): void {
    if (this.#streams[model].delete(name)) this.#count--;
  }

  /** The backend calls that ended after `fromMs`, and those that still run. */
  runsSince(fromMs: number, nowMs: number): Run[] {
    return [
      ...this.#runs.filter((run) => run.endMs > fromMs),
      ...this.governor.running().map(({ ticket, startMs }) => ({ model: ticket.entry.index, startMs, endMs: nowMs })),
    ];
  }

  #streamOf(model: number, name: string, named: boolean, nowMs: number): StreamWatch | undefined {
    const streams = this.#streams[model] ??= new Map();
    if (!streams.has(name) && this.#count < MAX_STREAMS && streams.size < MAX_STREAMS_PER_MODEL) {
      streams.set(name, new StreamWatch(named, nowMs));
      this.#count++;
    }
    return streams.get(name);
  }
}
