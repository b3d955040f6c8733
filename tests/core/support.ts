/** Specs and a hand-driven scheduler for the core's tests. */
import type { Action, Arrival, Done, Event } from "../../src/core/events.ts";
import { Scheduler } from "../../src/core/scheduler.ts";
import { Class, type CoreSpec, type ModelSpec, Overflow, Policy } from "../../src/core/spec.ts";

export function variant(p50Ms?: number, p99Ms = p50Ms, quality = 1) {
  const runtime = p50Ms === undefined ? undefined : { p50Ms, p99Ms: p99Ms! };
  return { quality, preprocessMs: 0, runtime, contradicted: false, meaning: [0, 1] as const };
}

export function model(p50Ms?: number, more: Partial<ModelSpec> = {}): ModelSpec {
  return {
    class: Class.Normal,
    policy: Policy.Fifo,
    capacity: 256,
    overflow: Overflow.RejectNew,
    minQuality: 0,
    dwellMs: 100,
    endpoint: 0,
    stateful: false,
    variants: [variant(p50Ms)],
    ...more,
  };
}

export function camera(p50Ms?: number, more: Partial<ModelSpec> = {}): ModelSpec {
  return model(p50Ms, { class: Class.Protected, policy: Policy.Latest, periodMs: 33, maxAgeMs: 66, ...more });
}

export function spec(models: ModelSpec[], more: Partial<CoreSpec> = {}): CoreSpec {
  return {
    slots: 1,
    marginPercent: 110,
    inferenceTimeoutMs: 30_000,
    observe: false,
    noCorun: [],
    slowdowns: [],
    models,
    ...more,
  };
}

/** Each call returns what happened since the last, as `run 1` or `stale 2`. Ticks come when the core asks for them. */
export class Driver {
  readonly scheduler: Scheduler;
  readonly actions: Action[] = [];
  #ids = 0;
  #told = 0;

  constructor(models: ModelSpec[], more: Partial<CoreSpec> = {}) {
    this.scheduler = new Scheduler(spec(models, more));
  }

  arrive(atMs: number, model = 0, more: Partial<Arrival> = {}) {
    return this.send(atMs, {
      type: "arrive",
      id: ++this.#ids,
      model,
      stream: 0,
      named: true,
      captureMs: atMs,
      ...more,
    });
  }

  done(atMs: number, id: number, more: Partial<Done> = {}) {
    return this.send(atMs, { type: "done", id, ok: true, ...more });
  }

  send(atMs: number, event: Event = { type: "tick" }) {
    for (let wakeMs = -Infinity; (wakeMs = Math.max(this.scheduler.wakeAtMs, wakeMs + 0.01)) < atMs;) {
      this.actions.push(...this.scheduler.handle({ type: "tick" }, wakeMs));
    }
    this.actions.push(...this.scheduler.handle(event, atMs));
    const news = this.actions.slice(this.#told);
    this.#told = this.actions.length;
    return news.flatMap((action) =>
      action.type === "notice" || action.type === "stage"
        ? []
        : [`${action.type === "refuse" ? action.reason : action.type} ${action.id}`]
    );
  }

  /** Runs requests one after the other, a second apart. */
  serve(runtimesMs: number[], model = 0) {
    for (const tookMs of runtimesMs) {
      const atMs = 1000 * (this.#ids + 1);
      this.arrive(atMs, model);
      this.done(atMs + tookMs, this.#ids);
    }
    return this.scheduler.view(0).models[model].variants[0];
  }

  notices() {
    return this.actions.flatMap((action) => action.type === "notice" ? [action.kind] : []);
  }
}
