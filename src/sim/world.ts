/** Clients and an accelerator in virtual time, with a policy between them. */
import type { Notice } from "../core/events.ts";
import type { CoreSpec } from "../core/spec.ts";
import { Accelerator, type Execution } from "./accelerator.ts";
import { Random } from "./random.ts";
import { newTrace, type Trace } from "./trace.ts";
import { captureTimes, type Source } from "./workload.ts";

/** All that a simulation needs. */
export interface Scene {
  spec: CoreSpec;
  sources: Source[];
  /** By model, then by variant. */
  variantNames: string[][];
  durationMs: number;
  seed: number;
  /** What the accelerator really takes, which the spec may have wrong. `units` is absent for plain requests. */
  runtime(run: { model: number; variant: number; units?: number; atMs: number }): { p50Ms: number; p99Ms: number };
}

export interface Call {
  id: number;
  /** The index of its source in the scene. */
  stream: number;
  source: Source;
  /** Its place among its source's calls. */
  serial: number;
  captureMs: number;
  unitsLeft?: number;
}

export interface Job {
  call: Call;
  variant: number;
  units?: number;
}

/** What stands between the clients and the accelerator. */
export interface Policy {
  readonly wakeAtMs: number;
  /** The order of the backend's own queue. */
  rank?(job: Job): number;
  offer(call: Call): void;
  ended(job: Job): void;
  wake?(): void;
}

/** What a governor's hop costs: the accelerator idles this long before each run. */
export const HAND_OFF_MS = 0.4;
/** A client that was refused asks again after this. */
export const RETRY_MS = 10;

export class World {
  nowMs = 0;
  readonly trace: Trace;
  /** The last of each kind about each model. */
  readonly notices = new Map<string, Notice>();
  readonly #policy: Policy;
  readonly #accelerator: Accelerator<Job>;
  readonly #captures: Generator<number, undefined>[];
  readonly #nextCallMs: number[];
  #calls = 0;

  constructor(readonly scene: Scene, name: string, policy: (world: World) => Policy) {
    const { spec, sources, durationMs, seed } = scene;
    const factors = new Map(spec.slowdowns.map(({ model, beside, factor }) => [`${model} ${beside}`, factor]));
    this.trace = newTrace(name, sources, durationMs);
    this.#policy = policy(this);
    this.#accelerator = new Accelerator<Job>({
      slots: spec.slots,
      slowdown: (job, beside) => factors.get(`${job.call.source.model} ${beside.call.source.model}`) ?? 1,
      rank: this.#policy.rank,
    });
    this.#captures = sources.map((source) => captureTimes(source, durationMs, seed));
    this.#nextCallMs = sources.map((source, i) => source.periodMs ? this.#nextCaptureMs(i) : source.phaseMs);
  }

  run(): Trace {
    for (;;) {
      const callMs = Math.min(...this.#nextCallMs);
      const endMs = this.#accelerator.wakeAtMs;
      this.nowMs = Math.max(Math.min(callMs, endMs, this.#policy.wakeAtMs), this.nowMs);
      if (this.nowMs > this.scene.durationMs) return this.trace;
      if (endMs <= this.nowMs) this.#accelerator.advance(this.nowMs).forEach((run) => this.#end(run));
      else if (callMs <= this.nowMs) this.#call(this.#nextCallMs.indexOf(callMs));
      else this.#policy.wake!();
    }
  }

  /** Every policy draws the same runtime for the same frame. */
  execute(job: Job, handOffMs = 0): void {
    const { call, variant, units } = job;
    const { p50Ms, p99Ms } = this.scene.runtime({ model: call.source.model, variant, units, atMs: this.nowMs });
    const random = new Random(this.scene.seed, call.stream, call.serial, call.unitsLeft ?? 0);
    this.#accelerator.submit(job, random.logNormal(p50Ms, p99Ms) + handOffMs, this.nowMs);
  }

  deliver({ call, variant }: Job): void {
    const { captureMs, stream, source } = call;
    const name = this.scene.variantNames[source.model][variant];
    this.trace.streams[stream].deliveries.push({ captureMs, deliveredMs: this.nowMs, variant: name });
    if (!source.periodMs) this.#nextCallMs[stream] = this.nowMs;
  }

  refuse({ stream, source }: Call, reason: string): void {
    const { refusals } = this.trace.streams[stream];
    refusals[reason] = (refusals[reason] ?? 0) + 1;
    if (!source.periodMs) this.#nextCallMs[stream] = this.nowMs + RETRY_MS;
  }

  #nextCaptureMs(stream: number): number {
    return this.#captures[stream].next().value ?? Infinity;
  }

  #call(stream: number): void {
    const source = this.scene.sources[stream];
    const serial = this.trace.streams[stream].offered++;
    this.#nextCallMs[stream] = this.#nextCaptureMs(stream);
    this.#policy.offer({ id: ++this.#calls, stream, source, serial, captureMs: this.nowMs, unitsLeft: source.units });
  }

  #end({ job, startMs, endMs }: Execution<Job>): void {
    const { stream, source, captureMs } = job.call;
    this.trace.runs.push({ stream, startMs, endMs, obsolete: endMs > captureMs + (source.maxAgeMs ?? Infinity) });
    this.#policy.ended(job);
  }
}
