/** `serve --observe`: learns each model's traffic while everything passes through, and proposes contracts at the end. */
import { quantile } from "../core/state.ts";
import type { ModelView } from "../core/view.ts";
import { commandFor } from "../findings/command.ts";
import { type Observed, type ObservedModel, proposalOf, proposalText } from "../findings/proposal.ts";
import { Code } from "../oip/status.ts";
import type { Gateway } from "./gateway.ts";
import type { StreamWatch, Watch } from "./watch.ts";

/** A request that comes this soon after its stream's last answer was waiting for that answer. */
const PROMPT_MS = 3;
/** Of a client that sends as it is answered, nearly every request is prompt. Of a camera, few are. */
const PROMPT_SHARE = 0.8;
const KEPT_RUNTIMES = 256;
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
  /** For each of the last calls, the time from its start, or from the end of the call before, to its end. */
  servedMs: number[];
}

export class Observer {
  readonly #traffic = new Map<number, Traffic>();
  readonly #answeredMs = new WeakMap<StreamWatch, number>();
  #lastEndMs = 0;
  #seconds = 0;

  constructor(private readonly gateway: Gateway, private readonly watch: Watch) {
    gateway.governor.on("turn", ({ ticket, status, startMs, endMs }) => {
      const servedMs = endMs - Math.max(startMs, this.#lastEndMs);
      this.#lastEndMs = endMs;
      if (status.code !== Code.OK || ticket.probe) return;
      const { arrivalMs, entry: { index } } = ticket;
      const traffic = this.#traffic.get(index) ??
        { requests: 0, prompt: 0, firstMs: arrivalMs, lastMs: 0, streams: 1, periodsMs: [], servedMs: [] };
      this.#traffic.set(index, traffic);
      traffic.requests++;
      traffic.lastMs = Math.max(traffic.lastMs, arrivalMs);
      if (traffic.servedMs.push(servedMs) > KEPT_RUNTIMES) traffic.servedMs.shift();
      const stream = watch.streamsOf(index).get(ticket.stream);
      if (!stream) return;
      const pauseMs = arrivalMs - (this.#answeredMs.get(stream) ?? -Infinity);
      if (pauseMs >= 0 && pauseMs < PROMPT_MS) traffic.prompt++;
      this.#answeredMs.set(stream, endMs);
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
    return { slots, models: [...this.#traffic].map(([index, traffic]) => this.#model(index, traffic, models[index])) };
  }

  #model(index: number, traffic: Traffic, lane: ModelView): ObservedModel {
    const { catalog, governor } = this.gateway;
    const { name, class: className, contract, queue } = catalog.models[index];
    const { stateful, variants } = governor.spec.models[index];
    const { p50Ms, p99Ms, samples } = lane.variants[lane.variant];
    const alone = p50Ms !== undefined && (samples >= LEAST_SAMPLES || variants[lane.variant].runtime !== undefined);
    const servedMs = Float64Array.from(traffic.servedMs).sort();
    const periodic = traffic.periodsMs.length > 0;
    const pattern = traffic.prompt >= PROMPT_SHARE * traffic.requests
      ? "closed_loop"
      : periodic
      ? "periodic"
      : "irregular";
    const meanGapMs = (traffic.lastMs - traffic.firstMs) / Math.max(traffic.requests - 1, 1);
    return {
      name,
      class: className,
      droppable: !stateful && queue.policy !== "never_drop",
      max_age_ms: contract.max_age_ms,
      requests: traffic.requests,
      pattern,
      streams: pattern === "periodic" ? traffic.periodsMs.length : pattern === "irregular" ? 1 : traffic.streams,
      period_ms: pattern === "periodic" ? Math.min(...traffic.periodsMs) : meanGapMs,
      p50_ms: alone ? p50Ms : quantile(servedMs, 0.5),
      p99_ms: alone ? p99Ms! : quantile(servedMs, 0.99),
      measured_alone: alone,
    };
  }
}
