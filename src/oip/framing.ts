/** gRPC's framing: each message follows a compression flag and a four-byte length. */
import { Buffer } from "node:buffer";

const PREFIX_BYTES = 5;

/** Takes a message's bytes piece by piece, and owns each piece from then on. An empty message is one empty piece. */
export type Sink = (piece: Uint8Array) => void;

export class Deframer {
  readonly #begin: (length: number, compressed: boolean) => Sink;
  #prefixBytes = 0;
  #compressed = false;
  #missing = 0;
  #sink: Sink | undefined;

  constructor(begin: (length: number, compressed: boolean) => Sink) {
    this.#begin = begin;
  }

  get midMessage(): boolean {
    return this.#prefixBytes > 0;
  }

  push(chunk: Uint8Array): void {
    let at = 0;
    while (at < chunk.length) {
      if (!this.#sink) {
        if (this.#prefixBytes++ === 0) this.#compressed = chunk[at++] !== 0;
        else this.#missing = this.#missing * 256 + chunk[at++];
        if (this.#prefixBytes < PREFIX_BYTES) continue;
        this.#sink = this.#begin(this.#missing, this.#compressed);
        if (this.#missing > 0) continue;
      }
      const sink = this.#sink;
      const size = Math.min(this.#missing, chunk.length - at);
      const piece = size === chunk.length ? chunk : chunk.subarray(at, at + size);
      at += size;
      this.#missing -= size;
      if (this.#missing === 0) {
        this.#sink = undefined;
        this.#prefixBytes = 0;
      }
      sink(piece);
    }
  }
}

export function prefix(length: number): Uint8Array {
  return Uint8Array.of(0, length >>> 24, length >>> 16, length >>> 8, length);
}

export function framed(message: Uint8Array): Uint8Array {
  return Buffer.concat([prefix(message.length), message]);
}

/** A sink that hands over the message once it is whole. */
export function collect(length: number, whole: (message: Uint8Array) => void): Sink {
  const pieces: Uint8Array[] = [];
  let missing = length;
  return (piece) => {
    pieces.push(piece);
    missing -= piece.length;
    if (missing === 0) whole(pieces.length === 1 ? piece : Buffer.concat(pieces, length));
  };
}

export const discard: Sink = () => {};

export function bytesIn(pieces: Uint8Array[]): number {
  return pieces.reduce((sum, piece) => sum + piece.length, 0);
}
