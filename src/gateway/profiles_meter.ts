/** Measuring through a governor: the one in this process, or a running `serve` by way of its admin port. */
import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import type { RunningServe } from "../config/lock.ts";
import { milliseconds } from "../config/values.ts";
import type { QuantumCost } from "../core/spec.ts";
import type { Target } from "../identity/environment.ts";
import { encodeRequest } from "../oip/codec.ts";
import { discard } from "../oip/framing.ts";
import { Code, invalid, refusal, type Status, StatusError, statusOf } from "../oip/status.ts";
import { toParameters } from "../oip/tensors.ts";
import { adminFetch } from "./admin_client.ts";
import type { Gateway } from "./gateway.ts";
import type { Outcome, TurnRecord } from "./governor.ts";
import { type Exchange, type Route, sendJson } from "./http_door.ts";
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

const seriesSchema = z.object({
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

const PATH = "/measure/";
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

export function remoteMeter(serve: RunningServe): Meter {
  async function ask<T>(
    what: keyof Meter,
    { model, variant }: Target,
    body?: Uint8Array,
    more?: object | false,
  ): Promise<T> {
    const query = new URLSearchParams({ model: model.name, variant: variant.id, as: variant.backend_model, ...more });
    // The governor ends every probe in time, and how long that is only its config knows.
    const init = { method: "POST", body: body as Uint8Array<ArrayBuffer> | undefined, signal: null };
    const { result, failure } = await (await adminFetch(serve, `${PATH}${what}?${query}`, init)).json();
    if (failure) throw new StatusError(failure as Status);
    return result as T;
  }
  return {
    live: (target, recheck) => ask("live", target, undefined, recheck && { recheck }),
    probe: (target, tensors, series) => ask("probe", target, tensors, { series: JSON.stringify(series) }),
    cost: (target, sample) => ask("cost", target, sample),
  };
}

export function meterRoute(gateway: Gateway, traffic: Traffic, recheck: () => Promise<void>): Route {
  async function answer({ url, request, response, body }: Exchange): Promise<unknown> {
    // A page in a browser can post to a loopback port, but not without saying where it is from.
    if (request.headers.origin) throw new StatusError(refusal("forbidden", "this is for vig profile alone"));
    const target = targetIn(gateway, url.searchParams);
    const gone = new AbortController();
    response.once("close", () => gone.abort());
    const meter = localMeter(gateway, traffic, gone.signal);
    if (url.searchParams.has("recheck")) await recheck();
    if (url.pathname.endsWith("live")) return await meter.live(target);
    if (url.pathname.endsWith("cost")) return await meter.cost(target, await body());
    const series = seriesSchema.parse(JSON.parse(url.searchParams.get("series") ?? "{}"));
    return await meter.probe(target, await body(), series);
  }
  return {
    method: "POST",
    path: new RegExp(`^${PATH}(live|probe|cost)$`),
    async handle(exchange): Promise<void> {
      const outcome = await answer(exchange).then((result) => ({ result }), (error) => ({ failure: statusOf(error) }));
      sendJson(exchange.response, outcome);
    },
  };
}

function targetIn({ catalog }: Gateway, query: URLSearchParams): Target {
  const model = catalog.find(query.get("model") ?? "")?.model;
  const variant = model?.approved.find(({ id }) => id === query.get("variant"));
  if (model && variant && variant.backend_model === query.get("as")) return { model, variant };
  throw invalid("the running serve has an older config without this variant; send it SIGHUP");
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
  const upload = gateway.infer(caller, head.length + tensors.length, {
    open() {},
    message: () => discard,
    close: fail,
  });
  upload.push(head);
  upload.push(tensors);
  const cancel = (): void => upload.cancel();
  signal?.addEventListener("abort", cancel);
  return promise.finally(() => {
    governor.off("turn", onTurn).off("outcome", onOutcome);
    signal?.removeEventListener("abort", cancel);
  });
}
