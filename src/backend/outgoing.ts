/**
 * A client's request on its way to the backend: its own bytes without the `vig_` parameters, then a tail that names the
 * backend's model. Protobuf lets the last value of a field win, so nothing else is rewritten. The tail has one length
 * for all variants, so the body can go out before the variant is chosen, and until the tail follows nothing can run.
 */
import { Buffer } from "node:buffer";
import protobuf from "protobufjs";
import type { Envelope } from "../oip/envelope.ts";
import { prefix } from "../oip/framing.ts";
import { PIECE_BYTES } from "../oip/socket.ts";

const MODEL_NAME_TAG = 0x0a;

export class Outgoing {
  /** Of the whole gRPC frame. */
  readonly length: number;
  readonly #bytes: Uint8Array;
  readonly #cuts: Envelope["cuts"];
  readonly #tailBytes: number;
  #position = -1;
  #nextCut = 0;

  /** `bytes` may still be filling. `names` are those that `tail` may be given. */
  constructor(bytes: Uint8Array, cuts: Envelope["cuts"], names: string[]) {
    this.#bytes = bytes;
    this.#cuts = cuts;
    // Padding takes at least two bytes.
    this.#tailBytes = Math.max(...names.map((name) => nameField(name).length)) + 2;
    this.length = cuts.reduce((sum, [start, end]) => sum - (end - start), 5 + bytes.length + this.#tailBytes);
  }

  /** The pieces of the first `filled` bytes that have not been taken yet. A short one waits, unless it is the last. */
  take(filled: number): Uint8Array[] {
    const pieces = this.#position < 0 ? [prefix(this.length - 5)] : [];
    let at = Math.max(this.#position, 0);
    for (const [start, end] of this.#cuts.slice(this.#nextCut)) {
      if (start > at) pieces.push(this.#bytes.subarray(at, start));
      at = end;
    }
    // Pieces of one size let other connections have their turn in between, and keep the runtime's buffer from growing.
    while (at < filled && (at + PIECE_BYTES <= filled || filled === this.#bytes.length)) {
      pieces.push(this.#bytes.subarray(at, at = Math.min(at + PIECE_BYTES, filled)));
    }
    this.#nextCut = this.#cuts.length;
    this.#position = at;
    return pieces;
  }

  /** Padded in front with names of no or one letter, which the real one overrides. */
  tail(name: string): Uint8Array {
    const field = nameField(name);
    const padBytes = this.#tailBytes - field.length;
    const odd = padBytes % 2 === 1 ? nameField("_") : new Uint8Array();
    return Buffer.concat([odd, Buffer.alloc(padBytes - odd.length, nameField("")), field]);
  }
}

function nameField(name: string): Uint8Array {
  return protobuf.Writer.create().uint32(MODEL_NAME_TAG).string(name).finish();
}
