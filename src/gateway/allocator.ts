/**
 * The runtime allocates a buffer for each read and write. By default glibc hands such memory back to the kernel at once
 * and faults it in again for the next frame, which is most of the relay's tail latency.
 */
import { setInterval, setTimeout } from "node:timers";
import { startCollection } from "../oip/garbage.ts";

const SETTLE_MS = 700;
const CHECK_EVERY_MS = 10_000;
/** More than steady traffic reuses. Giving that back would only make the next frames fault it in again. */
const BURST_BYTES = 32 * 2 ** 20;
const M_TRIM_THRESHOLD = -1;
const M_MMAP_THRESHOLD = -3;
/** The largest mmap threshold that glibc takes. */
const KEEP_BYTES = 32 * 2 ** 20;

export function tuneAllocator(): void {
  if (Deno.build.env !== "gnu") return;
  const libc = Deno.dlopen("libc.so.6", {
    mallopt: { parameters: ["i32", "i32"], result: "i32" },
    malloc_trim: { parameters: ["usize"], result: "i32", nonblocking: true },
  });
  libc.symbols.mallopt(M_MMAP_THRESHOLD, KEEP_BYTES);
  libc.symbols.mallopt(M_TRIM_THRESHOLD, 2 * KEEP_BYTES);
  // What starting up, and later any burst, has left behind does go back.
  let settledBytes = 0;
  const trim = async (): Promise<void> => {
    if (Deno.memoryUsage().rss < settledBytes + BURST_BYTES) return;
    await libc.symbols.malloc_trim(0n);
    settledBytes = Deno.memoryUsage().rss;
  };
  setTimeout(startCollection, SETTLE_MS).unref();
  setTimeout(trim, 2 * SETTLE_MS).unref();
  setInterval(trim, CHECK_EVERY_MS).unref();
}
