/** What the doors and the attachments of one running `serve` share. */
import { EventEmitter } from "node:events";
import type { Reply } from "../backend/job.ts";
import { Server } from "../backend/server.ts";
import type { Config, Model } from "../config/config.ts";
import { coreSpec, type Knowledge } from "../config/core_spec.ts";
import type { CoreSpec } from "../core/spec.ts";
import type { Finding } from "../findings/finding.ts";
import { formatFinding } from "../findings/format.ts";
import { FindingLog } from "../findings/log.ts";
import { printable } from "../findings/printable.ts";
import { Budget } from "./budget.ts";
import { Catalog } from "./catalog.ts";
import { Failures } from "./failures.ts";
import { Governor } from "./governor.ts";
import type { Route } from "./http_door.ts";
import { Regions } from "./regions.ts";
import { Slabs } from "./slabs.ts";
import { Staging } from "./staging.ts";
import type { Caller } from "./ticket.ts";
import { Upload } from "./upload.ts";

export interface GatewayOptions {
  /** gRPC. Port 0 lets the system choose, here and below. */
  listen: string;
  /** The admin port. */
  metrics: string;
  /** REST and the OpenAI-style routes. */
  http?: string;
  observe?: boolean;
  insecureOpen?: boolean;
  /** A folder that also gets the flight recording. */
  record?: string;
  /** Takes each line of the log. Default: stderr. */
  log?: (line: string) => void;
}

/** Where the doors ended up. */
export interface Addresses {
  grpc: string;
  admin: string;
  http?: string;
  /** For vig's own commands on this machine: plain loopback doors, and the bearer token that they need, if any. */
  local: { grpc: string; admin: string; token?: string };
}

export interface GatewayEvents {
  listening: [Addresses];
  /** A server has gone or come back: see its `up`. */
  server: [Server];
  /** The server's models may have changed, because it has reconnected, or loaded or unloaded one. */
  models: [Server];
  /** The config has been reloaded. */
  config: [Config];
  draining: [];
}

export class Gateway extends EventEmitter<GatewayEvents> {
  readonly catalog: Catalog;
  readonly governor: Governor;
  readonly findings: FindingLog;
  readonly budget: Budget;
  readonly slabs: Slabs = new Slabs();
  readonly staging: Staging = new Staging();
  readonly regions: Regions = new Regions();
  readonly failures: Failures = new Failures();
  /** The first that matches answers. */
  readonly routes: { http: Route[]; admin: Route[] } = { http: [], admin: [] };
  draining = false;
  /** By the core's endpoint index. One that a reload has dropped stays, since requests may still wait for it. */
  readonly #servers: Server[] = [];
  #knowledge: Knowledge = {};
  readonly #closers: (() => unknown)[] = [];

  constructor(public config: Config, readonly options: GatewayOptions) {
    super();
    const { log } = options;
    this.findings = new FindingLog(log && ((finding) => log(formatFinding(finding, "stderr"))));
    this.budget = new Budget(config.backend.max_inflight_mib * 2 ** 20);
    this.catalog = new Catalog(config, () => this.governor.configure(this.#spec()));
    this.governor = new Governor(this.#spec(), this.catalog);
    this.governor.on("turn", ({ ticket, status }) => {
      const finding = this.failures.note(ticket.entry.model.name, status);
      if (finding) this.report(finding);
    });
    this.governor.on("step", (_event, _nowMs, actions) => {
      for (const action of actions) if (action.type === "quarantine") this.#servers[action.endpoint].suspect();
    });
  }

  /** The server at `backend.grpc_endpoint`. */
  get backend(): Server {
    return this.#serverAt(this.config.backend.grpc_endpoint);
  }

  /** Those that the config names, `backend` first. */
  get servers(): Server[] {
    return [...new Set([this.backend, ...this.config.models.map((model) => this.serverOf(model))])];
  }

  /** A model that the catalog lacks is looked for on `backend`. */
  serverOf(model: Model | undefined): Server {
    return model ? this.#serverAt(model.endpoint) : this.backend;
  }

  /** Starts one `ModelInferRequest` of `length` bytes. Push them into the result, and cancel it if the client goes. */
  infer(caller: Caller, length: number, reply: Reply): Upload {
    return new Upload(this, caller, length, reply);
  }

  log(line: string): void {
    (this.options.log ?? console.error)(printable(line));
  }

  report(finding: Finding): void {
    this.findings.report(finding);
  }

  /** Replaces what the core knows beyond the config. It is asked again after each reload, and about unnamed models. */
  learn(knowledge: Knowledge): void {
    this.#knowledge = knowledge;
    this.governor.configure(this.#spec());
  }

  /** Requests that were admitted before run as they were admitted. */
  reconfigure(config: Config): void {
    const before = this.servers;
    this.config = config;
    this.budget.limitBytes = config.backend.max_inflight_mib * 2 ** 20;
    this.catalog.configure(config);
    this.governor.configure(this.#spec());
    for (const server of before) {
      if (!this.servers.includes(server)) {
        this.#reportServer(server, { status: "ok", message: "it has left the config" });
      }
    }
    this.emit("config", config);
  }

  /** `closer` runs when `serve` stops, after the last request. The one given last runs first. */
  onClose(closer: () => unknown): void {
    this.#closers.unshift(closer);
  }

  async close(): Promise<void> {
    this.governor.close();
    for (const closer of this.#closers.splice(0)) await closer();
    for (const server of this.#servers) server.close();
  }

  #spec(): CoreSpec {
    const { models } = this.catalog;
    const addresses = [...new Set([...this.#servers, ...this.servers])].map((server) => server.address);
    const spec = coreSpec({ ...this.config, models }, this.#knowledge, addresses);
    return { ...spec, observe: this.options.observe ?? false };
  }

  #serverAt(address: string): Server {
    const known = this.#servers.find((server) => server.address === address);
    if (known) return known;
    const server = new Server(address, {
      prepare: async (server) => {
        // A declared type overrules what the backend calls itself.
        const { type, grpc_endpoint } = this.config.backend;
        if (type && address === grpc_endpoint) server.stages = type === "triton";
        if (server.endpoint) await this.regions.replay(server.endpoint);
        if (server.up) this.emit("models", server);
      },
      changed: (server, why) => this.#serverChanged(server, why),
    });
    this.#servers.push(server);
    return server;
  }

  #serverChanged(server: Server, why: string): void {
    const { address, up = false } = server;
    this.governor.setEndpoint(this.#servers.indexOf(server), up);
    if (!this.servers.includes(server)) return;
    this.#reportServer(
      server,
      up ? { status: "ok", message: `${address} answers` } : {
        status: "fail",
        message: `waiting for the backend at ${address}: ${why}`,
        fix: "start the server or correct its address; vig serves as soon as it answers",
      },
    );
    this.emit("server", server);
    if (up) this.emit("models", server);
  }

  #reportServer(server: Server, finding: Omit<Finding, "id">): void {
    this.report({ id: "backend", model: server === this.backend ? undefined : server.address, ...finding });
  }
}
