/** Measuring through the governor in this process. */
import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { NOBODY } from "../backend/job.ts";
import { milliseconds } from "../config/values.ts";
import type { QuantumCost } from "../core/spec.ts";
import type { Target } from "../identity/environment.ts";
import { encodeRequest } from "../oip/codec.ts";
import { Code, type Status, StatusError } from "../oip/status.ts";
import { toParameters } from "../oip/tensors.ts";
import type { Gateway } from "./gateway.ts";
import type { Outcome, TurnRecord } from "./governor.ts";
import type { LiveRuns, Traffic } from "./profiles_traffic.ts";
import { measureCost } from "./quantum_cost.ts";

/** A backend call on the governor's clock. */
export interface Timing {
  startMs: number;
  endMs: number;
}

export interface Live extends LiveRuns {
  /** What the core has learned from quanta, with how many it has seen. */
  cost?: QuantumCost & { samples: number };
  slots: number;
  /** The governor holds nothing back, so a probe would get in the way of real work. */
  observing: boolean;
}

export const seriesSchema = z.object({
  stateful: z.boolean(),
  decoupled: z.boolean(),
  count: z.int().min(1).max(100),
  periodMs: milliseconds.or(z.literal(0)),
});

/** Calls with the same tensors, one after another. Each takes up at least `periodMs`. */
export type Series = z.output<typeof seriesSchema>;

/** Each method throws a `StatusError` for a call that was refused or failed. */
export interface Meter {
  /** `recheck`: the governor first looks at its models again, and drops the runs of any that has changed. */
  live(target: Target, recheck?: boolean): Promise<Live>;
  /** `tensors` is a `ModelInferRequest` with nothing but inputs. It runs at the lowest class, in spare room. */
  probe(target: Target, tensors: Uint8Array, series: Series): Promise<Timing[]>;
  cost(target: Target, sample?: Uint8Array): Promise<QuantumCost>;
}

const NO_TRAFFIC: LiveRuns = { runs: [], failed: 0 };

export function localMeter(gateway: Gateway, traffic?: Traffic, signal?: AbortSignal): Meter {
  return {
    live(target): Promise<Live> {
      const { index } = gateway.catalog.admit(target.model.name);
      const { cost } = gateway.governor.scheduler.view(performance.now()).models[index];
      const { slots, observe } = gateway.governor.spec;
      return Promise.resolve({ ...traffic?.of(target) ?? NO_TRAFFIC, cost, slots, observing: observe });
    },
    async probe(target, tensors, series): Promise<Timing[]> {
      const timings: Timing[] = [];
      while (timings.length < series.count) {
        const dueMs = performance.now() + series.periodMs;
        timings.push(await probe(gateway, target, tensors, series, signal));
        if (series.periodMs > 0) await sleep(Math.max(0, dueMs - performance.now()), undefined, { signal });
      }
      return timings;
    },
    cost: ({ model, variant }, sample) => measureCost(gateway, model, { variant, sample, signal }),
  };
}

function probe(
  gateway: Gateway,
  { model, variant }: Target,
  tensors: Uint8Array,
  { stateful, decoupled }: Series,
  signal?: AbortSignal,
): Promise<Timing> {
  signal?.throwIfAborted();
  const { governor } = gateway;
  const id = `profile-${crypto.randomUUID()}`;
  // A sequence of one step, under a number that no client is likely to use.
  const sequence = stateful &&
    { sequence_id: BigInt(randomInt(2 ** 30, 2 ** 31)), sequence_start: true, sequence_end: true };
  const parameters = toParameters({ vig_probe: true, vig_variant: variant.id, ...sequence });
  const head = encodeRequest("ModelInfer", { model_name: model.name, id, parameters });

  const { promise, resolve, reject } = Promise.withResolvers<Timing>();
  let timing: Timing;
  const fail = (status: Status): void => void (status.code !== Code.OK && reject(new StatusError(status)));
  const onTurn = ({ ticket, startMs, endMs }: TurnRecord): void => {
    if (ticket.requestId === id) timing = { startMs: timing?.startMs ?? startMs, endMs };
  };
  const onOutcome = ({ ticket, status }: Outcome): void => {
    if (ticket?.requestId === id) status.code === Code.OK ? resolve(timing) : fail(status);
  };
  governor.on("turn", onTurn).on("outcome", onOutcome);
  const caller = { peer: "profile", metadata: {}, admin: false, streaming: decoupled };
  const upload = gateway.infer(caller, head.length + tensors.length, { ...NOBODY, close: fail });
  upload.push(head);
  upload.push(tensors);
  const cancel = (): void => upload.cancel();
  signal?.addEventListener("abort", cancel);
  return promise.finally(() => {
    governor.off("turn", onTurn).off("outcome", onOutcome);
    signal?.removeEventListener("abort", cancel);
  });
}
