/** `serve --observe`: learns each model's traffic while everything passes through, and proposes contracts at the end. */
import { ascending, quantile } from "../core/numbers.ts";
import type { ModelView } from "../core/view.ts";
import { commandFor } from "../findings/command.ts";
import { type Observed, type ObservedModel, proposalOf, proposedMaxAgeMs } from "../findings/proposal.ts";
import { proposalText } from "../findings/proposal_text.ts";
import { Code } from "../oip/status.ts";
import { stalePermille } from "../sim/freshness.ts";
import type { Delivery } from "../sim/trace.ts";
import type { Gateway } from "./gateway.ts";
import type { TurnRecord } from "./governor.ts";
import type { Watch } from "./watch.ts";
import type { StreamWatch } from "./watch_stream.ts";

/** A request that comes this soon after its stream's last answer was waiting for that answer. */
const PROMPT_MS = 3;
/** Of a client that sends as it is answered, nearly every request is prompt. Of a camera, few are. */
const PROMPT_SHARE = 0.8;
/** A server that runs one call at a time answers in order, but for the odd swap in transport. */
const OVERTAKEN_SHARE = 0.05;
/** Half a minute of a camera. */
const KEPT_CALLS = 1000;
const KEPT_STREAMS = 16;
/** With fewer undisturbed runs, the core's estimate may still be a cold start's. */
const LEAST_SAMPLES = 5;
/** Seconds of traffic after which there is enough to propose from. */
const ENOUGH_S = 15;

interface Traffic {
  requests: number;
  prompt: number;
  firstMs: number;
  lastMs: number;
  /** The most streams that sent at once, and the periods of those that had one when most had. */
  streams: number;
  periodsMs: number[];
  /** The last calls, each timed from its start or, if that is later, from the end of another. */
  afterAnyMs: number[];
  afterOwnMs: number[];
  lastEndMs: number;
  /** The last results of each stream. */
  deliveries: Map<string, Delivery[]>;
}

function newTraffic(firstMs: number): Traffic {
  const kept = { periodsMs: [], afterAnyMs: [], afterOwnMs: [], deliveries: new Map() };
  return { requests: 0, prompt: 0, firstMs, lastMs: 0, lastEndMs: 0, streams: 1, ...kept };
}

function keep<T>(last: T[], value: T): void {
  if (last.push(value) > KEPT_CALLS) last.shift();
}

export class Observer {
  readonly #traffic = new Map<number, Traffic>();
  readonly #answeredMs = new WeakMap<StreamWatch, number>();
  #last = { startMs: 0, endMs: 0 };
  #calls = 0;
  #overtaken = 0;
  #seconds = 0;

  constructor(private readonly gateway: Gateway, private readonly watch: Watch) {
    gateway.governor.on("turn", (turn) => {
      if (turn.status.code === Code.OK && !turn.ticket.probe) this.#learn(turn);
      this.#last = turn;
    });
    gateway.governor.on("outcome", ({ ticket, status, captureMs, atMs }) => {
      const deliveries = ticket && this.#traffic.get(ticket.entry.index)?.deliveries;
      if (!deliveries || status.code !== Code.OK || ticket.probe) return;
      if (!deliveries.has(ticket.stream) && deliveries.size < KEPT_STREAMS) deliveries.set(ticket.stream, []);
      keep(deliveries.get(ticket.stream) ?? [], { captureMs: captureMs!, deliveredMs: atMs });
    });
    // Simulating takes long enough to be felt, so this process does it only once the doors are shut.
    gateway.onClose(() => (gateway.options.log ?? console.log)(proposalText(proposalOf(this.observed()))));
  }

