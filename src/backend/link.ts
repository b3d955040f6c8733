/** The HTTP/2 connection to one server, replaced whenever it is spent. */
import { splitAddress } from "../oip/address.ts";
import { Connection } from "../oip/http2/connection.ts";
import { headerBlock } from "../oip/http2/native.ts";
import { dial } from "../oip/http2/socket.ts";
import type { Stream, StreamListener } from "../oip/http2/stream.ts";
import type { Metadata } from "../oip/status.ts";

/**
 * Triton answers a reset with several frames on the closed stream. nghttp2 counts each against the connection and ends
 * it, with its calls, after about 160 resets.
 */
const MAX_RESETS = 64;

export class Link {
  readonly #address: string;
  readonly #lost: () => void;
  readonly #connections = new Set<Connection>();
  #current: Connection | undefined;
  #closed = false;

  /** `lost` hears when the server has ended a connection that was up. */
  constructor(address: string, lost: () => void) {
    this.#address = address;
    this.#lost = lost;
  }

  request(path: string, metadata: Metadata, listener: StreamListener): Stream {
    if (this.#current && this.#current.resets >= MAX_RESETS) this.retire();
    if (!this.#current?.usable) this.#current = this.#connect();
    const headers = {
      ":method": "POST",
      ":scheme": "http",
      ":authority": this.#address,
      ":path": path,
      "content-type": "application/grpc",
      te: "trailers",
    };
    return this.#current.request(headerBlock(headers, metadata), listener);
  }

  /** Calls in flight finish on the old connection, and new ones get a new one. */
  retire(): void {
    const connection = this.#current;
    this.#current = undefined;
    connection?.off("close", this.#lost);
    if (connection) this.#hangUpIfSpent(connection);
  }

  /** For good: a retry that is under way fails, since its new connection would keep the process alive. */
  close(): void {
    this.#closed = true;
    for (const connection of this.#connections) connection.destroy();
  }

  #hangUpIfSpent(connection: Connection): void {
    if (connection !== this.#current && connection.streams === 0) connection.destroy();
  }

  #connect(): Connection {
    const { host, port } = splitAddress(this.#address);
    const connection = new Connection(dial(host, port), "client");
    if (this.#closed) connection.destroy();
    this.#connections.add(connection);
    return connection
      .on("streamClosed", () => this.#hangUpIfSpent(connection))
      .once("greeted", () => connection === this.#current && connection.once("close", this.#lost))
      .once("close", () => this.#connections.delete(connection));
  }
}
