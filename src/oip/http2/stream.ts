/** One HTTP/2 stream. What is written waits here, and goes to nghttp2 a frame at a time as the connection has room. */
import http2 from "node:http2";
import { noteUnseen } from "../garbage.ts";
import type { Metadata } from "../status.ts";
import { type Completion, handleOf, type HeaderBlock, headerBlock, RESPOND, StandIn } from "./native.ts";

/** Called in this order, and never from inside a call on the stream. */
export interface StreamListener {
  /** A response's headers, and then its trailers. */
  headers?(headers: Metadata, raw: string[]): void;
  /** Owns the chunk. */
  data?(chunk: Uint8Array): void;
  /** The peer has sent all that it will. */
  end?(): void;
  /** Exactly once, and last. `code` is that of a reset, or 0. */
  close?(code: number, error?: Error): void;
}

/** The stream's connection. */
export interface Carrier {
  readonly session: http2.Http2Session;
  resets: number;
  /** The stream has bytes to send. */
  wake(stream: Stream): void;
  /** Sends what can be sent now. */
  flush(): void;
  closed(): void;
}

/**
 * nghttp2 sends no larger frame. Handing it more at once would only grow a native buffer, which the runtime keeps until a
 * major collection.
 */
const FRAME_BYTES = 16_384;
const DEFAULT_WEIGHT = 16;
const UNHEARD: Completion = { oncomplete() {} };

interface Write {
  piece: Uint8Array;
  taken?(): void;
}

export class Stream extends StandIn {
  listener: StreamListener = {};
  /** nghttp2 has been handed the last byte and the end. */
  finished = false;
  readonly #carrier: Carrier;
  readonly #writes: Write[] = [];
  /** Of the first write. */
  #fedBytes = 0;
  /** Parts that nghttp2 holds, because the peer's window is full. */
  #unframed = 0;
  readonly #framed: Completion = { oncomplete: () => this.#unframed-- };
  #largestBytes = 0;
  #ending = false;
  #cancelled = false;
  #trailers: Metadata = {};

  constructor(carrier: Carrier) {
    super(carrier.session);
    this.#carrier = carrier;
  }

  /** For a client. A connection that can open no more streams refuses it. */
  request(headers: HeaderBlock): void {
    const handle = handleOf(this.session).request(...headers, 0, 0, DEFAULT_WEIGHT, false);
    if (typeof handle === "number") this.close(http2.constants.NGHTTP2_REFUSED_STREAM);
    else this.attach(handle);
    this.#carrier.wake(this);
  }

  /** For a server. Unless the headers are `last`, trailers follow the body. */
  respond(headers: HeaderBlock, last = false): void {
    this.handle?.respond(...headers, last ? RESPOND.withoutBody : RESPOND.withTrailers);
    this.#ending = this.finished = last;
    if (last) this.#carrier.flush();
    else this.#carrier.wake(this);
  }

  /** The piece must stay unchanged until `taken` is called, which it also is if the stream closes first. */
  write(piece: Uint8Array, taken?: () => void): void {
    if (this.destroyed || this.#ending) return taken?.();
    this.#writes.push({ piece, taken });
    this.#carrier.wake(this);
  }

  /** Somebody waits for this, so it leaves before the caller goes on. */
  end(trailers: Metadata = {}): void {
    if (this.destroyed || this.#ending) return;
    this.#ending = true;
    this.#trailers = trailers;
    this.#carrier.wake(this);
    this.#carrier.flush();
  }

  /** What has not been sent never is, and the peer does not see the stream end. */
  reset(): void {
    if (!this.handle) return;
    this.finished = this.#ending = this.#cancelled = true;
    this.#carrier.resets++;
    this.handle.rstStream(http2.constants.NGHTTP2_CANCEL);
    this.#carrier.flush();
    this.close(http2.constants.NGHTTP2_CANCEL);
  }

  /** For the carrier: hands nghttp2 the next frame's bytes. False once nothing waits here. */
  feed(): boolean {
    const { handle } = this;
    if (!handle || this.finished) return false;
    if (this.#unframed > 0) return true;
    let bytes = 0;
    while (bytes < FRAME_BYTES && this.#writes.length > 0) {
      const { piece, taken } = this.#writes[0];
      const size = Math.min(piece.length - this.#fedBytes, FRAME_BYTES - bytes);
      if (size > 0) {
        this.#unframed++;
        handle.writeBuffer(
          this.#framed,
          size === piece.length ? piece : piece.subarray(this.#fedBytes, this.#fedBytes + size),
        );
      }
      bytes += size;
      this.#fedBytes += size;
      if (this.#fedBytes < piece.length) break;
      this.#fedBytes = 0;
      this.#writes.shift();
      taken?.();
    }
    this.#largestBytes = Math.max(this.#largestBytes, bytes);
    if (this.#writes.length > 0) return true;
    this.finished = this.#ending;
    if (this.finished) handle.shutdown(UNHEARD);
    return false;
  }

  protected gotHeaders(headers: Metadata, raw: string[]): void {
    this.listener.headers?.(headers, raw);
  }

  protected gotData(chunk: Uint8Array): void {
    this.listener.data?.(chunk);
  }

  protected gotEnd(): void {
    this.listener.end?.();
  }

  protected trailersWanted(): void {
    this.handle?.trailers(...headerBlock(this.#trailers));
  }

  protected gotClose(code: number, error?: Error): void {
    const { listener } = this;
    this.listener = {};
    noteUnseen(this.#largestBytes);
    for (const { taken } of this.#writes.splice(0)) taken?.();
    if (code !== http2.constants.NGHTTP2_NO_ERROR && !this.#cancelled) this.#carrier.resets++;
    this.#carrier.closed();
    listener.close?.(code, error);
  }
}
