/** The gRPC listener: which call leads where. */
import net from "node:net";
import tls from "node:tls";
import { pathOf, SERVICE_PATH } from "../oip/codec.ts";
import { Deframer } from "../oip/framing.ts";
import { metadataOf, statusIn, timeoutMsIn } from "../oip/headers.ts";
import { adopt } from "../oip/http2/socket.ts";
import type { StreamListener } from "../oip/http2/stream.ts";
import { Code, refusal, StatusError, statusOf } from "../oip/status.ts";
import { FORBIDDEN, needsAdmin } from "./control.ts";
import type { Gateway } from "./gateway.ts";
import { ControlCall, StreamedInference, UnaryInference } from "./grpc_calls.ts";
import { type GrpcCall, GrpcClients } from "./grpc_clients.ts";
import { type MessageHandler, messageReader } from "./grpc_reader.ts";
import type { Guard } from "./security.ts";
import type { Caller } from "./ticket.ts";

const INFER_PATH = pathOf("ModelInfer");

export function grpcDoor(gateway: Gateway, guard: Guard, secure?: tls.TlsOptions): net.Server {
  const clients = new GrpcClients(gateway.budget, (call) => {
    const timeoutMs = timeoutMsIn(call.headers);
    const timeoutAtMs = timeoutMs === undefined ? undefined : performance.now() + timeoutMs;
    return route(gateway, call, { ...guard(call.rawHeaders, call.peer), timeoutAtMs });
  });
  gateway.on("draining", () => clients.drain());
  if (!secure) return net.createServer({ pauseOnConnect: true }, (accepted) => clients.accept(adopt(accepted)));
  return tls.createServer({ ...secure, ALPNProtocols: ["h2"] }, (socket) => clients.accept(socket))
    .on("tlsClientError", (_error, socket) => socket.destroy());
}

function route(gateway: Gateway, call: GrpcCall, caller: Caller): StreamListener {
  const { headers, reply } = call;
  const read = (handler: MessageHandler): StreamListener =>
    messageReader(headers["grpc-encoding"], gateway.budget, handler);
  const path = String(headers[":path"]);
  if (path === INFER_PATH) return read(new UnaryInference(gateway, caller, reply));
  const rpc = /^\/[\w.]+\/(\w+)$/.exec(path)?.[1];
  if (!rpc) throw new StatusError({ code: Code.UNIMPLEMENTED, message: "this is vig's gRPC port" });
  if (needsAdmin(rpc) && !caller.admin) throw new StatusError(FORBIDDEN);
  if (!path.startsWith(SERVICE_PATH) && path !== pathOf("Check")) return tunnel(gateway, call, caller);
  if (rpc === "ModelStreamInfer") return read(new StreamedInference(gateway, caller, reply));
  return read(new ControlCall(gateway, caller, reply, rpc));
}

/** A call to another service of the backend, such as reflection. It may stream both ways. */
function tunnel({ backend, budget }: Gateway, { headers, reply }: GrpcCall, caller: Caller): StreamListener {
  const metadata = { ...caller.metadata, "grpc-encoding": headers["grpc-encoding"] };
  const deframer = new Deframer((length) => reply.message(length));
  const upstream = backend.endpoint!.link.request(String(headers[":path"]), metadata, {
    headers(headers, raw) {
      const status = statusIn(headers, raw);
      if (status) reply.close(status);
      else reply.open(metadataOf(raw));
    },
    data: (chunk) => deframer.push(chunk),
    close: () => reply.close(refusal("backend_unavailable", "the connection to the backend broke")),
  });
  return {
    data(chunk) {
      try {
        upstream.write(chunk, budget.reserve(chunk.length));
      } catch (error) {
        reply.close(statusOf(error));
        upstream.reset();
      }
    },
    end: () => upstream.end(),
    close: () => upstream.reset(),
  };
}
