/** How a model generates in quanta. */
import * as z from "zod";
import { count, microseconds } from "./values.ts";

export const cooperativeSchema = z.strictObject({
  max_total_tokens: count.optional().describe("The most tokens that one generation may produce"),
  min_tokens: count.default(1).describe("The smallest quantum"),
  base_cost_us: microseconds.optional().describe("What a quantum costs before its first token"),
  tokens_per_second: z.number().positive().optional().describe("The rate of generation"),
  prefill_per_token_us: microseconds.optional().describe("What each token of context adds to a quantum"),
});
