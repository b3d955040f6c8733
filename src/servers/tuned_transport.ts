/**
 * An OIP service on the relay's HTTP/2. Under grpc-js, the garbage of camera frames stops the server for about 20 ms
 * every 50 frames, and a governor must then plan every run as if it could be that slow.
 */
import http2 from "node:http2";
import { tuneAllocator } from "../gateway/allocator.ts";
import { Budget, type Release } from "../gateway/budget.ts";
import { type MessageHandler, readMessages } from "../gateway/grpc_reader.ts";
import { GrpcReply } from "../gateway/grpc_reply.ts";
import { GRPC_SERVER_OPTIONS } from "../gateway/limits.ts";
import { Slabs } from "../gateway/slabs.ts";
import type { Sink } from "../oip/framing.ts";
import { free } from "../oip/garbage.ts";
import { adopt } from "../oip/socket.ts";
import { Code, invalid, OK, type Status, statusOf } from "../oip/status.ts";
import { openWindow } from "../oip/transport.ts";
import type { Transport } from "./oip_server.ts";
import type { Method, Service } from "./oip_service.ts";

/** Requests may take five eighths of this, which leaves room for one message of the largest size. */
const BUDGET_BYTES = 512 * 2 ** 20;

export function tunedTransport(service: Service): Transport {
  tuneAllocator();
  const [budget, slabs] = [new Budget(BUDGET_BYTES), new Slabs()];
  const sessions = new Set<http2.ServerHttp2Session>();
  const server = http2.createServer(GRPC_SERVER_OPTIONS);
  server.on("session", (session: http2.ServerHttp2Session) => {
    sessions.add(session.on("error", () => {}).once("close", () => sessions.delete(session)));
    openWindow(session);
  });
  server.on("stream", (stream: http2.ServerHttp2Stream, headers: http2.IncomingHttpHeaders) => {
    const reply = new GrpcReply(stream.on("error", () => {}), budget);
    const method = service.get(headers[":path"]!);
    if (!method) {
      stream.resume();
      return reply.close({ code: Code.UNIMPLEMENTED, message: "this server does not implement that call" });
    }
    const call = new Call(method, reply, budget, slabs);
    readMessages(stream, headers["grpc-encoding"], budget, call);
    stream.once("close", () => call.abandon());
  });
  return {
    accept: (socket) => server.emit("connection", adopt(socket)),
    drain: () => Promise.all([...sessions].map((session) => new Promise<void>((closed) => session.close(closed)))),
  };
}

class Call implements MessageHandler {
  /** The requests being answered, and the client's half of the stream. */
  #open = 1;
  #requests = 0;
  #releaseUnfinished?: Release;

  constructor(
    private readonly method: Method,
    private readonly reply: GrpcReply,
    private readonly budget: Budget,
    private readonly slabs: Slabs,
  ) {}

  begin(length: number): Sink {
    if (this.#requests++ > 0 && !this.method.streaming) throw invalid("this call takes one message");
    const uncharge = this.budget.reserve(length);
    const request = this.slabs.take(length);
    const release = this.#releaseUnfinished = (): void => {
      uncharge();
      this.slabs.give(request);
    };
    let filled = 0;
    return (piece) => {
      request.set(piece, filled);
      filled += piece.length;
      free(piece);
      if (filled < length) return;
      this.#releaseUnfinished = undefined;
      this.#open++;
      this.method.answer(request, (response) => this.reply.message(response.length)(response))
        .then(() => this.#settle(), (error) => this.fail(statusOf(error))).finally(release);
    };
  }

  end(): void {
    if (this.#requests === 0 && !this.method.streaming) this.fail(invalid("the call has no message").status);
    else this.#settle();
  }

  fail(status: Status): void {
    this.reply.close(status);
  }

  /** A request that has not arrived whole never runs. */
  abandon(): void {
    this.#releaseUnfinished?.();
  }

  #settle(): void {
    if (--this.#open === 0) this.reply.close(OK);
  }
}
