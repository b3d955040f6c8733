/** One call to a server, with one request message. It may be sent in advance, and starts only when committed. */
import http2 from "node:http2";
import { Deframer, discard } from "../oip/framing.ts";
import { metadataOf, statusIn } from "../oip/headers.ts";
import { MAX_MESSAGE_BYTES, type Metadata, refusal, type Status } from "../oip/status.ts";
import type { Reply } from "./job.ts";
import type { Link, Outbound } from "./link.ts";

/** A server that refuses a stream has not run it, so the call may be sent again. */
const MAX_ATTEMPTS = 4;

export class Call {
  readonly #link: Link;
  readonly #path: string;
  readonly #metadata: Metadata;
  readonly #pieces: Uint8Array[] = [];
  /** Set from the commit until the call has ended. */
  #reply: Reply | undefined;
  #attempt: Outbound | undefined;
  #attempts = 0;

  constructor(link: Link, path: string, metadata: Metadata) {
    this.#link = link;
    this.#path = path;
    this.#metadata = metadata;
  }

  /** Sends framed bytes that do not complete the message. They must stay unchanged until the call ends. */
  write(piece: Uint8Array): void {
    if (this.#pieces.push(piece) === 1) this.#open();
    this.#attempt?.stream.write(piece);
  }

  /** Sends the rest. A status with the reason `backend_unavailable` leaves it open whether the work has ended. */
  commit(last: Uint8Array, reply: Reply): void {
    this.#pieces.push(last);
    this.#reply = reply;
    if (this.#attempt) this.#attempt.stream.end(last);
    else this.#sendWhole();
  }

  /** An uncommitted call never runs. The reply hears nothing more. */
  withdraw(): void {
    const attempt = this.#attempt;
    this.#attempt = this.#reply = undefined;
    attempt?.reset();
  }

  #sendWhole(): void {
    const stream = this.#open();
    for (const piece of this.#pieces.slice(0, -1)) stream.write(piece);
    stream.end(this.#pieces.at(-1)!);
  }

  #open(): http2.ClientHttp2Stream {
    const attempt = this.#attempt = this.#link.request(this.#path, this.#metadata);
    const { stream } = attempt;
    this.#attempts++;
    let failure = "the connection to the backend broke";
    let status: Status | undefined;
    const end = (status: Status): void => {
      if (this.#attempt !== attempt) return;
      const reply = this.#reply;
      // An answer to an uncommitted call is dropped; the commit sends the call again and hears the same.
      if (!stream.writableFinished || status.reason) this.withdraw();
      this.#attempt = this.#reply = undefined;
      reply?.close(status);
    };
    const deframer = new Deframer((length) => {
      if (length > MAX_MESSAGE_BYTES) end(refusal("too_large", `the backend's response has ${length} bytes`));
      return (this.#attempt === attempt && this.#reply?.message(length)) || discard;
    });
    stream.on("response", (headers: Metadata, _flags: number, raw: string[]) => {
      status = statusIn(headers, raw);
      if (status) end(status);
      else if (Number(headers[":status"]) !== 200) {
        failure = `the backend answered with HTTP status ${headers[":status"]}`;
      } else this.#reply?.open(metadataOf(raw));
      if (Number(headers[":status"]) === 200) stream.on("data", (chunk: Uint8Array) => deframer.push(chunk));
      else stream.resume();
    });
    stream.on("trailers", (headers: Metadata, _flags: number, raw: string[]) => status = statusIn(headers, raw));
    // Trailers can overtake data that the stream still buffers.
    stream.on("end", () => status && end(status));
    stream.on("error", (error: Error) => failure = ((error.cause as Error | undefined) ?? error).message);
    stream.on("close", () => {
      if (this.#attempt !== attempt) return;
      if (stream.rstCode === http2.constants.NGHTTP2_REFUSED_STREAM && this.#reply && this.#attempts < MAX_ATTEMPTS) {
        this.#sendWhole();
      } else end(status && !deframer.midMessage ? status : refusal("backend_unavailable", failure));
    });
    return stream;
  }
}
