/** An HTTP/2 connection: moves bytes between a socket and nghttp2, which does the protocol. */
import { EventEmitter } from "node:events";
import http2 from "node:http2";
import type { Socket } from "node:net";
import process from "node:process";
import { setImmediate } from "node:timers";
import { bytesIn } from "../framing.ts";
import { free } from "../garbage.ts";
import type { Metadata } from "../status.ts";
import "./goaway.ts";
import { handleOf, type HeaderBlock, type SessionHandle, socketStandIn, standInFor } from "./native.ts";
import { PIECE_BYTES, writeNow } from "./socket.ts";
import { type Carrier, Stream, type StreamListener } from "./stream.ts";

/** A whole frame fits in a stream's window, so that no upload waits for a round trip. */
const WINDOW_BYTES = 16 * 2 ** 20;
/** Further calls wait in the client. */
const MAX_STREAMS = 1024;

/**
 * A gRPC server lets a large message gather in the socket before it reads, and framing goes on meanwhile. A peer that
 * does not read at all holds no more than this.
 */
const MAX_UNWRITTEN_BYTES = 4 * 2 ** 20;

const OPTIONS = {
  // In MB. The gateway's byte budget is the limit that counts.
  maxSessionMemory: 4096,
  // Triton's error messages may end in a space, for which nghttp2 would drop them.
  strictFieldWhitespaceValidation: false,
  settings: { initialWindowSize: WINDOW_BYTES, maxFrameSize: 2 ** 20, maxConcurrentStreams: MAX_STREAMS },
} satisfies http2.SessionOptions;

export interface ConnectionEvents {
  /** The peer has spoken HTTP/2. */
  greeted: [];
  /** A client has opened a stream. Set its listener at once. */
  stream: [stream: Stream, headers: Metadata, raw: string[]];
  streamClosed: [];
  close: [];
}

export class Connection extends EventEmitter<ConnectionEvents> implements Carrier {
  readonly session: http2.Http2Session;
  /** Streams that are open, and those that either side has reset. */
  streams = 0;
  resets = 0;
  readonly #socket: Socket;
  readonly #handle: SessionHandle;
  readonly #completeWrites: () => void;
  /** Streams with bytes that wait. */
  readonly #sending: Stream[] = [];
  #dismissed = false;
  #flushDue = false;
  /** Framed, and waiting for room in the socket. */
  #unwrittenBytes = 0;

  /** The socket may still be connecting. */
  constructor(socket: Socket, role: "client" | "server") {
    super();
    this.#socket = socket;
    const inner = socketStandIn((frame) => this.#send([frame]), () => socket.destroySoon());
    const session = this.session = role === "client"
      ? http2.connect("http://vig", { ...OPTIONS, createConnection: () => inner })
      : http2.performServerHandshake(inner, OPTIONS);
    const handle = this.#handle = handleOf(session);
    this.#completeWrites = Object.getPrototypeOf(handle).sendPending.bind(handle);
    handle.sendPending = () => this.#flushSoon();
    session.setLocalWindowSize(4 * WINDOW_BYTES);
    standInFor(session as http2.ServerHttp2Session, () => this.#newStream());

    // Each stream reports its own end.
    session.on("error", () => {});
    session.on("stream", (stream, headers, _flags, raw) => this.emit("stream", stream, headers, raw));
    session.once("remoteSettings", () => this.emit("greeted"));
    session.once("goaway", () => this.#dismissed = true);
    let failure: Error | undefined;
    socket.setNoDelay().on("error", (error) => failure = error);
    socket.on("data", (bytes: Uint8Array) => this.#receive(bytes)).resume();
    socket.once("close", () => {
      session.destroy(failure);
      this.emit("close");
    });
    this.#flushSoon();
  }

  /** Whether it takes new streams. */
  get usable(): boolean {
    return !(this.#dismissed || this.session.closed || this.session.destroyed || this.#socket.destroyed);
  }

  /** For a client, while the connection is usable. */
  request(headers: HeaderBlock, listener: StreamListener): Stream {
    const stream = this.#newStream();
    stream.listener = listener;
    stream.request(headers);
    return stream;
  }

  /** Says GOAWAY: open streams finish, and the peer starts no more. */
  dismiss(): void {
    this.session.close();
  }

  destroy(): void {
    this.#socket.destroy();
  }

  wake(stream: Stream): void {
    if (!this.#sending.includes(stream)) this.#sending.push(stream);
    this.#flushSoon();
  }

  closed(): void {
    this.streams--;
    this.emit("streamClosed");
  }

  /** Streams take turns frame by frame, and after one piece other connections have theirs. */
  flush(): void {
    const { session } = this;
    if (this.#unwrittenBytes >= MAX_UNWRITTEN_BYTES || session.destroyed) return;
    const frames: Uint8Array[] = [];
    let bytes = 0;
    while (bytes < PIECE_BYTES && !session.destroyed) {
      this.#feed();
      const frame = this.#handle.getOutgoingChunk();
      if (frame.length > 0) frames.push(frame);
      bytes += frame.length;
      if (!session.destroyed) this.#completeWrites();
      if (frame.length === 0) break;
    }
    if (frames.length > 0) this.#send(frames);
    if (bytes >= PIECE_BYTES) setImmediate(() => this.flush());
    else if (!session.destroyed && !this.#handle.hasPendingData()) session.destroy();
  }

  #feed(): void {
    const sending = this.#sending;
    let kept = 0;
    for (const stream of sending) if (stream.feed()) sending[kept++] = stream;
    sending.length = kept;
  }

  #newStream(): Stream {
    this.streams++;
    return new Stream(this);
  }

  #receive(bytes: Uint8Array): void {
    if (this.session.destroyed) return;
    this.#handle.receive(bytes);
    free(bytes);
    this.#flushSoon();
  }

  #flushSoon(): void {
    if (this.#flushDue) return;
    this.#flushDue = true;
    process.nextTick(() => {
      this.#flushDue = false;
      this.flush();
    });
  }

  /** In one system call. */
  #send(frames: Uint8Array[]): void {
    const bytes = bytesIn(frames);
    const written = (): void => {
      frames.forEach(free);
      this.#unwrittenBytes -= bytes;
    };
    this.#unwrittenBytes += bytes;
    if (writeNow(this.#socket, frames, () => (written(), this.#flushSoon()))) written();
  }
}
