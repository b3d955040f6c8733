/** Reads the messages of a client's gRPC call: framed, perhaps compressed, and each within a time limit. */
import { promisify } from "node:util";
import zlib from "node:zlib";
import { collect, Deframer, discard, type Sink } from "../oip/framing.ts";
import { free } from "../oip/garbage.ts";
import type { StreamListener } from "../oip/http2/stream.ts";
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
import { limitTransfer, TRANSFER_TIMEOUT_MS } from "./limits.ts";

export interface MessageHandler {
  /** May throw a `StatusError`. */
  begin(length: number): Sink;
  /** The client has sent all that it will. */
  end(): void;
  /** Nothing follows. */
  fail(status: Status): void;
  /** The call is over, answered or not. */
  closed(): void;
}

const unzip = promisify(zlib.unzip);

export function messageReader(encoding: unknown, budget: Budget, handler: MessageHandler): StreamListener {
  let over = false;
  let inTime: (() => void) | undefined;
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
  const arrived = (): void => inTime = void inTime?.();
  const giveUp = (): void =>
    fail(new StatusError(refusal("deadline", `the request was not whole after ${TRANSFER_TIMEOUT_MS} ms`)));
  const deframer = new Deframer((length, compressed) => {
    arrived();
    return over ? discard : compressed || inflating ? buffered(length, compressed) : handler.begin(length);
  });

  return {
    data(chunk) {
      if (over) return free(chunk);
      try {
        deframer.push(chunk);
      } catch (error) {
        fail(error);
      }
      if (deframer.midMessage) inTime ??= limitTransfer(giveUp);
      else arrived();
    },
    end() {
      if (over) return;
      if (deframer.midMessage) fail(invalid("the request ends in the middle of a message"));
      else if (inflating) inTurn(() => handler.end());
      else handler.end();
    },
    close() {
      over = true;
      arrived();
      release?.();
      handler.closed();
    },
  };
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
