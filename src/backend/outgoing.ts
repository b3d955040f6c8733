/**
 * A client's request on its way to the backend: its own bytes without the `vig_` parameters, then a tail that names the
 * backend's model. Protobuf lets the last value of a field win, so nothing else is rewritten. The tail has one length
 * for all variants, so the body can go out before the variant is chosen, and until the tail follows nothing can run.
 */
import { Buffer } from "node:buffer";
import protobuf from "protobufjs";
import type { Variant } from "../config/config.ts";
import type { Envelope } from "../oip/envelope.ts";
import { prefix } from "../oip/framing.ts";

const MODEL_NAME_TAG = 0x0a;

/** By the variants of a model: the tail for each one's name. */
const tailsByVariants = new WeakMap<Variant[], Map<string, Uint8Array>>();

export class Outgoing {
  readonly #bytes: Uint8Array;
  readonly #cuts: Envelope["cuts"];
  readonly #tails: Map<string, Uint8Array>;
  readonly #length: number;
  #position = -1;
  #nextCut = 0;

  /** `bytes` may still be filling. */
  constructor(bytes: Uint8Array, cuts: Envelope["cuts"], variants: Variant[]) {
    this.#bytes = bytes;
    this.#cuts = cuts;
    this.#tails = tailsByVariants.getOrInsertComputed(variants, tailsOf);
    const { length: tailBytes } = this.tail(variants[0].backend_model);
    this.#length = cuts.reduce((sum, [start, end]) => sum - (end - start), bytes.length + tailBytes);
  }

  /** The pieces of the first `filled` bytes that have not been taken yet. */
  take(filled: number): Uint8Array[] {
    const pieces = this.#position < 0 ? [prefix(this.#length)] : [];
    let at = Math.max(this.#position, 0);
    for (const [start, end] of this.#cuts.slice(this.#nextCut)) {
      if (start > at) pieces.push(this.#bytes.subarray(at, start));
      at = end;
    }
    if (at < filled) pieces.push(this.#bytes.subarray(at, filled));
    this.#nextCut = this.#cuts.length;
    this.#position = filled;
    return pieces;
  }

  tail(backendModel: string): Uint8Array {
    return this.#tails.get(backendModel)!;
  }
}

/** Each is padded in front with names of no or one letter, which the real one overrides. */
function tailsOf(variants: Variant[]): Map<string, Uint8Array> {
  const names = variants.map((variant) => variant.backend_model);
  // Padding takes at least two bytes.
  const tailBytes = Math.max(...names.map((name) => nameField(name).length)) + 2;
  return new Map(names.map((name) => {
    const field = nameField(name);
    const padBytes = tailBytes - field.length;
    const odd = padBytes % 2 === 1 ? nameField("_") : new Uint8Array();
    return [name, Buffer.concat([odd, Buffer.alloc(padBytes - odd.length, nameField("")), field])];
  }));
}

function nameField(name: string): Uint8Array {
  return protobuf.Writer.create().uint32(MODEL_NAME_TAG).string(name).finish();
}
