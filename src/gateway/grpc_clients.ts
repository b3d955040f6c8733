/** The clients' connections to a gRPC server: the gateway's door, or a server that is built in. */
import { once } from "node:events";
import type { Socket } from "node:net";
import { joinAddress } from "../oip/address.ts";
import { Connection } from "../oip/http2/connection.ts";
import type { StreamListener } from "../oip/http2/stream.ts";
import { type Metadata, statusOf } from "../oip/status.ts";
import type { Budget } from "./budget.ts";
import { GrpcReply } from "./grpc_reply.ts";
import { limitTransfer } from "./limits.ts";

/** nghttp2 ends a connection, with its calls, after 1000 stream resets in a burst. Clients are moved before. */
const MAX_RESETS = 800;

export interface GrpcCall {
  headers: Metadata;
  rawHeaders: string[];
  /** Names the connection. */
  peer: string;
  reply: GrpcReply;
}

export class GrpcClients {
  readonly #connections = new Set<Connection>();

  /** `serve` returns what takes the call's request. What it throws is the answer. */
  constructor(private readonly budget: Budget, private readonly serve: (call: GrpcCall) => StreamListener) {}

  accept(socket: Socket): void {
    const peer = joinAddress(socket.remoteAddress ?? "", socket.remotePort ?? 0);
    const connection = new Connection(socket, "server");
    this.#connections.add(connection);
    // A connection that never speaks would keep its place for ever.
    const inTime = limitTransfer(() => connection.destroy());
    connection.once("greeted", inTime).once("close", () => {
      inTime();
      this.#connections.delete(connection);
    });
    connection.on("streamClosed", () => connection.resets >= MAX_RESETS && connection.dismiss());
    connection.on("stream", (stream, headers, rawHeaders) => {
      const reply = new GrpcReply(stream, this.budget);
      try {
        stream.listener = this.serve({ headers, rawHeaders, peer, reply });
      } catch (error) {
        reply.close(statusOf(error));
      }
    });
  }

  /** Calls in flight finish, and clients start no more. Resolves once all have gone. */
  async drain(): Promise<void> {
    await Promise.all([...this.#connections].map((connection) => (connection.dismiss(), once(connection, "close"))));
  }
}
