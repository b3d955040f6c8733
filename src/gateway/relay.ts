/** The job that carries one request to the backend whole, and its answer back. */
import { Call } from "../backend/call.ts";
import type { Job, Reply, Turn } from "../backend/job.ts";
import { Outgoing } from "../backend/outgoing.ts";
import type { Server } from "../backend/server.ts";
import type { Model } from "../config/config.ts";
import { pathOf } from "../oip/codec.ts";
import { type Envelope, streamErrorIn } from "../oip/envelope.ts";
import { collect, type Sink } from "../oip/framing.ts";
import { Code, type Status } from "../oip/status.ts";
import { encodeMarks } from "./marks.ts";
import type { Staging } from "./staging.ts";
import type { Caller } from "./ticket.ts";

/** Below this, sending a request takes no longer than committing it. */
const MIN_STAGED_BYTES = 32 * 1024;
/** From this size, a request takes the bulk connection, and a response is passed on while it still arrives. */
const BULK_BYTES = 256 * 1024;

/** A request's bytes, of which the first `filled` are here. */
export interface Source {
  readonly bytes: Uint8Array;
  readonly filled: number;
  readonly envelope: Envelope;
  readonly caller: Caller;
  readonly reply: Reply;
}

export class Relay implements Job {
  readonly #source: Source;
  readonly #model: Model;
  readonly #server: Server;
  readonly #staging: Staging;
  #sending: { call: Call; outgoing: Outgoing } | undefined;
  /** On a stream, a failed request still ends with the status OK. */
  #streamError: Status | undefined;
  #proof: AbortController | undefined;

  constructor(source: Source, model: Model, server: Server, staging: Staging) {
    this.#source = source;
    this.#model = model;
    this.#server = server;
    this.#staging = staging;
  }

  stage(): void {
    if (this.#sending || !this.#server.up || !this.#server.stages || this.#source.bytes.length < MIN_STAGED_BYTES) {
      return;
    }
    this.#staging.add(this);
    this.#sending = this.#prepare();
    this.forward();
  }

  /** More of the request has arrived. */
  forward(): void {
    if (!this.#sending) return;
    const { call, outgoing } = this.#sending;
    for (const piece of outgoing.take(this.#source.filled)) call.write(piece);
  }

  run(turn: Turn): void {
    const { bytes, reply } = this.#source;
    const { call, outgoing } = this.#sending ??= this.#prepare();
    this.#staging.remove(this);
    for (const piece of outgoing.take(bytes.length)) call.write(piece);
    let short: Uint8Array | undefined;
    call.commit(outgoing.tail(turn.backendModel), {
      open: (metadata) => reply.open(metadata),
      message: (length) => {
        if (this.#source.caller.streaming) return this.#streamed(length, turn);
        return length < BULK_BYTES ? collect(length, (message) => short = message) : this.#unary(length, turn);
      },
      close: (status) => {
        if (status.reason !== "backend_unavailable") {
          const end = (): void => turn.ended(this.#streamError ?? status);
          // The accelerator stands idle, so the next request's commit leaves before this client is served.
          if (turn.awaited()) end();
          if (short) this.#unary(short.length, turn)(short);
          reply.close(status);
          return end();
        }
        reply.close(status);
        turn.failed(status);
        this.#proof = new AbortController();
        this.#server.endpoint!.workEnded(turn.backendModel, startedUnixMs, this.#proof.signal).then(() =>
          turn.ended(status)
        );
      },
    });
    const startedUnixMs = Date.now();
  }

  refuse(status: Status): void {
    this.#source.reply.close(status);
  }

  /** Also takes back a staged request, which may be staged or run again later. */
  dispose(): void {
    this.#staging.remove(this);
    this.#sending?.call.withdraw();
    this.#sending = undefined;
    this.#proof?.abort();
  }

  #prepare(): { call: Call; outgoing: Outgoing } {
    const { bytes, envelope, caller } = this.#source;
    const { link, bulkLink } = this.#server.endpoint!;
    return {
      call: new Call(
        bytes.length > BULK_BYTES ? bulkLink : link,
        pathOf(caller.streaming ? "ModelStreamInfer" : "ModelInfer"),
        caller.metadata,
      ),
      outgoing: new Outgoing(bytes, [...envelope.cuts], this.#model.approved),
    };
  }

  #unary(length: number, turn: Turn): Sink {
    const marks = encodeMarks("ModelInfer", this.#source.envelope.model, turn.marks());
    const sink = this.#source.reply.message(length + marks.length);
    return (piece) => {
      length -= piece.length;
      sink(piece);
      if (length === 0) sink(marks);
    };
  }

  /** Responses to several requests share the client's stream, so each is passed on whole. */
  #streamed(length: number, turn: Turn): Sink {
    return collect(length, (message) => {
      const marks = this.#streamMarks(message, turn);
      const sink = this.#source.reply.message(length + marks.length);
      sink(message);
      if (marks.length > 0) sink(marks);
    });
  }

  #streamMarks(message: Uint8Array, turn: Turn): Uint8Array {
    const { model } = this.#source.envelope;
    // MLServer streams bare responses.
    if (this.#server.metadata?.name === "mlserver") return encodeMarks("ModelInfer", model, turn.marks());
    const error = streamErrorIn(message);
    if (error === undefined) return encodeMarks("ModelStreamInfer", model, turn.marks());
    this.#streamError = { code: Code.UNKNOWN, message: error };
    return new Uint8Array();
  }
}
