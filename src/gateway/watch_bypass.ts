/** Finds work that reaches a server without passing vig: the server counts more inferences than vig sent it. */
import { endedCalls, type Endpoint } from "../backend/endpoint.ts";
import { describeModel } from "../backend/models.ts";
import type { Server } from "../backend/server.ts";
import { duration } from "../findings/duration.ts";
import { Code, statusOf } from "../oip/status.ts";
import type { Gateway } from "./gateway.ts";

const POLL_MS = 5000;
/** A client that calls once a minute still keeps the finding up. */
const LASTS_MS = 90_000;

/** By backend model. */
type Counts = Map<string, number>;

interface Reading {
  atMs: number;
  counted: Counts;
  /** vig's own calls that had ended when the statistics were asked for. */
  ended: Counts;
}

const bump = (counts: Counts, name: string, by = 1): Counts => counts.set(name, (counts.get(name) ?? 0) + by);

export class BypassWatch {
  readonly #ended: Counts = new Map();
  readonly #readings = new Map<Server, Reading | "no statistics">();
  /** The steps of each ensemble, which the server runs by itself. */
  readonly #children = new Map<string, string[]>();
  #polling = false;

  constructor(private readonly gateway: Gateway) {
    gateway.governor.on("turn", ({ variant }) => bump(this.#ended, variant.backend_model));
    gateway.on("models", (server) => {
      this.#readings.delete(server);
      this.#children.clear();
    });
    gateway.on("listening", () => this.poll());
    const timer = setInterval(() => this.poll(), POLL_MS);
    gateway.onClose(() => clearInterval(timer));
  }

  async poll(): Promise<void> {
    if (this.#polling) return;
    this.#polling = true;
    for (const server of this.gateway.servers) {
      if (!server.up || !server.endpoint || this.#readings.get(server) === "no statistics") continue;
      await this.#read(server, server.endpoint).catch((error) => {
        if (statusOf(error).code === Code.UNIMPLEMENTED) this.#readings.set(server, "no statistics");
      });
    }
    this.#polling = false;
  }

  async #read(server: Server, endpoint: Endpoint): Promise<void> {
    const now: Reading = { atMs: performance.now(), counted: new Map(), ended: new Map(this.#ended) };
    for (const version of (await endpoint.call("ModelStatistics", {})).model_stats) {
      bump(now.counted, version.name, endedCalls(version));
    }
    const before = this.#readings.get(server);
    this.#readings.set(server, now);
    if (typeof before !== "object") return;

    // Every call that was in flight at any time between the two readings may have been counted between them.
    const explained = new Map([...this.#ended].map(([name, count]) => [name, count - (before.ended.get(name) ?? 0)]));
    for (const { variant } of this.gateway.governor.running()) bump(explained, variant.backend_model);
    const grown = new Map([...now.counted].map(([name, count]) => [name, count - (before.counted.get(name) ?? 0)]));
    for (const [name, count] of grown) {
      const calls = Math.max(count, explained.get(name) ?? 0);
      for (const child of calls > 0 ? await this.#childrenOf(endpoint, name) : []) bump(explained, child, calls);
    }
    for (const [name, count] of grown) {
      const foreign = count - (explained.get(name) ?? 0);
      if (foreign <= 0) continue;
      this.gateway.findings.report({
        id: "bypass",
        status: "warn",
        model: name,
        message: `${server.address} ran ${foreign} inference${foreign === 1 ? "" : "s"} in ${
          duration(now.atMs - before.atMs)
        } that did not come through vig\nvig cannot plan around them, so protected work may wait behind them`,
        fix: "point every client at vig; if another model calls this one inside the server, nothing is wrong",
      }, LASTS_MS);
    }
  }

  async #childrenOf(endpoint: Endpoint, name: string): Promise<string[]> {
    if (!this.#children.has(name)) {
      const { config } = await describeModel(endpoint, name);
      this.#children.set(name, config?.ensemble_scheduling?.step.map((step) => step.model_name) ?? []);
    }
    return this.#children.get(name)!;
  }
}
