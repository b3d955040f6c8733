/** How a request ended, in one word. */
import { Code } from "../oip/status.ts";
import type { Outcome } from "./governor.ts";

/** The same in metrics, in `/status` and in the recording. */
export function outcomeName({ status, atMs, expiresMs = Infinity }: Outcome): string {
  if (status.code === Code.OK) return atMs > expiresMs ? "obsolete" : "ok";
  return status.reason ?? (status.code === Code.CANCELLED ? "cancelled" : "backend_error");
}
