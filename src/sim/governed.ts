/** The core that `serve` runs, as a policy in virtual time. */
import type { Event, Work } from "../core/events.ts";
import { Scheduler } from "../core/scheduler.ts";
import { type Call, HAND_OFF_MS, type Job, type Policy, type World } from "./world.ts";

/** As Deno's timers are. */
const TIMER_LATE_MS = 1.1;

export class Governed implements Policy {
  wakeAtMs = Infinity;
  readonly #open = new Map<number, Call>();
  #running = 0;

  constructor(
    private readonly world: World,
    private readonly scheduler: Pick<Scheduler, "handle" | "wakeAtMs"> = new Scheduler(world.scene.spec),
  ) {}

  offer(call: Call): void {
    const { id, source: { model, stream }, captureMs } = call;
    this.#open.set(id, call);
    this.#handle({ type: "arrive", id, model, stream, named: true, captureMs, work: this.#work(call) });
  }

  ended(job: Job): void {
    const { call, units } = job;
    this.#running--;
    if (units !== undefined) call.unitsLeft! -= units;
    const rest = this.#work(call);
    if (!rest && this.#open.delete(call.id)) this.world.deliver(job);
    this.#handle({ type: "done", id: call.id, ok: true, units, rest });
  }

  wake(): void {
    this.#handle({ type: "tick" });
  }

  #work({ source, unitsLeft }: Call): Work | undefined {
    return unitsLeft && this.world.scene.spec.models[source.model].quanta
      ? { units: unitsLeft, context: 0 }
      : undefined;
  }

  #handle(event: Event): void {
    const { world } = this;
    for (const action of this.scheduler.handle(event, world.nowMs)) {
      if (action.type === "notice") world.notices.set(`${action.kind} ${action.model}`, action);
      else if (action.type === "refuse") {
        world.refuse(this.#open.get(action.id)!, action.reason);
        this.#open.delete(action.id);
      } else if (action.type === "run") {
        const call = this.#open.get(action.id)!;
        const pipelined = this.#running++ >= world.scene.spec.slots;
        world.execute(
          { call, variant: action.variant, units: action.units ?? call.unitsLeft },
          pipelined ? 0 : HAND_OFF_MS,
        );
      }
    }
    this.wakeAtMs = Math.max(this.scheduler.wakeAtMs, world.nowMs) + TIMER_LATE_MS;
  }
}
