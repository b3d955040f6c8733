/** Reuses the buffers that hold frames. Fresh ones cost a page fault every 4 KiB, and a major collection later. */
import { Buffer } from "node:buffer";
import { free } from "../oip/garbage.ts";

const SMALL_BYTES = 32 * 1024;
/** Room for the frames in flight of several full-HD cameras. */
const MAX_SPARE_BYTES = 64 * 2 ** 20;
/** A slab that has lain unused this long was needed only for a burst. */
const MAX_IDLE_MS = 2000;

export class Slabs {
  /** The most recently used last. */
  readonly #spare: { slab: ArrayBufferLike; sinceMs: number }[] = [];
  #spareBytes = 0;

  /** The content is arbitrary. */
  take(length: number): Buffer {
    if (length <= SMALL_BYTES) return Buffer.allocUnsafe(length);
    const index = this.#spare.findLastIndex(({ slab }) => slab.byteLength >= length && slab.byteLength <= 2 * length);
    // Some slack, since a camera's messages differ by a few bytes.
    if (index === -1) return Buffer.from(new ArrayBuffer(length + 4096), 0, length);
    const [{ slab }] = this.#spare.splice(index, 1);
    this.#spareBytes -= slab.byteLength;
    return Buffer.from(slab, 0, length);
  }

  /** No view of the bytes may be used afterwards. */
  give(bytes: Uint8Array): void {
    if (bytes.length <= SMALL_BYTES) return;
    const nowMs = performance.now();
    this.#spare.push({ slab: bytes.buffer, sinceMs: nowMs });
    this.#spareBytes += bytes.buffer.byteLength;
    while (this.#spareBytes > MAX_SPARE_BYTES || nowMs - this.#spare[0]?.sinceMs > MAX_IDLE_MS) {
      const { slab } = this.#spare.shift()!;
      this.#spareBytes -= slab.byteLength;
      free(new Uint8Array(slab));
    }
  }
}
