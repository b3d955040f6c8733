/** One seed gives a spec, its traffic and its faults. Every step is checked against the core's invariants. */
import assert from "node:assert/strict";
import type { Action, Arrival, Event, Run } from "../../src/core/events.ts";
import { MAX_HELD_BACK } from "../../src/core/lane.ts";
import { Scheduler } from "../../src/core/scheduler.ts";
import { type CoreSpec, type ModelSpec, Overflow, Policy } from "../../src/core/spec.ts";
import { Random } from "../../src/sim/random.ts";
import { model, spec, variant } from "../core/support.ts";

const TRAFFIC_MS = 2500;
/** Far more than any seed needs: a core that never comes to rest fails here. */
const MOST_STEPS = 50_000;

function randomModel(random: Random): ModelSpec {
  const maybe = <T>(value: T, probability = 0.5) => random.chance(probability) ? value : undefined;
  const periodMs = random.pick([10, 33, 100]);
  return model(undefined, {
    class: random.pick([0, 1, 2, 3] as const),
    policy: random.pick([Policy.Fifo, Policy.Latest, Policy.Latest, Policy.NeverDrop]),
    capacity: random.pick([1, 4, 32]),
    overflow: random.pick([0, 1, 2] as const),
    periodMs: maybe(periodMs, 0.7),
    maxAgeMs: maybe(periodMs * random.uniform(0.5, 5), 0.7),
    deadlineMs: maybe(periodMs * random.uniform(0.5, 3)),
    minRateHz: maybe(random.pick([0, 5, 1000])),
    minRuntime: maybe({ budgetMs: 50, windowMs: 500 }, 0.15),
    dwellMs: random.pick([0, 100]),
    endpoint: random.pick([0, 1]),
    stateful: random.chance(0.1),
    variants: [1, 0.5].slice(0, random.pick([1, 2])).map((quality) => {
      const p50Ms = maybe(random.uniform(0, 30), 0.7);
      return variant(p50Ms, (p50Ms ?? 0) * 1.2, quality);
    }),
    quanta: maybe({ minUnits: random.pick([1, 4]), cost: maybe({ baseMs: 2, contextMs: 0.01, unitMs: 1 }) }, 0.2),
  });
}

export class FaultRun {
  /** How often each action, refusal and notice came. */
  readonly seen = new Map<string, number>();
  readonly #random: Random;
  readonly #scheduler: Scheduler;
  /** Restored from JSON now and then. It must act exactly as the original does. */
  #twin: Scheduler;
  #spec: CoreSpec;
  readonly #agenda: { atMs: number; act(): void }[] = [];
  readonly #open = new Map<number, Arrival>();
  readonly #running = new Map<number, { arrival: Arrival; quarantined: boolean; end(ok: boolean): void }>();
  readonly #lastStarted = new Map<string, number>();
  readonly #begun = new Set<number>();
  #nowMs = 0;
  #ids = 0;

