/** Writes the answer to a client's gRPC call. */
import type { Reply } from "../backend/job.ts";
import { discard, prefix, type Sink } from "../oip/framing.ts";
import { free } from "../oip/garbage.ts";
import { trailersOf } from "../oip/headers.ts";
import { headerBlock } from "../oip/http2/native.ts";
import type { Stream } from "../oip/http2/stream.ts";
import type { Metadata, Status } from "../oip/status.ts";
import type { Budget } from "./budget.ts";

const HEADERS = {
  ":status": "200",
  "content-type": "application/grpc",
  "grpc-accept-encoding": "identity,deflate,gzip",
};

export class GrpcReply implements Reply {
  readonly #stream: Stream;
  readonly #budget: Budget;
  #metadata: Metadata | undefined;
  #responded = false;
  #closed = false;

  constructor(stream: Stream, budget: Budget) {
    this.#stream = stream;
    this.#budget = budget;
  }

  open(metadata: Metadata): void {
    this.#metadata ??= metadata;
  }

  message(length: number): Sink {
    if (this.#closed) return discard;
    this.#respond();
    const stream = this.#stream;
    stream.write(prefix(length));
    return (piece) => {
      const release = this.#budget.chargeUnread(piece.length, () => stream.reset());
      stream.write(piece, () => {
        release();
        free(piece);
      });
    };
  }

  close(status: Status): void {
    if (this.#closed) return;
    this.#closed = true;
    const trailers = trailersOf(status);
    if (!this.#responded && !this.#metadata) return this.#stream.respond(headerBlock(HEADERS, trailers), true);
    this.#respond();
    this.#stream.end(trailers);
  }

  #respond(): void {
    if (!this.#responded) this.#stream.respond(headerBlock(HEADERS, this.#metadata ?? {}));
    this.#responded = true;
  }
}
