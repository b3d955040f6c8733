/** The traffic that `simulate`, `bench` and `doctor` assume for a model, beyond its contract. `serve` ignores it. */
import * as z from "zod";
import { count } from "./values.ts";

export const workloadSchema = z.strictObject({
  phases_ms: z.array(z.number().min(0)).optional().describe("When each stream captures its first frame"),
  jitter_ms: z.number().min(0).default(0).describe("A capture comes up to this much late"),
  clients: count.max(256).optional().describe("Clients that each send the next request when the last is answered"),
  tokens: count.optional().describe("Tokens in one generation"),
  rows: count.optional().describe("Rows in one batch"),
});
