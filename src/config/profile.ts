/** A variant's measured runtime, as written in the config or in the profile store. */
import * as z from "zod";
import { microseconds } from "./values.ts";

export const MANIFEST_REVISION = 2;

const text = z.string().min(1).max(1024).optional();
const whole = z.int().min(0).optional();

const manifestSchema = z.strictObject({
  revision: z.literal([1, MANIFEST_REVISION]).default(MANIFEST_REVISION),
  recorded_at: text,
  artifact: z.strictObject({
    digest: text,
    source: text,
    bytes: whole,
    versions: z.array(z.union([z.string(), z.int()])).optional(),
  }).optional(),
  runtime: z.strictObject({ server: text, server_version: text, platform: text, library_version: text }).optional(),
  device: z.strictObject({ name: text, compute_capability: text, memory_mib: whole, driver: text, power_mode: text })
    .optional(),
  resources: z.strictObject({
    partition: text,
    instances: whole,
    rate_limiter: z.union([z.string().min(1), z.boolean()]).optional(),
  }).optional(),
  measurement: z.strictObject({
    dataset: text,
    batch_size: whole,
    concurrency: whole,
    warmup: whole,
    independent_runs: whole,
    period_ms: z.number().positive().optional(),
    live_samples: whole,
    input: text,
    shapes: z.array(z.string()).optional(),
  }).optional(),
  validity: z.strictObject({
    max_concurrent_models: whole,
    max_occupancy_pct: z.number().min(0).optional(),
    max_input_kib: z.number().min(0).optional(),
  }).optional(),
  declared: z.record(z.string(), z.union([z.string(), z.number(), z.null()])).optional()
    .describe("The fields that the operator stated, each with what vig itself saw at the time, or null"),
});

export const profileSchema = z.strictObject({
  p50_us: microseconds,
  p95_us: microseconds.optional(),
  p99_us: microseconds,
  samples: whole,
  cost: z.strictObject({ base_us: microseconds, unit_us: microseconds, context_us: microseconds }).optional()
    .describe("A quantum's fixed cost, and what each token or row and each token of context adds"),
  fingerprint: z.string().regex(/^[0-9a-f]{16}$/i, "expected 16 hex digits").optional(),
  manifest: manifestSchema.optional(),
}).refine(({ p50_us, p99_us, p95_us = p50_us }) => p50_us <= p95_us && p95_us <= p99_us, {
  error: "p50_us, p95_us and p99_us must not fall",
});

export type Profile = z.output<typeof profileSchema>;
export type Manifest = z.output<typeof manifestSchema>;
