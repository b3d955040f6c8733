/** The one description of `vig.yaml`. Validation, defaults and the JSON Schema all come from here. */
import * as z from "zod";
import { cooperativeSchema } from "./cooperative.ts";
import { profileSchema } from "./profile.ts";
import { semanticsSchema } from "./semantics.ts";
import { count, microseconds, milliseconds, name } from "./values.ts";
import { workloadSchema } from "./workload.ts";

const HOST_PORT =
  /(\[[0-9a-fA-F:.]+\]|[\w.-]+):([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])/.source;
const grpcAddress = z.string().regex(new RegExp(`^${HOST_PORT}$`), "expected HOST:PORT, such as 127.0.0.1:8001");
const anyAddress = z.string().regex(new RegExp(`^(http://)?${HOST_PORT}/?$`), "expected HOST:PORT or http://HOST:PORT");
const path = z.string().min(1);

const security = z.strictObject({
  tls_cert: path.optional().describe("PEM certificate chain of every front door"),
  tls_key: path.optional().describe("PEM private key of tls_cert"),
  client_ca: path.optional().describe("Clients must show a certificate from this authority"),
  token_file: path.optional().describe("Bearer tokens for clients, one a line"),
  admin_token_file: path.optional().describe("Bearer tokens that may also load models and change settings"),
});

const backend = z.strictObject({
  grpc_endpoint: grpcAddress.describe("The inference server's gRPC address"),
  http_endpoint: anyAddress.optional().describe("The inference server's HTTP address"),
  type: z.enum(["triton", "oip"]).optional().describe("The kind of server; detected if absent"),
  slots: count.max(64).optional().describe("Inferences that the accelerator runs at once; as calibrated, else 1"),
  pipelining_depth: z.int().min(0).max(8).optional().describe(
    "Requests handed over, per slot, before the running one has answered",
  ),
  safety_margin_percent: z.number().min(100).max(1000).default(110).describe("Floor of the margin on planned runtimes"),
  model_repository: path.optional().describe("The folder that the artifact digest reads"),
  no_corun: z.array(z.tuple([name, name])).default([]).describe("Pairs of models that never run together"),
  inference_timeout_ms: milliseconds.default(30_000).describe("From dispatch; frees the client, not the slot"),
  max_inflight_mib: z.number().min(1).default(512).describe("Cap on buffered bytes"),
  security: security.prefault({}),
});

const variant = z.strictObject({
  id: name,
  backend_model: name.optional().describe("The backend's name for it; the model's own name if absent"),
  quality: z.strictObject({
    value: z.number().min(0),
    source: z.enum(["measured", "user_declared", "unknown"]).default("unknown"),
    measured_on: z.string().optional(),
  }).optional(),
  preprocess_us: microseconds.default(0).describe("Work outside the backend that this variant needs"),
  semantics: semanticsSchema.optional(),
  profile: profileSchema.optional(),
});

const contract = z.strictObject({
  period_ms: milliseconds.optional().describe("Time between a stream's captures"),
  deadline_ms: milliseconds.optional().describe("From capture, by when a result is wanted"),
  max_age_ms: milliseconds.optional().describe("From capture, how long a result is of use"),
  min_rate_hz: z.number().min(0).optional().describe("How far a stream may be thinned for a lower class"),
  streams: count.max(256).default(1).describe("Cameras expected on this model"),
  min_quality: z.number().min(0).default(0).describe("No variant below this quality is chosen"),
  variant_dwell_ms: z.number().min(0).default(100).describe("The wait before going up to a better variant"),
  min_runtime: z.strictObject({ budget_ms: milliseconds, window_ms: milliseconds }).optional()
    .describe("Accelerator time that this model is promised"),
});

export const modelSchema = z.strictObject({
  class: z.enum(["protected", "high", "normal", "best_effort"]).default("normal"),
  queue: z.strictObject({
    policy: z.enum(["fifo", "latest", "never_drop"]).default("fifo"),
    capacity: count.max(65_536).default(256).describe("Waiting requests"),
    overflow: z.enum(["reject_new", "reject_oldest", "backpressure_client"]).optional(),
  }).prefault({}),
  contract: contract.prefault({}),
  approved_variants: z.array(name).min(1).optional().describe("Variant ids; the first is the fixed fallback"),
  stateful: z.boolean().optional().describe("Keeps state between requests; detected if absent"),
  decoupled: z.boolean().optional().describe("Answers with any number of responses; detected if absent"),
  backend_endpoint: anyAddress.optional().describe(
    "Another server on the same accelerator; http://… for an OpenAI-style one",
  ),
  cooperative: cooperativeSchema.optional().describe("Generate in quanta"),
  split_batch: z.boolean().default(false).describe("The rows of a batch are independent, so it may run in parts"),
  variants: z.array(variant).min(1).max(16).optional().describe("Best first"),
  workload: workloadSchema.prefault({}),
});

export const configSchema = z.strictObject({
  version: z.literal(1),
  backend,
  models: z.record(name, modelSchema).default({}),
});

export type ConfigFile = z.output<typeof configSchema>;
export type ModelEntry = z.output<typeof modelSchema>;
export type VariantEntry = z.output<typeof variant>;
