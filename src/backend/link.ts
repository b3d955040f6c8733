/** The HTTP/2 connection to one server, replaced whenever it is spent. */
import http2 from "node:http2";
import type { Metadata } from "../oip/status.ts";
import { HTTP2_OPTIONS, MAX_RESETS, openWindow } from "../oip/transport.ts";

export class Link {
  readonly #address: string;
  readonly #lost: () => void;
  readonly #sessions = new Set<http2.ClientHttp2Session>();
  #current: http2.ClientHttp2Session | undefined;
  #resets = 0;

  /** `lost` hears when a connection that was up has ended. */
  constructor(address: string, lost: () => void) {
    this.#address = address;
    this.#lost = lost;
  }

  /** Aborting `signal` resets the stream. Closing the stream instead could complete its message first. */
  request(path: string, metadata: Metadata, signal: AbortSignal): http2.ClientHttp2Stream {
    if (this.#resets >= MAX_RESETS || this.#current?.closed || this.#current?.destroyed) this.retire();
    this.#current ??= this.#connect();
    const headers = {
      ...metadata,
      ":method": "POST",
      ":path": path,
      "content-type": "application/grpc",
      te: "trailers",
    };
    return this.#current.request(headers, { signal });
  }

  countReset(): void {
    this.#resets++;
  }

  /** Calls in flight finish on the old connection, and new ones get a new one. */
  retire(): void {
    this.#current?.close();
    this.#current = undefined;
    this.#resets = 0;
  }

  close(): void {
    for (const session of this.#sessions) session.destroy();
  }

  #connect(): http2.ClientHttp2Session {
    const session = http2.connect(`http://${this.#address}`, HTTP2_OPTIONS);
    this.#sessions.add(session);
    // Each stream reports its own end.
    session.on("error", () => {});
    session.once("close", () => this.#sessions.delete(session));
    session.once("connect", () => openWindow(session));
    session.once("remoteSettings", () => session.once("close", this.#lost));
    return session;
  }
}
