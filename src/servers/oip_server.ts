/** An OIP service on a port. Unless told otherwise it speaks through grpc-js, a peer that shares no code with the relay. */
import * as grpc from "@grpc/grpc-js";
import { Buffer } from "node:buffer";
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { promisify } from "node:util";
import { joinAddress, splitAddress } from "../oip/address.ts";
import "../oip/http2/goaway.ts";
import { MAX_MESSAGE_BYTES, messageOf, statusOf } from "../oip/status.ts";
import {
  type DecoupledModel,
  type Method,
  oipService,
  type ServedModel,
  type Service,
  type ServiceOptions,
} from "./oip_service.ts";

export type { DecoupledModel, ServedModel, Tensor } from "./oip_service.ts";

export interface Transport {
  /** The socket is paused. */
  accept(socket: Socket): void;
  /** Resolves once the calls in flight are answered. */
  drain(): Promise<unknown>;
  kill?(): void;
}

export interface ServerOptions extends ServiceOptions {
  /** Default: a free port on loopback. */
  listen?: string;
  transport?: (service: Service) => Transport;
}

export interface OipServer {
  /** `HOST:PORT`, with the port that was bound. */
  address: string;
  /** Answers the calls in flight first. */
  close(): Promise<void>;
  /** Drops every connection at once. */
  kill(): void;
}

/** Lets frames of several megabytes through without waiting for window updates. */
export const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
  "grpc.max_send_message_length": MAX_MESSAGE_BYTES,
  "grpc-node.flow_control_window": 16 * 2 ** 20,
  "grpc.enable_channelz": 0,
};

/** grpc-js wants a `Buffer`. This one shares the memory. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** The listener is ours, since under Deno grpc-js never closes the sockets of its own when it is forced to stop. */
export async function startOipServer(
  models: (ServedModel | DecoupledModel)[],
  options: ServerOptions,
): Promise<OipServer> {
  const { listen: address = "127.0.0.1:0" } = options;
  const transport = (options.transport ?? grpcJsTransport)(oipService(models, options));
  const { host, port } = splitAddress(address);
  const sockets = new Set<Socket>();
  const listener = createServer({ noDelay: true, pauseOnConnect: true }, (socket) => {
    sockets.add(socket.once("close", () => sockets.delete(socket)));
    transport.accept(socket);
  });
  await once(listener.listen(port, host), "listening").catch((cause: unknown) => {
    throw new Error(`cannot listen on ${address}: ${messageOf(cause)}`, { cause });
  });
  const kill = (): void => {
    listener.close();
    for (const socket of sockets) socket.destroy();
    transport.kill?.();
  };
  return {
    address: joinAddress(host, (listener.address() as AddressInfo).port),
    close: async () => {
      listener.close();
      await transport.drain().finally(kill);
    },
    kill,
  };
}

function grpcJsTransport(service: Service): Transport {
  const server = new grpc.Server(CHANNEL_OPTIONS);
  for (const [path, method] of service) {
    if (method.streaming) server.register(path, streamHandler(method), asBuffer, asBuffer, "bidi");
    else server.register(path, unaryHandler(method), asBuffer, asBuffer, "unary");
  }
  const injector = server.createConnectionInjector(grpc.ServerCredentials.createInsecure());
  return {
    accept: (socket) => injector.injectConnection(socket.resume()),
    drain: () => promisify(server.tryShutdown).call(server),
    kill: () => server.forceShutdown(),
  };
}

function unaryHandler({ answer }: Method): grpc.handleUnaryCall<Uint8Array, Uint8Array> {
  return (call, callback) =>
    answer(call.request, (response) => callback(null, response)).catch((error: unknown) => {
      const { code, message } = statusOf(error);
      callback({ code, details: message });
    });
}

function streamHandler({ answer }: Method): grpc.handleBidiStreamingCall<Uint8Array, Uint8Array> {
  return (call) => {
    // The open requests, and the client's half of the stream.
    let open = 1;
    const release = (): void => {
      if (--open === 0) call.end();
    };
    call.on("end", release).on("data", (request: Uint8Array) => {
      open++;
      answer(request, (response) => call.write(response)).finally(release);
    });
  };
}
