/** The latest runtimes of real requests, from which `vig profile` refreshes a profile without adding any load. */
import { keyOf, type Target } from "../identity/environment.ts";
import { Code } from "../oip/status.ts";
import type { Gateway } from "./gateway.ts";
import type { TurnRecord } from "./governor.ts";

/** Enough for a 99th percentile that is more than the largest. */
export const MAX_LIVE_RUNS = 512;
/** Older runs may be from a cooler board. */
const MAX_AGE_MS = 600_000;
/** The first runs of a newly loaded model are cold. */
const COLD_RUNS = 3;

export interface LiveRun {
  ms: number;
  /** Nothing else shared the accelerator with it. */
  alone: boolean;
  agoMs: number;
}

export interface LiveRuns {
  /** Oldest first. */
  runs: LiveRun[];
  /** Calls that the backend ended with an error, since the model was last loaded. */
  failed: number;
}

interface Log {
  runs: { ms: number; alone: boolean; endMs: number }[];
  seen: number;
  failed: number;
}

export class Traffic {
  readonly #logs = new Map<string, Log>();
  readonly #running = new Map<number, { alone: boolean }>();
  #ended = { alone: true };
  #lastEndMs = 0;

  constructor(private readonly gateway: Gateway) {
    gateway.governor.on("step", (event, _nowMs, actions) => {
      if (event.type === "done") {
        this.#ended = this.#running.get(event.id) ?? this.#ended;
        this.#running.delete(event.id);
      }
      for (const action of actions) {
        if (action.type !== "run") continue;
        for (const other of this.#running.values()) other.alone = false;
        this.#running.set(action.id, { alone: this.#running.size === 0 });
      }
    });
    gateway.governor.on("turn", (turn) => this.#note(turn));
  }

  of(target: Target): LiveRuns {
    const { runs = [], failed = 0 } = this.#logs.get(keyOf(target)) ?? {};
    const nowMs = performance.now();
    const aged = runs.map(({ ms, alone, endMs }) => ({ ms, alone, agoMs: nowMs - endMs }));
    return { runs: aged.filter(({ agoMs }) => agoMs < MAX_AGE_MS), failed };
  }

  /** Its runs so far were those of another model, or of another machine. */
  forget(target: Target): void {
    this.#logs.delete(keyOf(target));
  }

  #note({ id, ticket, variant, startMs, endMs, status, units }: TurnRecord): void {
    const { slots, observe } = this.gateway.governor.spec;
    // On one slot, a call that was handed over early only waited for the one before it.
    const serial = slots === 1 && !observe;
    const ms = endMs - (serial ? Math.max(startMs, this.#lastEndMs) : startMs);
    const alone = serial || (this.#running.get(id) ?? this.#ended).alone;
    this.#lastEndMs = endMs;
    // An ungoverned call that had company may have waited in the backend's queue.
    if (ticket.probe || !ticket.entry.named || units !== undefined || (observe && !alone)) return;
    const key = keyOf({ model: ticket.entry.model, variant });
    const log = this.#logs.get(key) ?? { runs: [], seen: 0, failed: 0 };
    this.#logs.set(key, log);
    if (status.code !== Code.OK) log.failed++;
    else if (++log.seen > COLD_RUNS && log.runs.push({ ms, alone, endMs }) > MAX_LIVE_RUNS) log.runs.shift();
  }
}
