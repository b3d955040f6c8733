/**
 * An OIP service on the relay's HTTP/2. Under grpc-js, the garbage of camera frames stops the server for about 20 ms
 * every 50 frames, and a governor must then plan every run as if it could be that slow.
 */
import { tuneAllocator } from "../gateway/allocator.ts";
import { Budget, type Release } from "../gateway/budget.ts";
import { GrpcClients } from "../gateway/grpc_clients.ts";
import { type MessageHandler, messageReader } from "../gateway/grpc_reader.ts";
import type { GrpcReply } from "../gateway/grpc_reply.ts";
import { Slabs } from "../gateway/slabs.ts";
import type { Sink } from "../oip/framing.ts";
import { free } from "../oip/garbage.ts";
import { adopt } from "../oip/http2/socket.ts";
import { Code, invalid, OK, type Status, StatusError, statusOf } from "../oip/status.ts";
import type { Transport } from "./oip_server.ts";
import type { Method, Service } from "./oip_service.ts";

/** Requests may take five eighths of this, which leaves room for one message of the largest size. */
const BUDGET_BYTES = 512 * 2 ** 20;

export function tunedTransport(service: Service): Transport {
  tuneAllocator();
  const [budget, slabs] = [new Budget(BUDGET_BYTES), new Slabs()];
  const clients = new GrpcClients(budget, ({ headers, reply }) => {
    const method = service.get(String(headers[":path"]));
    if (!method) {
      throw new StatusError({ code: Code.UNIMPLEMENTED, message: "this server does not implement that call" });
    }
    return messageReader(headers["grpc-encoding"], budget, new Call(method, reply, budget, slabs));
  });
  return { accept: (socket) => clients.accept(adopt(socket)), drain: () => clients.drain() };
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
  closed(): void {
    this.#releaseUnfinished?.();
  }

  #settle(): void {
    if (--this.#open === 0) this.reply.close(OK);
  }
}
