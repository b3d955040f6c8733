/** A variant's measured runtime, as written in the config or in the profile store. */
import * as z from "zod";
import { microseconds } from "./values.ts";

export const profileSchema = z.strictObject({
  p50_us: microseconds,
  p95_us: microseconds.optional(),
  p99_us: microseconds,
  samples: z.int().min(0).optional(),
  fingerprint: z.string().regex(/^[0-9a-f]{16}$/i).optional(),
});

export type Profile = z.output<typeof profileSchema>;
