/** Reuses the buffers that hold frames. Fresh ones cost a page fault every 4 KiB, and a major collection later. */
import { Buffer } from "node:buffer";

const SMALL_BYTES = 32 * 1024;
/** Room for the frames in flight of several full-HD cameras. */
const MAX_SPARE_BYTES = 64 * 2 ** 20;

export class Slabs {
  /** The most recently used last. */
  readonly #spare: ArrayBufferLike[] = [];
  #spareBytes = 0;

  /** The content is arbitrary. */
  take(length: number): Buffer {
    if (length <= SMALL_BYTES) return Buffer.allocUnsafe(length);
    const index = this.#spare.findLastIndex(({ byteLength }) => byteLength >= length && byteLength <= 2 * length);
    // Some slack, since a camera's messages differ by a few bytes.
    if (index === -1) return Buffer.from(new ArrayBuffer(length + 4096), 0, length);
    const [slab] = this.#spare.splice(index, 1);
    this.#spareBytes -= slab.byteLength;
    return Buffer.from(slab, 0, length);
  }

  give(bytes: Uint8Array): void {
    if (bytes.length <= SMALL_BYTES || bytes.length > MAX_SPARE_BYTES / 2) return;
    this.#spare.push(bytes.buffer);
    this.#spareBytes += bytes.buffer.byteLength;
    while (this.#spareBytes > MAX_SPARE_BYTES) this.#spareBytes -= this.#spare.shift()!.byteLength;
  }
}
