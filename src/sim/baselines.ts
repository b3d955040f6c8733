/** What `vig` is compared with. None of them chooses a variant or cuts a request into quanta. */
import { Class, Policy as Queueing } from "../core/spec.ts";
import { type Call, HAND_OFF_MS, type Job, type Policy, type World } from "./world.ts";

const DIRECT_OPEN_CALLS = 8;
const DEADLINE_MARGIN = 1.1;

/** The backend's FIFO, each client with up to 8 calls open. */
export function direct(world: World): Policy {
  return new Clients(world, DIRECT_OPEN_CALLS);
}

/** Each client has one call open, and then sends its newest frame. */
export function keepNewest(world: World): Policy {
  return new Clients(world, 1);
}

/** Keep-newest, with a backend that serves higher classes first. */
export function priority(world: World): Policy {
  const rank = ({ call }: Job): number => world.scene.spec.models[call.source.model].class;
  return Object.assign(new Clients(world, 1), { rank });
}

/** A governor that orders by class and deadline, and holds back what alone would make guarded work late. */
export function deadline(world: World): Policy {
  return new DeadlineGovernor(world);
}

function whole(call: Call): Job {
  return { call, variant: 0, units: call.unitsLeft };
}

class Clients implements Policy {
  readonly wakeAtMs = Infinity;
  readonly #open: number[];
  readonly #newest = new Map<number, Call>();

  constructor(private readonly world: World, private readonly mostOpen: number) {
    this.#open = world.scene.sources.map(() => 0);
  }

  offer(call: Call): void {
    if (this.#open[call.stream] < this.mostOpen) {
      this.#open[call.stream]++;
      return this.world.execute(whole(call));
    }
    const older = this.#newest.get(call.stream);
    if (older) this.world.refuse(older, "superseded");
    this.#newest.set(call.stream, call);
  }

  ended(job: Job): void {
    const { stream } = job.call;
    const next = this.#newest.get(stream);
    this.world.deliver(job);
    this.#open[stream]--;
    this.#newest.delete(stream);
    if (next) this.offer(next);
  }
}

class DeadlineGovernor implements Policy {
  readonly wakeAtMs = Infinity;
  #waiting: Call[] = [];
  #running = 0;
  readonly #lastCalls = new Map<number, Call>();

  constructor(private readonly world: World) {}

  offer(call: Call): void {
    this.#lastCalls.set(call.stream, call);
    const { policy, capacity } = this.world.scene.spec.models[call.source.model];
    if (policy === Queueing.Latest) this.#drop("superseded", (other) => other.stream === call.stream);
    if (this.#waiting.length < capacity * this.world.scene.sources.length) this.#waiting.push(call);
    else this.world.refuse(call, "queue_full");
    this.#dispatch();
  }

  ended(job: Job): void {
    this.#running--;
    this.world.deliver(job);
    this.#dispatch();
  }

  #dispatch(): void {
    const { nowMs, scene } = this.world;
    const dueMs = ({ captureMs, source }: Call): number => captureMs + (source.deadlineMs ?? source.maxAgeMs ?? 1e9);
    if (this.#running >= scene.spec.slots) return;
    this.#drop("stale", (call) => nowMs + this.#runtime(call).p50Ms > call.captureMs + (call.source.maxAgeMs ?? 1e9));
    this.#waiting.sort((a, b) => this.#classOf(a) - this.#classOf(b) || dueMs(a) - dueMs(b));
    while (this.#running < scene.spec.slots) {
      const lastSlot = this.#running === scene.spec.slots - 1;
      const next = this.#waiting.findIndex((call) => !lastSlot || !this.#endangers(call));
      if (next < 0) return;
      this.#running++;
      this.world.execute(whole(this.#waiting.splice(next, 1)[0]), HAND_OFF_MS);
    }
  }

  #endangers(call: Call): boolean {
    const plannedMs = (some: Call): number => this.#runtime(some).p99Ms * DEADLINE_MARGIN;
    const endMs = this.world.nowMs + plannedMs(call);
    return this.#lastCalls.values().some((last) => {
      const { periodMs, deadlineMs = last.source.maxAgeMs } = last.source;
      const guarded = this.#classOf(last) <= Class.High && this.#classOf(last) < this.#classOf(call);
      if (!guarded || periodMs === undefined || deadlineMs === undefined) return false;
      const arrivalMs = last.captureMs + periodMs;
      return endMs > arrivalMs && endMs + plannedMs(last) > arrivalMs + deadlineMs;
    });
  }

  #drop(reason: string, doomed: (call: Call) => boolean): void {
    for (const call of this.#waiting.filter(doomed)) this.world.refuse(call, reason);
    this.#waiting = this.#waiting.filter((call) => !doomed(call));
  }

  #classOf({ source }: Call): Class {
    return this.world.scene.spec.models[source.model].class;
  }

  #runtime({ source }: Call): { p50Ms: number; p99Ms: number } {
    return this.world.scene.runtime({ model: source.model, variant: 0, units: source.units, atMs: 0 });
  }
}
