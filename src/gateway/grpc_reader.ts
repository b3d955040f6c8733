/** Reads the messages of a client's gRPC call: framed, perhaps compressed, and each within a time limit. */
import type http2 from "node:http2";
import { promisify } from "node:util";
import zlib from "node:zlib";
import { collect, Deframer, discard, type Sink } from "../oip/framing.ts";
import {
  Code,
  invalid,
  MAX_MESSAGE_BYTES,
  messageOf,
  refusal,
  type Status,
  StatusError,
  statusOf,
} from "../oip/status.ts";
import type { Budget, Release } from "./budget.ts";
import { TRANSFER_TIMEOUT_MS } from "./limits.ts";

export interface MessageHandler {
  /** May throw a `StatusError`. */
  begin(length: number): Sink;
  /** The client has sent all that it will. */
  end(): void;
  /** Nothing follows. */
  fail(status: Status): void;
}

const unzip = promisify(zlib.unzip);

export function readMessages(
  stream: http2.ServerHttp2Stream,
  encoding: unknown,
  budget: Budget,
  handler: MessageHandler,
): void {
  let over = false;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let release: Release | undefined;
  /** Set while messages are being inflated, which must not change their order. */
  let inflating: Promise<void> | undefined;

  const fail = (error: unknown): void => {
    if (over) return;
    over = true;
    release?.();
    handler.fail(statusOf(error));
  };
  const inTurn = (step: () => void | Promise<void>, done?: Release): void => {
    const mine: Promise<void> = inflating = (inflating ?? Promise.resolve()).then(() => over ? undefined : step())
      .catch(fail).finally(() => {
        done?.();
        if (inflating === mine) inflating = undefined;
      });
  };
  const buffered = (length: number, compressed: boolean): Sink => {
    const held = release = budget.reserve(length);
    return collect(length, (bytes) =>
      inTurn(async () => {
        const message = compressed ? await inflate(bytes, encoding) : bytes;
        if (!over) handler.begin(message.length)(message);
      }, held));
  };
  const deframer = new Deframer((length, compressed) => {
    clearTimeout(timer);
    timer = undefined;
    return over ? discard : compressed || inflating ? buffered(length, compressed) : handler.begin(length);
  });

  // A stream that was answered early is still read to its end, or it would leak.
  stream.on("data", (chunk: Uint8Array) => {
    if (over) return;
    try {
      deframer.push(chunk);
    } catch (error) {
      fail(error);
    }
    if (deframer.midMessage) timer ??= setTimeout(giveUp, TRANSFER_TIMEOUT_MS);
    else clearTimeout(timer);
  });
  const giveUp = (): void =>
    fail(new StatusError(refusal("deadline", `the request was not whole after ${TRANSFER_TIMEOUT_MS} ms`)));
  stream.once("end", () => {
    if (over || stream.aborted) return;
    if (deframer.midMessage) fail(invalid("the request ends in the middle of a message"));
    else if (inflating) inTurn(() => handler.end());
    else handler.end();
  });
  stream.once("close", () => {
    over = true;
    clearTimeout(timer);
    release?.();
  });
}

async function inflate(bytes: Uint8Array, encoding: unknown): Promise<Uint8Array> {
  if (encoding !== "gzip" && encoding !== "deflate") {
    throw new StatusError({ code: Code.UNIMPLEMENTED, message: "vig takes messages compressed with gzip or deflate" });
  }
  try {
    return await unzip(bytes, { maxOutputLength: MAX_MESSAGE_BYTES, chunkSize: 256 * 1024 });
  } catch (cause) {
    if (cause instanceof RangeError) {
      throw new StatusError(refusal("too_large", `inflates to over ${MAX_MESSAGE_BYTES} bytes`));
    }
    throw invalid(`the message is not valid ${encoding}: ${messageOf(cause)}`);
  }
}
