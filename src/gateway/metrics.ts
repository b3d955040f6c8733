/** The Prometheus metrics. Label values come from the catalog and from fixed lists, so their number is bounded. */
import { Counter, Gauge, Histogram, Registry } from "prom-client";
import { setImmediate } from "node:timers/promises";
import { Code } from "../oip/status.ts";
import type { Gateway } from "./gateway.ts";
import { outcomeName } from "./outcome_name.ts";
import type { GatewayStatus } from "./status.ts";
import type { Bucket } from "./watch_stream.ts";

/** In seconds. Close together around camera periods and their multiples, where contracts lie. */
const BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.02, 0.033, 0.05, 0.066, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 10];

type Naming = { name: string; help: string; labelNames: string[]; registers: Registry[] };
type Sample = [labels: Record<string, string>, value: number | undefined];

/** Gauges are read off `/status` at each scrape, and cost a request nothing. */
const GAUGES: [name: string, help: string, labels: string[], samples: (status: GatewayStatus) => Sample[]][] = [
  ["info", "Always 1.", ["version", "mode"], ({ vig, mode }) => [[{ version: vig, mode }, 1]]],
  ["ready", "1 if /readyz says yes.", [], (status) => [[{}, Number(status.not_ready.length === 0)]]],
  [
    "backend_up",
    "1 if the server answers.",
    ["address"],
    (s) => s.backends.map(({ address, up }) => [{ address }, +up]),
  ],
  ["slots", "Inferences that may run at once.", [], (status) => [[{}, status.slots]]],
  ["held_bytes", "Bytes of requests and responses in memory.", [], (status) => [[{}, status.held_bytes]]],
  ["waiting_requests", "Requests in the lane.", ["model"], perModel((model) => model.waiting)],
  ["running_requests", "Requests at the backend.", ["model"], perModel((model) => model.running)],
  ["streams", "Streams that are sending.", ["model"], perModel((m) => m.streams.filter((s) => !s.silent).length)],
  ["margin_ratio", "Margin on the variant in use.", ["model"], perModel((model) => model.margin_percent / 100)],
  ["max_age_seconds", "The contract's max age.", ["model"], perModel((m) => m.max_age_ms && m.max_age_ms / 1000)],
  [
    "worst_stale_ratio",
    "Share of the last ten seconds without a usable result, for the worst stream.",
    ["model", "class"],
    ({ models }) =>
      models.map(({ name, streams, ...model }) => {
        const shares = streams.flatMap((stream) => stream.stale_permille ?? []);
        return [{ model: name, class: model.class }, shares.length > 0 ? Math.max(...shares) / 1000 : undefined];
      }),
  ],
  [
    "finding",
    "1 for each finding that holds now.",
    ["id", "status", "model"],
    ({ findings }) => findings.map(({ id, status, model = "" }) => [{ id, status, model }, 1]),
  ],
];

function perModel(
  value: (model: GatewayStatus["models"][number]) => number | undefined,
): (status: GatewayStatus) => Sample[] {
  return ({ models }) => models.map((model) => [{ model: model.name }, value(model)]);
}

export class Metrics {
  readonly #registry = new Registry();
  readonly #gauges = GAUGES.map(([name, help, labelNames, samples]) => {
    return { gauge: new Gauge(this.#named(name, help, labelNames)), samples };
  });
  readonly #stale = new Counter(this.#named("stale_seconds_total", "Stream time without a usable result.", ["model"]));
  readonly #judged = new Counter(
    this.#named("stream_seconds_total", "Time in which streams with a max age were sending.", ["model"]),
  );
  readonly #memory = new Gauge(this.#named("resident_memory_bytes", "Resident memory of vig.", []));

  constructor(gateway: Gateway) {
    const histogram = (name: string, help: string, labels: string[]): Histogram =>
      new Histogram({ ...this.#named(name, help, labels), buckets: BUCKETS });
    const requests = new Counter(this.#named("requests_total", "Requests by how they ended.", ["model", "outcome"]));
    const age = histogram("result_age_seconds", "From capture to the answer.", ["model"]);
    const wait = histogram("queue_wait_seconds", "From a request's first byte to its first run.", ["model"]);
    const runtime = histogram("runtime_seconds", "Backend calls that succeeded.", ["model", "variant"]);

    // A counter that starts at 0 lets `rate` see the first event.
    const start = (): void => {
      for (const { name: model } of gateway.config.models) {
        for (const outcome of ["ok", "superseded", "stale", "queue_full"]) requests.inc({ model, outcome }, 0);
      }
    };
    gateway.on("listening", start).on("config", start);
    gateway.governor.on("outcome", (outcome) => {
      const { model = "", ticket, status, atMs, startMs, captureMs } = outcome;
      if (ticket?.probe) return;
      requests.inc({ model, outcome: outcomeName(outcome) });
      if (!ticket || startMs === undefined) return;
      wait.observe({ model }, (startMs - ticket.arrivalMs) / 1000);
      if (status.code === Code.OK) age.observe({ model }, (atMs - captureMs!) / 1000);
    });
    gateway.governor.on("turn", ({ ticket, variant, startMs, endMs, status }) => {
      if (status.code !== Code.OK || ticket.probe) return;
      runtime.observe({ model: ticket.entry.model.name, variant: variant.id }, (endMs - startMs) / 1000);
    });
  }

  /** Takes each second of each stream. */
  count(model: string, { judgedMs, staleMs }: Bucket): void {
    if (judgedMs === 0) return;
    this.#judged.inc({ model }, judgedMs / 1000);
    this.#stale.inc({ model }, staleMs / 1000);
  }

  get contentType(): string {
    return this.#registry.contentType;
  }

  /** One metric a turn of the loop, so that requests are not held up for the whole scrape. */
  async text(status: GatewayStatus): Promise<string> {
    for (const { gauge, samples } of this.#gauges) {
      gauge.reset();
      for (const [labels, value] of samples(status)) if (value !== undefined) gauge.set(labels, value);
    }
    this.#memory.set(Deno.memoryUsage().rss);
    const parts: string[] = [];
    for (const { name } of this.#registry.getMetricsAsArray()) {
      await setImmediate();
      parts.push(await this.#registry.getSingleMetricAsString(name));
    }
    return `${parts.join("\n\n")}\n`;
  }

  #named(name: string, help: string, labelNames: string[]): Naming {
    return { name: `vig_${name}`, help, labelNames, registers: [this.#registry] };
  }
}
