/** The HTTP/2 connection to one server, replaced whenever it is spent. */
import http2 from "node:http2";
import { splitAddress } from "../oip/address.ts";
import { dial } from "../oip/socket.ts";
import type { Metadata } from "../oip/status.ts";
import { HTTP2_OPTIONS, openWindow, writeSingly } from "../oip/transport.ts";

/**
 * Triton answers a reset with several frames on the closed stream. nghttp2 counts each against the connection and ends
 * it, with its calls, after about 160 resets.
 */
const MAX_RESETS = 64;

/** A call on the link. */
export interface Outbound {
  stream: http2.ClientHttp2Stream;
  /** Closing the stream instead could complete its message first. */
  reset(): void;
}

export class Link {
  readonly #address: string;
  readonly #lost: () => void;
  /** With the resets that each has seen. */
  readonly #sessions = new Map<http2.ClientHttp2Session, number>();
  #current: http2.ClientHttp2Session | undefined;

  /** `lost` hears when the server has ended a connection that was up. */
  constructor(address: string, lost: () => void) {
    this.#address = address;
    this.#lost = lost;
  }

  request(path: string, metadata: Metadata): Outbound {
    if (!this.#current || this.#current.closed || this.#current.destroyed) this.#current = this.#connect();
    const session = this.#current;
    const headers = {
      ...metadata,
      ":method": "POST",
      ":path": path,
      "content-type": "application/grpc",
      te: "trailers",
    };
    const abort = new AbortController();
    const stream = writeSingly(session.request(headers, { signal: abort.signal }));
    const reset = (): void => {
      if (stream.destroyed) return;
      abort.abort();
      const resets = (this.#sessions.get(session) ?? 0) + 1;
      this.#sessions.set(session, resets);
      if (resets >= MAX_RESETS && session === this.#current) this.retire();
    };
    return { stream, reset };
  }

  /** Calls in flight finish on the old connection, and new ones get a new one. */
  retire(): void {
    this.#current?.off("close", this.#lost).close();
    this.#current = undefined;
  }

  close(): void {
    for (const session of this.#sessions.keys()) session.destroy();
  }

  #connect(): http2.ClientHttp2Session {
    const { host, port } = splitAddress(this.#address);
    const session = http2.connect(`http://${this.#address}`, {
      ...HTTP2_OPTIONS,
      createConnection: () => dial(host, port),
    });
    this.#sessions.set(session, 0);
    // Each stream reports its own end.
    session.on("error", () => {});
    session.once("close", () => this.#sessions.delete(session));
    session.once("connect", () => openWindow(session));
    session.once("remoteSettings", () => session.once("close", this.#lost));
    return session;
  }
}
