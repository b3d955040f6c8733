/** Reads the body of an HTTP request: compressed or not, and counted against the byte budget. */
import { Buffer } from "node:buffer";
import type http from "node:http";
import zlib from "node:zlib";
import type { Model } from "../config/config.ts";
import type { Sink } from "../oip/framing.ts";
import { invalid, MAX_MESSAGE_BYTES, messageOf, refusal, StatusError } from "../oip/status.ts";
import type { Budget, Release } from "./budget.ts";

const ENCODINGS = ["identity", "gzip", "deflate"];

/** Reads a request's body from the front. Every method throws a `StatusError`. */
export class RequestBody implements Disposable {
  /** Known in advance only where the body is neither compressed nor chunked. */
  readonly length: number | undefined;
  readonly #request: http.IncomingMessage;
  readonly #encoding: string;
  readonly #inflater: zlib.Unzip | undefined;
  readonly #chunks: AsyncIterator<Uint8Array>;
  readonly #reserve: (bytes: number) => void;
  readonly #releases: Release[] = [];
  #rest: Uint8Array = new Uint8Array();

  constructor(request: http.IncomingMessage, budget: Budget, model?: Model) {
    const { "content-encoding": encoding = "identity", "content-length": length } = request.headers;
    this.#request = request;
    this.#reserve = (bytes) => this.#releases.push(budget.reserve(bytes, model));
    this.#encoding = encoding.toLowerCase();
    if (this.#encoding === "identity") this.length = length === undefined ? undefined : Number(length);
    else {
      const inflater = this.#inflater = request.pipe(zlib.createUnzip({ chunkSize: 128 * 1024 }));
      request.once("error", (error) => inflater.destroy(error));
      inflater.on("error", () => {});
    }
    this.#chunks = (this.#inflater ?? request).iterator({ destroyOnReturn: false });
  }

  async read(length: number): Promise<Uint8Array> {
    this.#reserve(length);
    const bytes = Buffer.allocUnsafe(length);
    let filled = 0;
    await this.pass(length, (piece) => {
      bytes.set(piece, filled);
      filled += piece.length;
    });
    return bytes;
  }

  async readAll(maxBytes: number = MAX_MESSAGE_BYTES): Promise<Uint8Array> {
    const pieces: Uint8Array[] = [];
    let length = this.length ?? 0;
    while (this.length === undefined && length <= maxBytes && await this.hasMore()) {
      this.#reserve(this.#rest.length);
      length += this.#rest.length;
      await this.pass(this.#rest.length, (piece) => pieces.push(piece));
    }
    if (length > maxBytes) throw new StatusError(refusal("too_large", `the body is over ${maxBytes} bytes`));
    return this.length === undefined ? Buffer.concat(pieces) : await this.read(length);
  }

  /** Hands over the next `length` bytes as they arrive, and keeps none. */
  async pass(length: number, sink: Sink): Promise<void> {
    while (length > 0) {
      if (!await this.hasMore()) throw invalid(`the body is ${length} bytes shorter than its header and JSON say`);
      const piece = this.#rest.subarray(0, length);
      this.#rest = this.#rest.subarray(piece.length);
      length -= piece.length;
      sink(piece);
    }
  }

  async hasMore(): Promise<boolean> {
    if (this.#rest.length > 0) return true;
    if (!ENCODINGS.includes(this.#encoding)) throw invalid("Content-Encoding must be gzip or deflate");
    const next = await this.#chunks.next().catch((cause: unknown) => {
      throw invalid(`the body cannot be read: ${messageOf(cause)}`);
    });
    if (!next.done) this.#rest = next.value;
    return !next.done;
  }

  /** Stock clients send all of a request before they look at the answer, so what is left is read and dropped. */
  [Symbol.dispose](): void {
    for (const release of this.#releases) release();
    this.#request.unpipe();
    this.#inflater?.destroy();
    this.#chunks.return!().finally(() => this.#request.resume());
  }
}
