/**
 * The nghttp2 handles under `node:http2`. Its streams cost a call three turns of the event loop and more time than the
 * rest of the relay, so its sessions are given a `StandIn` for each stream instead. All that `vig` knows of
 * that module's private names is in this file.
 */
import http2 from "node:http2";
import process from "node:process";
import { Duplex } from "node:stream";
import type { Metadata } from "../status.ts";

export interface SessionHandle {
  /** Calls into the streams, and must not be re-entered from there. So does `getOutgoingChunk`. */
  receive(bytes: Uint8Array): void;
  /** The next frame to send, or no bytes. */
  getOutgoingChunk(): Uint8Array;
  /** Completes the writes that have been framed. */
  sendPending(): void;
  /** False once the session will neither read nor write. */
  hasPendingData(): boolean;
  /** A number is an error. */
  request(
    ...args: [...HeaderBlock, options: number, parent: 0, weight: number, exclusive: false]
  ): StreamHandle | number;
}

export interface StreamHandle {
  id(): number;
  respond(...args: [...HeaderBlock, options: number]): void;
  /** Copies the bytes. */
  writeBuffer(request: Completion, bytes: Uint8Array): void;
  shutdown(request: Completion): void;
  trailers(...args: HeaderBlock): void;
  rstStream(code: number): void;
  /** Until then, data arrives but the peer's window is not renewed. */
  readStart(): void;
  destroy(): void;
  onread(chunk: Uint8Array, length: number): void;
}

export interface Completion {
  oncomplete(): void;
}

export type HeaderBlock = [text: string, count: number];

export const RESPOND = { withoutBody: 1, withTrailers: 2 } as const;

/** Pseudo-headers must come first. No value can hold a NUL, since no door lets one in. */
export function headerBlock(...parts: Metadata[]): HeaderBlock {
  let [text, count] = ["", 0];
  for (const headers of parts) {
    for (const name in headers) {
      const values = headers[name] ?? [];
      for (const value of typeof values === "string" ? [values] : values) {
        text += `${name}\0${value}\0\0`;
        count++;
      }
    }
  }
  return [text, count];
}

/** What a session takes for its socket. It hears only the frames that `node:http2` sends by itself. */
export function socketStandIn(write: (frame: Uint8Array) => void, end: () => void = () => {}): Duplex {
  return new Duplex({
    read() {},
    write: (frame, _encoding, done) => (write(frame), done()),
    final: (done) => (end(), done()),
  });
}

// deno-lint-ignore no-explicit-any
type Private = Record<symbol, any>;

// In earlier versions the handles do not say when a write has been framed, and large messages would hang.
if (/^2\.([0-8]\.|9\.[0-3]\b)/.test(Deno.version.deno)) {
  throw new Error(`vig needs Deno 2.9.4 or later, and this is ${Deno.version.deno}. Fix: upgrade Deno`);
}

function keyOf(owner: object, name: string): symbol {
  const key = Object.getOwnPropertySymbols(owner).find(({ description }) => description === name);
  if (!key) throw new Error(`node:http2 of Deno ${Deno.version.deno} has no "${name}". Fix: use Deno 2.9.6`);
  return key;
}

// Neither the keys nor the classes are exported, so they are taken from one call between two sessions without sockets.
const sent: Uint8Array[] = [];
const client = http2.connect("http://vig", { createConnection: () => socketStandIn((frame) => sent.push(frame)) });
const server = http2.performServerHandshake(socketStandIn(() => {}));
const call = client.request() as http2.ClientHttp2Stream & Private;
const HANDLE = keyOf(call, "kHandle");
const STATE = keyOf(call, "state");
const SESSION = keyOf(call, "kSession");
const OWNER = keyOf(call[HANDLE], "ownerSymbol");
handleOf(client).sendPending();
for (const frame of sent) handleOf(server).receive(frame);
const answer = (server as unknown as Private)[STATE].streams.get(call.id);
const Http2Stream = Object.getPrototypeOf(answer.constructor);
const INIT = keyOf(Http2Stream.prototype, "init");
const MAYBE_DESTROY = keyOf(Http2Stream.prototype, "kMaybeDestroy");
const UPDATE_TIMER = keyOf(Http2Stream.prototype, "kUpdateTimer");
const ANNOUNCED = keyOf(answer, "kStreamEventEmitted");

