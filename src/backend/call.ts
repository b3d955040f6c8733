/** One call to a server, with one request message. It may be sent in advance, and starts only when committed. */
import http2 from "node:http2";
import { Deframer, discard } from "../oip/framing.ts";
import { metadataOf, statusIn } from "../oip/headers.ts";
import type { Stream } from "../oip/http2/stream.ts";
import { MAX_MESSAGE_BYTES, type Metadata, refusal, type Status } from "../oip/status.ts";
import type { Reply } from "./job.ts";
import type { Link } from "./link.ts";

/** A server that refuses a stream has not run it, so the call may be sent again. */
const MAX_ATTEMPTS = 4;

export class Call {
  readonly #link: Link;
  readonly #path: string;
  readonly #metadata: Metadata;
  readonly #pieces: Uint8Array[] = [];
  /** Set from the commit until the call has ended. */
  #reply: Reply | undefined;
  #attempt: Stream | undefined;
  #attempts = 0;

  constructor(link: Link, path: string, metadata: Metadata) {
    this.#link = link;
    this.#path = path;
    this.#metadata = metadata;
  }

  /** Sends framed bytes that do not complete the message. They must stay unchanged until the call ends. */
  write(piece: Uint8Array): void {
    if (this.#pieces.push(piece) === 1) this.#open();
    this.#attempt?.write(piece);
  }

  /** Sends the rest. A status with the reason `backend_unavailable` leaves it open whether the work has ended. */
  commit(last: Uint8Array, reply: Reply): void {
    this.write(last);
    this.#reply = reply;
    if (this.#attempt) this.#attempt.end();
    else this.#sendAgain();
  }

  /** An uncommitted call never runs. The reply hears nothing more. */
  withdraw(): void {
    const attempt = this.#attempt;
    this.#attempt = this.#reply = undefined;
    attempt?.reset();
  }

  #sendAgain(): void {
    const stream = this.#open();
    for (const piece of this.#pieces) stream.write(piece);
    stream.end();
  }

  #open(): Stream {
    this.#attempts++;
    const end = (status: Status): void => {
      if (this.#attempt !== stream) return;
      const reply = this.#reply;
      // An answer to an uncommitted call is dropped; the commit sends the call again and hears the same.
      if (!stream.finished || status.reason) this.withdraw();
      this.#attempt = this.#reply = undefined;
      reply?.close(status);
    };
    const fail = (why: string): void => end(refusal("backend_unavailable", why));
    const deframer = new Deframer((length) => {
      if (length > MAX_MESSAGE_BYTES) end(refusal("too_large", `the backend's response has ${length} bytes`));
      return (this.#attempt === stream && this.#reply?.message(length)) || discard;
    });
    const stream: Stream = this.#link.request(this.#path, this.#metadata, {
      headers: (headers, raw) => {
        const status = statusIn(headers, raw);
        const httpStatus = headers[":status"];
        if (deframer.midMessage && !status?.code) fail("the backend's answer ends in the middle of a message");
        else if (status) end(status);
        else if (httpStatus && Number(httpStatus) !== 200) fail(`the backend answered with HTTP status ${httpStatus}`);
        else if (httpStatus && this.#attempt === stream) this.#reply?.open(metadataOf(raw));
      },
      data: (chunk) => this.#attempt === stream && deframer.push(chunk),
      close: (code, error) => {
        const refused = code === http2.constants.NGHTTP2_REFUSED_STREAM;
        if (refused && this.#attempt === stream && this.#reply && this.#attempts < MAX_ATTEMPTS) this.#sendAgain();
        else fail(error?.message ?? "the connection to the backend broke");
      },
    });
    return this.#attempt = stream;
  }
}
