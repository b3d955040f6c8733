/** The HTTP/2 connection to one server, replaced whenever it is spent. */
import http2 from "node:http2";
import type { Socket } from "node:net";
import { splitAddress } from "../oip/address.ts";
import { dial } from "../oip/socket.ts";
import type { Metadata } from "../oip/status.ts";
import { forFrames, HTTP2_OPTIONS, openWindow } from "../oip/transport.ts";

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

interface Connection {
  session: http2.ClientHttp2Session;
  socket: Socket;
  calls: number;
  resets: number;
}

export class Link {
  readonly #address: string;
  readonly #lost: () => void;
  readonly #connections = new Set<Connection>();
  #current: Connection | undefined;

  /** `lost` hears when the server has ended a connection that was up. */
  constructor(address: string, lost: () => void) {
    this.#address = address;
    this.#lost = lost;
  }

  request(path: string, metadata: Metadata): Outbound {
    if (!this.#current || this.#current.session.closed || this.#current.session.destroyed) {
      this.#current = this.#connect();
    }
    const connection = this.#current;
    const headers = {
      ...metadata,
      ":method": "POST",
      ":path": path,
      "content-type": "application/grpc",
      te: "trailers",
    };
    const abort = new AbortController();
    const stream = forFrames(connection.session.request(headers, { signal: abort.signal }));
    connection.calls++;
    stream.once("close", () => {
      connection.calls--;
      this.#hangUpIfSpent(connection);
    });
    const reset = (): void => {
      if (stream.destroyed) return;
      abort.abort();
      if (++connection.resets >= MAX_RESETS && connection === this.#current) this.retire();
    };
    return { stream, reset };
  }

  /** Calls in flight finish on the old connection, and new ones get a new one. */
  retire(): void {
    const connection = this.#current;
    this.#current = undefined;
    connection?.session.off("close", this.#lost);
    if (connection) this.#hangUpIfSpent(connection);
  }

  close(): void {
    for (const { socket } of this.#connections) socket.destroy();
  }

  #hangUpIfSpent(connection: Connection): void {
    if (connection !== this.#current && connection.calls === 0) connection.socket.destroy();
  }

  #connect(): Connection {
    const { host, port } = splitAddress(this.#address);
    const socket = dial(host, port);
    const session = http2.connect(`http://${this.#address}`, { ...HTTP2_OPTIONS, createConnection: () => socket });
    const connection = { session, socket, calls: 0, resets: 0 };
    this.#connections.add(connection);
    socket.once("close", () => this.#connections.delete(connection));
    session.once("goaway", () => {
      if (connection === this.#current) this.#current = undefined;
    });
    // Each stream reports its own end.
    session.on("error", () => {});
    session.once("connect", () => openWindow(session));
    session.once("remoteSettings", () => connection === this.#current && session.once("close", this.#lost));
    return connection;
  }
}