/** Of every session in the process. */
export const sessionPrototype: object = Object.getPrototypeOf(Object.getPrototypeOf(client));

export function handleOf(session: http2.Http2Session): SessionHandle {
  return (session as unknown as Private)[HANDLE];
}

const makers = new WeakMap<http2.Http2Session, () => StandIn>();
Object.setPrototypeOf(
  answer.constructor,
  new Proxy(Http2Stream, {
    construct: (base, args, derived) => makers.get(args[0])?.() ?? Reflect.construct(base, args, derived),
  }),
);

/** The session's `stream` events then carry what `make` returns. */
export function standInFor(session: http2.ServerHttp2Session, make: () => StandIn): void {
  makers.set(session, make);
}

/** As a writable side that has ended: `node:http2` then has nothing to do when the stream closes. */
const FINISHED = { ending: true, finished: true };

/** Hears what `node:http2` tells one of its streams. Only `trailersWanted` is called from inside nghttp2. */
export abstract class StandIn {
  destroyed = false;
  /** Until it is destroyed. */
  protected handle: StreamHandle | undefined;
  protected readonly _writableState = FINISHED;

  constructor(protected readonly session: http2.Http2Session) {
    const self = this as Private;
    self[SESSION] = session;
    self[STATE] = { rstCode: 0, flags: 0 };
    self[ANNOUNCED] = true;
  }

  /** A response's headers or trailers. */
  protected abstract gotHeaders(headers: Metadata, raw: string[]): void;
  protected abstract gotData(chunk: Uint8Array): void;
  protected abstract gotEnd(): void;
  protected abstract trailersWanted(): void;
  /** Nothing follows. */
  protected abstract gotClose(code: number, error?: Error): void;

  protected [INIT](id: number, handle: StreamHandle): void {
    this.handle = handle;
    (handle as unknown as Private)[OWNER] = this;
    handle.onread = StandIn.#read;
    handle.readStart();
    (this.session as unknown as Private)[STATE].streams.set(id, this);
  }

  protected attach(handle: StreamHandle): void {
    (this as Private)[INIT](handle.id(), handle);
  }

  static #read(this: Private, chunk: Uint8Array, length: number): void {
    if (this[OWNER]) process.nextTick(StandIn.#deliver, this[OWNER], length < 0 ? undefined : chunk);
  }

  static #deliver(stream: StandIn, chunk: Uint8Array | undefined): void {
    if (chunk) stream.gotData(chunk);
    else stream.gotEnd();
  }

  protected emit(event: string, headers: Metadata, _flags: number, raw: string[]): boolean {
    if (event === "wantTrailers") this.trailersWanted();
    else if (event === "response" || event === "trailers") this.gotHeaders(headers, raw);
    return true;
  }

  protected close(code: number): void {
    (this as Private)[STATE].rstCode = code;
    this.destroy();
  }

  protected destroy(error?: Error): void {
    if (this.destroyed) return;
    this.destroyed = true;
    const session = this.session as http2.Http2Session & Private;
    const { handle } = this;
    if (handle) {
      session[STATE].streams.delete(handle.id());
      handle.destroy();
      // Only a major collection frees a handle, and all that it leads to would stay until then.
      this.handle = (handle as unknown as Private)[OWNER] = undefined;
    }
    process.nextTick(() => {
      this.gotClose((this as Private)[STATE].rstCode, error);
      if (session.closed) session[MAYBE_DESTROY]();
    });
  }
}

// What else `node:http2` calls on a stream.
for (const key of ["push", "setTimeout", "removeAllListeners", UPDATE_TIMER]) {
  Object.assign(StandIn.prototype, { [key]() {} });
}