  /** Call it about once a second: the core forgets streams, and clients may stop before vig does. */
  sample(nowMs: number): void {
    for (const [index, { streams }] of this.gateway.governor.scheduler.view(nowMs).models.entries()) {
      const traffic = this.#traffic.get(index);
      if (!traffic) continue;
      const live = streams.filter((stream) => !stream.silent);
      const periodsMs = live.flatMap((stream) => stream.periodMs ?? []);
      traffic.streams = Math.max(traffic.streams, live.length);
      if (periodsMs.length >= traffic.periodsMs.length) traffic.periodsMs = periodsMs;
    }
    if (this.#traffic.size > 0 && ++this.#seconds === ENOUGH_S) {
      const command = commandFor(this.gateway.config, "explain", "--proposal");
      this.gateway.log(`there is enough traffic to propose contracts: stop with Ctrl-C, or run ${command}`);
    }
  }

  observed(): Observed {
    const { models, slots } = this.gateway.governor.scheduler.view(performance.now());
    const overlaps = this.#overtaken > OVERTAKEN_SHARE * this.#calls;
    const each = [...this.#traffic].map(([index, traffic]) => this.#model(index, traffic, models[index], overlaps));
    return { slots, overlaps, models: each };
  }

  #learn({ ticket: { arrivalMs, entry: { index }, stream: name }, startMs, endMs }: TurnRecord): void {
    const traffic = this.#traffic.get(index) ?? newTraffic(arrivalMs);
    this.#traffic.set(index, traffic);
    this.#calls++;
    if (startMs < this.#last.startMs) this.#overtaken++;
    traffic.requests++;
    traffic.lastMs = Math.max(traffic.lastMs, arrivalMs);
    keep(traffic.afterAnyMs, endMs - Math.max(startMs, this.#last.endMs));
    keep(traffic.afterOwnMs, endMs - Math.max(startMs, traffic.lastEndMs));
    traffic.lastEndMs = endMs;
    const stream = this.watch.streamsOf(index).get(name);
    if (!stream) return;
    const pauseMs = arrivalMs - (this.#answeredMs.get(stream) ?? -Infinity);
    if (pauseMs >= 0 && pauseMs < PROMPT_MS) traffic.prompt++;
    this.#answeredMs.set(stream, endMs);
  }

  #model(index: number, traffic: Traffic, lane: ModelView, overlaps: boolean): ObservedModel {
    const { catalog, governor } = this.gateway;
    const { name, class: className, contract, queue } = catalog.models[index];
    const { stateful, variants } = governor.spec.models[index];
    const { p50Ms, p99Ms, samples } = lane.variants[lane.variant];
    const alone = p50Ms !== undefined && (samples >= LEAST_SAMPLES || variants[lane.variant].runtime !== undefined);
    // A call waited behind every earlier one, or, where models run side by side, only behind its own model's.
    const servedMs = ascending(overlaps ? traffic.afterOwnMs : traffic.afterAnyMs);
    const periodic = traffic.periodsMs.length > 0;
    const pattern = traffic.prompt >= PROMPT_SHARE * traffic.requests
      ? "closed_loop"
      : periodic
      ? "periodic"
      : "irregular";
    const meanGapMs = (traffic.lastMs - traffic.firstMs) / Math.max(traffic.requests - 1, 1);
    const model: ObservedModel = {
      name,
      class: className,
      // `init` writes never_drop for every model, so it is the operator's decision only beside a contract.
      droppable: !stateful && (queue.policy !== "never_drop" || contract.period_ms === undefined),
      max_age_ms: contract.max_age_ms,
      requests: traffic.requests,
      pattern,
      streams: pattern === "periodic" ? traffic.periodsMs.length : pattern === "irregular" ? 1 : traffic.streams,
      period_ms: pattern === "periodic" ? Math.min(...traffic.periodsMs) : meanGapMs,
      p50_ms: alone ? p50Ms : quantile(servedMs, 0.5),
      p99_ms: alone ? p99Ms! : quantile(servedMs, 0.99),
      measured_alone: alone,
    };
    const stale = [...traffic.deliveries.values()].filter((some) => some.length >= LEAST_SAMPLES).map((some) =>
      stalePermille(some, proposedMaxAgeMs(model), { fromMs: some[0].deliveredMs, toMs: some.at(-1)!.deliveredMs })
    );
    return { ...model, stale_permille: stale.length > 0 ? Math.max(...stale) : undefined };
  }
}
