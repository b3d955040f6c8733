/** The traffic that `simulate`, `bench` and `doctor` assume for a model, beyond its contract. `serve` ignores it. */
import * as z from "zod";
import { count, milliseconds } from "./values.ts";

const offset = z.number().min(0).max(milliseconds.maxValue!);

export const workloadSchema = z.strictObject({
  phases_ms: z.array(offset).optional().describe("When each stream captures its first frame"),
  jitter_ms: offset.default(0).describe("A capture comes up to this much late"),
  clients: count.max(256).optional().describe("Clients that each send the next request when the last is answered"),
  tokens: count.optional().describe("Tokens in one generation"),
  rows: count.optional().describe("Rows in one batch"),
  costs: z.array(z.strictObject({ units: count, ms: milliseconds })).min(1).optional()
    .describe("What so many tokens or rows really take on the simulated accelerator; the planner is not told"),
});
