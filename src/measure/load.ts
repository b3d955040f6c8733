/** The load generator: a workload's cameras and clients, in real time, against anything that answers. */
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { ascending, quantile } from "../core/numbers.ts";
import { sleepUntil } from "../gateway/alarm.ts";
import { statusOf } from "../oip/status.ts";
import { newTrace, type StreamTrace, type Trace } from "../sim/trace.ts";
import { captureTimes, type Source } from "../sim/workload.ts";
import { RETRY_MS } from "../sim/world.ts";

/** One source's connection. */
export interface Sender {
  /** Resolves with the variant that answered, where that is told. Throws a `StatusError`. */
  send(ageMs: number, signal: AbortSignal): Promise<string | undefined>;
  close(): void;
}

export interface LoadPlan {
  policy: string;
  sources: Source[];
  /** A camera with this many calls open keeps only its newest frame, and sends it when one ends. */
  openCalls: number;
  /** The load runs this long before time 0 of the trace. */
  warmUpMs: number;
  durationMs: number;
  /** How long calls that are open at the end may take. */
  drainMs: number;
  seed: number;
}

export interface LoadRun {
  trace: Trace;
  /** Time 0 of the trace, on the clock of `performance.now()`. */
  originMs: number;
  /** How late the generator itself took frames, at p99. */
  lagMs: number;
  /** The first failure of each stream that was not a decision of the governor. */
  errors: { stream: string; message: string }[];
}

const DECISIONS = new Set(["superseded", "stale", "deadline", "queue_full"]);

/** Returns once every call has ended. A cancelled call may go on running, and would spill into the next measurement. */
export async function runLoad(plan: LoadPlan, senders: Sender[]): Promise<LoadRun> {
  const { policy, sources, warmUpMs, durationMs, drainMs } = plan;
  const originMs = performance.now() + warmUpMs;
  const shifted = sources.map((source) => ({ ...source, phaseMs: source.phaseMs - warmUpMs }));
  const trace = newTrace(policy, shifted, durationMs);
  const signal = AbortSignal.timeout(Math.ceil(warmUpMs + durationMs + drainMs));
  setMaxListeners(0, signal);
  const drivers = trace.streams.map((stream, index) => new Driver(stream, senders[index], plan, originMs, signal));
  await Promise.all(drivers.map((driver) => driver.run()));
  const lags = ascending(drivers.flatMap((driver) => driver.lagsMs));
  return {
    trace,
    originMs,
    lagMs: lags.length ? quantile(lags, 0.99) : 0,
    errors: drivers.flatMap(({ error }, index) => error ? [{ stream: sources[index].label, message: error }] : []),
  };
}

/** Drives one source. Its times are those of the trace, so negative during the warm-up. */
class Driver {
  readonly lagsMs: number[] = [];
  error?: string;
  readonly #open = new Set<Promise<void>>();
  #heldMs?: number;

  constructor(
    private readonly stream: StreamTrace,
    private readonly sender: Sender,
    private readonly plan: LoadPlan,
    private readonly originMs: number,
    private readonly signal: AbortSignal,
  ) {}

  run(): Promise<void> {
    return this.stream.source.periodMs ? this.#camera() : this.#closedLoop();
  }

  get #nowMs(): number {
    return performance.now() - this.originMs;
  }

  async #camera(): Promise<void> {
    const { durationMs, seed, openCalls } = this.plan;
    for (const captureMs of captureTimes(this.stream.source, durationMs, seed)) {
      await sleepUntil(this.originMs + captureMs);
      if (captureMs >= 0) {
        this.stream.offered++;
        this.lagsMs.push(this.#nowMs - captureMs);
      }
      if (this.#heldMs !== undefined) this.#refused(this.#heldMs, "skipped");
      this.#heldMs = captureMs;
      if (this.#open.size < openCalls) this.#sendHeld();
    }
    await sleepUntil(this.originMs + durationMs);
    this.#heldMs = undefined;
    await Promise.all(this.#open);
  }

  #sendHeld(): void {
    if (this.#heldMs === undefined) return;
    const call: Promise<void> = this.#call(this.#heldMs).then(() => {
      this.#open.delete(call);
      this.#sendHeld();
    });
    this.#open.add(call);
    this.#heldMs = undefined;
  }

  async #closedLoop(): Promise<void> {
    await sleepUntil(this.originMs + Math.min(this.stream.source.phaseMs, this.plan.durationMs));
    for (let captureMs = this.#nowMs; captureMs < this.plan.durationMs; captureMs = this.#nowMs) {
      if (captureMs >= 0) this.stream.offered++;
      if (!await this.#call(captureMs)) await sleep(RETRY_MS);
    }
  }

  /** Whether a result came. */
  async #call(captureMs: number): Promise<boolean> {
    try {
      const variant = await this.sender.send(this.#nowMs - captureMs, this.signal);
      const deliveredMs = this.#nowMs;
      if (deliveredMs >= 0) this.stream.deliveries.push({ captureMs, deliveredMs, variant });
      return true;
    } catch (error) {
      const { reason = "error", message } = statusOf(error);
      if (!DECISIONS.has(reason)) this.error ??= this.signal.aborted ? "a call never ended" : message;
      this.#refused(captureMs, reason);
      return false;
    }
  }

  #refused(captureMs: number, reason: string): void {
    const { refusals } = this.stream;
    if (captureMs >= 0) refusals[reason] = (refusals[reason] ?? 0) + 1;
  }
}
