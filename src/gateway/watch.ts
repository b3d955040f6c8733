/** The streams that are being watched, and what the accelerator ran. */
import type { Governor } from "./governor.ts";
import { StreamWatch } from "./watch_stream.ts";

/** Further streams are governed and counted in the metrics, but not watched one by one. */
const MAX_STREAMS = 1024;
const MAX_STREAMS_PER_MODEL = 64;
/** Enough for the strip of `top` at 1000 runs a second. */
const MAX_RUNS = 1024;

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