  constructor(seed: number) {
    const random = this.#random = new Random(seed);
    const models = Array.from({ length: random.pick([1, 2, 4, 6]) }, () => randomModel(random));
    this.#spec = spec(models, {
      slots: random.pick([1, 1, 2, 3, 12]),
      pipeliningDepth: random.pick([undefined, 0, 1, 2]),
      inferenceTimeoutMs: random.pick([300, 1500]),
      noCorun: models.length > 1 && random.chance(0.5) ? [[0, 1]] : [],
      slowdowns: [{ model: 0, beside: models.length - 1, factor: random.uniform(1, 3) }],
    });
    this.#scheduler = new Scheduler(this.#spec);
    this.#twin = new Scheduler(this.#spec);
    models.forEach((_, model) => [0, 1].slice(random.pick([0, 1])).forEach((stream) => this.#client(model, stream)));
    for (let i = 0; i < 3; i++) this.#at(random.uniform(0, TRAFFIC_MS), () => this.#disturb());
  }

  run(): this {
    for (let steps = 0;; steps++) {
      assert(steps < MOST_STEPS, "the core never came to rest");
      const tickMs = Math.max(this.#scheduler.wakeAtMs, this.#nowMs) + this.#random.uniform(0, 2);
      this.#nowMs = Math.min(tickMs, this.#agenda[0]?.atMs ?? Infinity);
      if (this.#nowMs === Infinity) break;
      if (this.#nowMs === tickMs) this.#send({ type: "tick" });
      else this.#agenda.shift()!.act();
    }
    assert.deepEqual([...this.#open.keys()], [], "requests without an outcome");
    const { running, lanes } = this.#scheduler.save();
    assert.deepEqual(running, [], "a slot leaked");
    assert(lanes.every(({ streams }) => streams.every(({ open }) => open === 0)), "a stream miscounts its requests");
    return this;
  }

  #at(atMs: number, act: () => void): void {
    this.#agenda.splice(this.#agenda.findLastIndex((entry) => entry.atMs <= atMs) + 1, 0, { atMs, act });
  }

  #client(model: number, stream: number): void {
    const random = this.#random;
    const { periodMs = 40, variants, quanta } = this.#spec.models[model];
    const [jitterMs, named, ordered] = [random.pick([0, 3, 60]), random.chance(0.7), random.chance(0.1)];
    const [stepAtMs, stepMs] = [random.uniform(0, 4 * TRAFFIC_MS), random.pick([-1e7, 1e7])];
    const rarely = <T>(value: T) => random.chance(0.05) ? value : undefined;
    for (
      let captureMs = random.uniform(0, 500);
      captureMs < TRAFFIC_MS;
      captureMs += rarely(5 * periodMs) ?? periodMs
    ) {
      const atMs = captureMs + random.uniform(0, jitterMs);
      const arrival = {
        type: "arrive" as const,
        model,
        stream,
        named,
        ordered,
        captureMs: captureMs + (captureMs > stepAtMs ? stepMs : 0),
        wallClock: true,
        maxAgeMs: rarely(random.uniform(0, 100)),
        timeoutAtMs: rarely(atMs + random.uniform(-5, 50)),
        variant: rarely(variants.length - 1),
        probe: rarely(!ordered),
        work: quanta && random.chance(0.9)
          ? { units: random.pick([1, 20]), context: random.pick([0, 300]) }
          : undefined,
      };
      this.#at(atMs, () => this.#arrive({ ...arrival, id: ++this.#ids }));
    }
  }

  #arrive(arrival: Arrival): void {
    const { id } = arrival;
    this.#open.set(id, arrival);
    this.#send(arrival);
    if (!this.#random.chance(0.05)) return;
    this.#at(this.#nowMs + this.#random.uniform(0, 40), () => {
      this.#open.delete(id);
      this.#send({ type: "cancel", id });
    });
  }

  /** A server restarts, or the spec changes. */
  #disturb(): void {
    const random = this.#random;
    if (random.chance(0.4)) {
      const [first, ...rest] = this.#spec.models;
      const variants = first.variants.map(() => ({
        ...variant(random.uniform(1, 20)),
        contradicted: random.chance(0.5),
      }));
      const changed = { ...first, variants, periodMs: random.pick([first.periodMs, 20, undefined]) };
      this.#spec = { ...this.#spec, models: [changed, ...rest, randomModel(random)] };
      return this.#send({ type: "configure", spec: this.#spec });
    }
    const endpoint = random.pick([0, 1]);
    this.#send({ type: "endpoint", endpoint, up: false });
    for (const run of [...this.#running.values()]) {
      if (this.#spec.models[run.arrival.model].endpoint === endpoint) run.end(false);
    }
    this.#at(this.#nowMs + random.uniform(0, 300), () => this.#send({ type: "endpoint", endpoint, up: true }));
  }

  #send(event: Event): void {
    if (this.#random.chance(0.01)) {
      const json = JSON.stringify(this.#scheduler.save());
      assert(!json.includes("null"), "the state holds a number that JSON cannot");
      this.#twin = Scheduler.restore(JSON.parse(json));
    }
    const actions = this.#scheduler.handle(event, this.#nowMs);
    assert.equal(JSON.stringify(this.#twin.handle(event, this.#nowMs)), JSON.stringify(actions), "the replay differs");
    assert.equal(this.#twin.wakeAtMs, this.#scheduler.wakeAtMs, "the replay wakes at another time");
    for (const action of actions) this.#carryOut(action);
    if (event.type === "arrive") this.#checkLanes();
  }

  #checkLanes(): void {
    this.#scheduler.view(this.#nowMs).models.forEach(({ waiting }, index) => {
      const { capacity, overflow } = this.#spec.models[index];
      if (waiting <= capacity) return;
      const apart = [...this.#open.values()].filter(({ id, model, probe }) =>
        model === index && (probe || this.#begun.has(id))
      );
      assert(
        waiting - apart.length <= capacity + (overflow === Overflow.Backpressure ? MAX_HELD_BACK : 0),
        "a lane overflows",
      );
    });
  }

  #carryOut(action: Action): void {
    const name = action.type === "refuse" ? action.reason : action.type === "notice" ? action.kind : action.type;
    this.seen.set(name, (this.seen.get(name) ?? 0) + 1);
    if (action.type === "notice") return assert(Object.values(action.figures).every(Number.isFinite), action.kind);
    if (action.type === "quarantine") return void (this.#running.get(action.id)!.quarantined = true);
    const arrival = this.#open.get(action.id);
    assert(arrival, `${name} for request ${action.id}, which has had its outcome`);
    if (action.type === "run") this.#run(arrival, action);
    if (action.type !== "refuse") return;
    const kept = arrival.ordered || this.#spec.models[arrival.model].policy === Policy.NeverDrop;
    assert(!kept || name !== "stale" && name !== "superseded", "work that must be kept was dropped");
    this.#open.delete(action.id);
  }

  #checkStart(arrival: Arrival, { id, variant, units }: Run): void {
    const { slots, pipeliningDepth = 0, noCorun } = this.#spec;
    const { model, stream, probe, ordered, work } = arrival;
    const active = [...this.#running.values()].filter(({ quarantined }) => !quarantined).map((run) => run.arrival);
    assert(!this.#running.has(id), "a request runs twice at once");
    assert(active.length < slots * (1 + pipeliningDepth), "a slot is overbooked");
    assert(
      noCorun.length === 0 || model > 1 || active.every((other) => other.model !== 1 - model),
      "no_corun is broken",
    );
    assert(!ordered || active.every((o) => o.model !== model || o.stream !== stream || !o.ordered), "steps overlap");
    assert.equal(variant, arrival.variant ?? variant, "a pin is ignored");
    assert(
      work ? Number.isInteger(units) && units! >= 1 && units! <= work.units : units === undefined,
      `${units} units`,
    );
    if (probe || this.#begun.has(id)) return;
    assert(id > (this.#lastStarted.get(`${model} ${stream}`) ?? 0), "a stream's requests run out of order");
    this.#lastStarted.set(`${model} ${stream}`, id);
  }

  #run(arrival: Arrival, run: Run): void {
    this.#checkStart(arrival, run);
    const random = this.#random;
    const { id, units } = run;
    const end = (ok: boolean): void => {
      if (this.#running.get(id)?.end !== end) return;
      this.#running.delete(id);
      const left = ok && arrival.work ? arrival.work.units - units! : 0;
      const rest = left > 0 ? { units: left, context: 0 } : undefined;
      if (rest && this.#open.has(id)) this.#open.set(id, { ...arrival, work: rest });
      else this.#open.delete(id);
      this.#send({ type: "done", id, ok, units, rest });
    };
    this.#begun.add(id);
    this.#running.set(id, { arrival, quarantined: false, end });
    const usualMs = units ? 2 + units : 3 + 4 * arrival.model;
    const tookMs = random.chance(0.01) ? random.pick([0, 100, 2500]) : random.logNormal(usualMs, 1.5 * usualMs);
    this.#at(this.#nowMs + tookMs, () => end(random.chance(0.97)));
  }
}
