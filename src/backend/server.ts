/** A server that the governor depends on, watched for as long as it runs. */
import { isOpenAiStyle } from "../config/config.ts";
import type { ServerMetadata } from "../oip/messages.ts";
import { messageOf, StatusError, statusOf } from "../oip/status.ts";
import { Endpoint } from "./endpoint.ts";

/** Short, because a robot is blind until the server's return is noticed. */
const RETRY_MS = 100;
/** Idle HTTP/2 pings make Triton close the connection, so the probe is a real call. */
const PROBE_EVERY_MS = 1000;
const PROBE_TIMEOUT_MS = 1000;
/** A busy server may be slow to answer probes. One that also sits on a quarantined call gets no such patience. */
const MAX_SILENT_PROBES = 30;
/** Where a staged request was confirmed neither to run nor to block others. Any server may claim it by extension. */
const STAGING_SERVERS = ["triton", "mlserver"];

export interface ServerHooks {
  /** Runs each time that the server answers anew, before any request goes to it. */
  prepare(server: Server): Promise<void>;
  changed(server: Server, why: string): void;
}

export class Server {
  /** Absent for an OpenAI-style server. */
  readonly endpoint: Endpoint | undefined;
  /** Undefined until the first probe has ended. */
  up: boolean | undefined;
  metadata: ServerMetadata | undefined;
  /** Whether a request may be sent before its turn. */
  stages = false;
  readonly firstProbe: Promise<void>;
  readonly #hooks: ServerHooks;
  #patience = MAX_SILENT_PROBES;
  #reconnected = false;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #probing = false;
  #closed = false;

  constructor(readonly address: string, hooks: ServerHooks) {
    this.#hooks = hooks;
    this.endpoint = isOpenAiStyle(address) ? undefined : new Endpoint(address, () => {
      this.#reconnected = true;
      this.#probe();
    });
    this.firstProbe = this.#probe();
  }

  /** A call has hung: take the server out of service unless it answers at once. */
  suspect(): void {
    this.#patience = 1;
    this.#probe();
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.endpoint?.close();
  }

  async #probe(): Promise<void> {
    if (this.#probing || this.#closed) return;
    this.#probing = true;
    clearTimeout(this.#timer);
    let failure = await this.#ask();
    // One broken connection is not yet a dead server.
    if (failure && !failure.silent && this.up) failure = await this.#ask();
    if (!failure && (!this.up || this.#reconnected)) await this.#greet();
    this.#probing = false;
    if (this.#closed) return;
    if (failure?.silent) this.endpoint?.renew();
    this.#patience = failure ? this.#patience - 1 : MAX_SILENT_PROBES;
    const up = !failure || (failure.silent && this.up === true && this.#patience > 0);
    if (up !== this.up) {
      this.up = up;
      this.#hooks.changed(this, failure?.why ?? "");
    }
    this.#timer = setTimeout(() => this.#probe(), failure || this.#reconnected ? RETRY_MS : PROBE_EVERY_MS);
  }

  /** Any answer at all, even an error, shows that the server lives. */
  async #ask(): Promise<{ silent: boolean; why: string } | undefined> {
    try {
      if (this.endpoint) await this.endpoint.call("ServerLive", {}, { timeoutMs: PROBE_TIMEOUT_MS });
      else {
        const response = await fetch(`${this.address}/health`, { signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) });
        await response.body?.cancel();
      }
    } catch (error) {
      if (error instanceof StatusError && !error.status.reason) return undefined;
      const silent = statusOf(error).reason === "backend_timeout" || (error as Error).name === "TimeoutError";
      return { silent, why: silent ? "it does not answer" : messageOf(error).replace(/^\w+ \((.*)\)$/, "$1") };
    }
  }

  async #greet(): Promise<void> {
    this.#reconnected = false;
    this.metadata = await this.endpoint?.call("ServerMetadata", {}, { timeoutMs: PROBE_TIMEOUT_MS }).catch(() =>
      undefined
    );
    const { name = "", extensions = [] } = this.metadata ?? {};
    this.stages = STAGING_SERVERS.includes(name) || extensions.includes("staged_commit");
    await this.#hooks.prepare(this);
  }
}
