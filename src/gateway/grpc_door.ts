/** The gRPC listener. */
import http2 from "node:http2";
import net from "node:net";
import type { TlsOptions } from "node:tls";
import { joinAddress } from "../oip/address.ts";
import { pathOf, SERVICE_PATH } from "../oip/codec.ts";
import { Deframer } from "../oip/framing.ts";
import { metadataOf, statusIn, timeoutMsIn } from "../oip/headers.ts";
import { adopt, gatherWrites } from "../oip/socket.ts";
import { Code, type Metadata, refusal, type Status, StatusError, statusOf } from "../oip/status.ts";
import { openWindow } from "../oip/transport.ts";
import { FORBIDDEN, needsAdmin } from "./control.ts";
import type { Gateway } from "./gateway.ts";
import { type CallHandler, ControlCall, StreamedInference, UnaryInference } from "./grpc_calls.ts";
import { readMessages } from "./grpc_reader.ts";
import { GrpcReply } from "./grpc_reply.ts";
import { GRPC_SERVER_OPTIONS, MAX_RESETS, TRANSFER_TIMEOUT_MS } from "./limits.ts";
import type { Guard } from "./security.ts";
import type { Caller } from "./ticket.ts";

export function grpcDoor(gateway: Gateway, guard: Guard, tls?: TlsOptions): net.Server {
  const server = tls
    ? http2.createSecureServer({ ...tls, ...GRPC_SERVER_OPTIONS })
    : http2.createServer(GRPC_SERVER_OPTIONS);
  const sessions = new Set<http2.ServerHttp2Session>();
  // GOAWAY: calls in flight finish, and clients start no more.
  gateway.on("draining", () => sessions.forEach((session) => session.close()));
  server.on("session", (session: http2.ServerHttp2Session) => {
    const peer = joinAddress(session.socket.remoteAddress ?? "", session.socket.remotePort ?? 0);
    let resets = 0;
    sessions.add(session);
    openWindow(session);
    // A connection that never speaks would keep its place for ever.
    const mute = setTimeout(() => session.destroy(), TRANSFER_TIMEOUT_MS);
    for (const event of ["remoteSettings", "close"]) session.once(event, () => clearTimeout(mute));
    session.on("error", () => {}).once("close", () => sessions.delete(session));
    session.on("stream", (stream: http2.ServerHttp2Stream, headers: Metadata, _flags: number, raw: string[]) => {
      stream.on("error", () => {}).once("close", () => {
        if (stream.rstCode !== http2.constants.NGHTTP2_NO_ERROR && ++resets === MAX_RESETS) session.close();
      });
      const reply = new GrpcReply(stream, gateway.budget);
      try {
        const timeoutMs = timeoutMsIn(headers);
        const timeoutAtMs = timeoutMs === undefined ? undefined : performance.now() + timeoutMs;
        accept(gateway, stream, headers, { ...guard(raw, peer), timeoutAtMs }, reply);
      } catch (error) {
        stream.resume();
        reply.close(statusOf(error));
      }
    });
  });
  if (tls) return server.prependListener("secureConnection", gatherWrites);
  return net.createServer({ pauseOnConnect: true }, (accepted) => server.emit("connection", adopt(accepted)));
}

function accept(
  gateway: Gateway,
  stream: http2.ServerHttp2Stream,
  headers: Metadata,
  caller: Caller,
  reply: GrpcReply,
): void {
  const path = String(headers[":path"]);
  const rpc = /^\/[\w.]+\/(\w+)$/.exec(path)?.[1];
  if (!rpc) throw new StatusError({ code: Code.UNIMPLEMENTED, message: "this is vig's gRPC port" });
  if (needsAdmin(rpc) && !caller.admin) throw new StatusError(FORBIDDEN);
  if (!path.startsWith(SERVICE_PATH) && path !== pathOf("Check")) {
    return tunnel(gateway, stream, headers, caller, reply);
  }
  const handler: CallHandler = rpc === "ModelInfer"
    ? new UnaryInference(gateway, caller, reply)
    : rpc === "ModelStreamInfer"
    ? new StreamedInference(gateway, caller, reply)
    : new ControlCall(gateway, caller, reply, rpc);
  readMessages(stream, headers["grpc-encoding"], gateway.budget, handler);
  stream.once("close", () => handler.closed());
}

/** A call to another service of the backend, such as reflection. It may stream both ways. */
function tunnel(
  gateway: Gateway,
  stream: http2.ServerHttp2Stream,
  headers: Metadata,
  caller: Caller,
  reply: GrpcReply,
): void {
  const metadata = { ...caller.metadata, "grpc-encoding": headers["grpc-encoding"] };
  const { stream: upstream, reset } = gateway.backend.endpoint!.link.request(String(headers[":path"]), metadata);
  const deframer = new Deframer((length) => reply.message(length));
  let status: Status | undefined;
  const note = (headers: Metadata, _flags: number, raw: string[]): void => {
    status = statusIn(headers, raw);
    if (!status) reply.open(metadataOf(raw));
  };
  const end = (): void => reply.close(status ?? refusal("backend_unavailable", "the connection to the backend broke"));
  upstream.on("response", note).on("trailers", note).on("end", end).on("close", end).on("error", () => {});
  upstream.on("data", (chunk: Uint8Array) => deframer.push(chunk));
  stream.pipe(upstream);
  stream.once("close", reset);
}
