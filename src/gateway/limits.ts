/** The limits of every front door. */
import { setTimeout } from "node:timers";

/** For each listener. */
export const MAX_CONNECTIONS = 1024;
/** A request must arrive, and a response be read, within this time of its first byte. */
export const TRANSFER_TIMEOUT_MS = 30_000;
/** On SIGTERM, requests that were admitted get this long to finish. */
export const DRAIN_MS = 5000;

/** By when each transfer must be over, the earliest first. */
const transfers = new Map<() => void, number>();
let watching = false;

/** Calls `overdue` after `TRANSFER_TIMEOUT_MS`, unless the result is called first. One timer serves all transfers. */
export function limitTransfer(overdue: () => void): () => void {
  const expire = (): void => overdue();
  transfers.set(expire, performance.now() + TRANSFER_TIMEOUT_MS);
  if (!watching) watchTransfers();
  return () => transfers.delete(expire);
}

function watchTransfers(): void {
  watching = true;
  for (const [expire, dueMs] of transfers) {
    const leftMs = dueMs - performance.now();
    if (leftMs > 0) return void setTimeout(watchTransfers, leftMs).unref();
    transfers.delete(expire);
    queueMicrotask(expire);
  }
  watching = false;
}
