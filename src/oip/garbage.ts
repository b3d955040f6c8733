/** Memory that V8's collector cannot see, or would get to too late. */

/** The collector deals with anything smaller cheaply. */
const WORTH_FREEING_BYTES = 4096;
/** About 2500 camera frames. Less would cost more collections, more would cost resident memory. */
const MAX_UNSEEN_BYTES = 40 * 2 ** 20;
/** Past V8's allowance for external memory. */
const BALLAST_BYTES = 96 * 2 ** 20;

let unseenBytes = 0;

/** Returns a spent chunk's memory now. Waiting for the collector would cost pauses of tens of milliseconds. */
export function free(chunk: Uint8Array): void {
  if (chunk.length > WORTH_FREEING_BYTES && chunk.length === chunk.buffer.byteLength) {
    (chunk.buffer as ArrayBuffer).transfer(0);
  }
}

/** Counts native memory that only a major collection frees, although nothing tells V8 that one is due. */
export function noteUnseen(bytes: number): void {
  unseenBytes += bytes;
  if (unseenBytes >= MAX_UNSEEN_BYTES) startCollection();
}

/**
 * Starts an incremental major collection; `gc()` would stop the loop for 25 ms. A resizable buffer counts in full as
 * external memory, yet its untouched pages cost nothing.
 */
export function startCollection(): void {
  unseenBytes = 0;
  new ArrayBuffer(BALLAST_BYTES, { maxByteLength: BALLAST_BYTES });
}
