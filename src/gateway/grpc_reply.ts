/** Writes the answer to a client's gRPC call. */
import { Buffer } from "node:buffer";
import http2 from "node:http2";
import type { Reply } from "../backend/job.ts";
import { discard, prefix, type Sink } from "../oip/framing.ts";
import { free } from "../oip/garbage.ts";
import { trailersOf } from "../oip/headers.ts";
import { PIECE_BYTES } from "../oip/socket.ts";
import type { Metadata, Status } from "../oip/status.ts";
import { forFrames } from "../oip/transport.ts";
import type { Budget, Release } from "./budget.ts";

const HEADERS = { ":status": 200, "content-type": "application/grpc", "grpc-accept-encoding": "identity,deflate,gzip" };

export class GrpcReply implements Reply {
  readonly #stream: http2.ServerHttp2Stream;
  readonly #budget: Budget;
  /** One for each message that the client has not taken yet. */
  readonly #unread = new Set<Release>();
  #metadata: Metadata | undefined;
  #closed = false;

  constructor(stream: http2.ServerHttp2Stream, budget: Budget) {
    this.#stream = forFrames(stream);
    this.#budget = budget;
    stream.once("close", () => this.#unread.forEach((release) => release()));
  }

  get #gone(): boolean {
    return this.#closed || this.#stream.closed || this.#stream.destroyed;
  }

  open(metadata: Metadata): void {
    this.#metadata ??= metadata;
  }

  message(length: number): Sink {
    if (this.#gone) return discard;
    this.#respond();
    const read = this.#awaitReading(length);
    let gathered: Uint8Array[] = [prefix(length)];
    let gatheredBytes = 0;
    return (piece) => {
      if (this.#gone) return;
      length -= piece.length;
      gatheredBytes += piece.length;
      gathered.push(piece);
      // Each write has a fixed cost.
      if (length > 0 && gatheredBytes < PIECE_BYTES) return;
      const joined = Buffer.concat(gathered);
      const last = length === 0;
      gathered.forEach(free);
      this.#stream.write(joined, () => {
        free(joined);
        if (last) read();
      });
      gathered = [];
      gatheredBytes = 0;
    };
  }

  close(status: Status): void {
    if (this.#gone) return;
    this.#closed = true;
    const stream = this.#stream;
    if (!stream.headersSent && !this.#metadata) {
      return stream.respond({ ...HEADERS, ...trailersOf(status) }, { endStream: true });
    }
    this.#respond();
    stream.once("wantTrailers", () => stream.destroyed || stream.sendTrailers(trailersOf(status)));
    stream.end();
  }

  #respond(): void {
    if (!this.#stream.headersSent) this.#stream.respond({ ...this.#metadata, ...HEADERS }, { waitForTrailers: true });
  }

  #awaitReading(bytes: number): Release {
    const release = this.#budget.chargeUnread(bytes, () => this.#stream.close(http2.constants.NGHTTP2_CANCEL));
    const read = (): void => {
      release();
      this.#unread.delete(read);
    };
    this.#unread.add(read);
    return read;
  }
}
