/** An OIP service on grpc-js, a peer that shares no code with the relay. */
import * as grpc from "@grpc/grpc-js";
import { Buffer } from "node:buffer";
import { promisify } from "node:util";
import "../oip/http2/goaway.ts";
import { MAX_MESSAGE_BYTES, statusOf } from "../oip/status.ts";
import type { Transport } from "./oip_server.ts";
import type { Method, Service } from "./oip_service.ts";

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

export function grpcJsTransport(service: Service): Transport {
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
