/** Turns a config, and what is known beyond it, into the numbers that the core plans with. */
import { Class, type CoreSpec, type ModelSpec, Overflow, Policy, type QuantumCost, type Tag } from "../core/spec.ts";
import { type Config, type Model, runsInParts, type Variant } from "./config.ts";
import type { Profile } from "./profile.ts";

/** What the profile store and the backend add to a config. Every member may be absent. */
export interface Knowledge {
  variant?(model: Model, variant: Variant): { profile?: Profile; contradicted?: boolean; meaning?: Tag };
  model?(model: Model): { stateful?: boolean; cost?: QuantumCost };
  /** How many times as long `model` takes while `beside` runs too. */
  slowdown?(model: Model, beside: Model): number | undefined;
  /** How many inferences were measured to overlap. */
  slots?: number;
}

export const CLASSES = {
  protected: Class.Protected,
  high: Class.High,
  normal: Class.Normal,
  best_effort: Class.BestEffort,
};
const POLICIES = { fifo: Policy.Fifo, latest: Policy.Latest, never_drop: Policy.NeverDrop };
const OVERFLOWS = {
  reject_new: Overflow.RejectNew,
  reject_oldest: Overflow.RejectOldest,
  backpressure_client: Overflow.Backpressure,
};

/** `endpoints` gives each server its index. */
export function coreSpec(
  { backend, models }: Config,
  knowledge: Knowledge = {},
  endpoints: string[] = [...new Set([backend.grpc_endpoint, ...models.map((model) => model.endpoint)])],
): CoreSpec {
  const indexOf = (name: string): number => models.findIndex((model) => model.name === name);
  return {
    slots: backend.slots ?? knowledge.slots ?? 1,
    pipeliningDepth: backend.pipelining_depth,
    marginPercent: backend.safety_margin_percent,
    inferenceTimeoutMs: backend.inference_timeout_ms,
    observe: false,
    models: models.map((model) => modelSpec(model, knowledge, endpoints.indexOf(model.endpoint))),
    noCorun: backend.no_corun.map(([a, b]) => [indexOf(a), indexOf(b)]),
    slowdowns: models.flatMap((slowed, model) =>
      models.flatMap((other, beside) => {
        const factor = knowledge.slowdown?.(slowed, other);
        return factor === undefined ? [] : [{ model, beside, factor }];
      })
    ),
  };
}

function modelSpec(model: Model, knowledge: Knowledge, endpoint: number): ModelSpec {
  const { queue, contract, cooperative } = model;
  const known = knowledge.model?.(model);
  return {
    class: CLASSES[model.class],
    policy: POLICIES[queue.policy],
    capacity: queue.capacity,
    overflow: OVERFLOWS[queue.overflow ?? (queue.policy === "never_drop" ? "backpressure_client" : "reject_new")],
    periodMs: contract.period_ms,
    deadlineMs: contract.deadline_ms,
    maxAgeMs: contract.max_age_ms,
    minRateHz: contract.min_rate_hz,
    minRuntime: contract.min_runtime &&
      { budgetMs: contract.min_runtime.budget_ms, windowMs: contract.min_runtime.window_ms },
    minQuality: contract.min_quality,
    dwellMs: contract.variant_dwell_ms,
    endpoint,
    stateful: model.stateful ?? known?.stateful ?? false,
    variants: model.approved.map((variant) => {
      const { profile = variant.profile, contradicted = false, meaning } = knowledge.variant?.(model, variant) ?? {};
      return {
        quality: qualityOf(model, variant),
        preprocessMs: variant.preprocess_us / 1000,
        runtime: profile && { p50Ms: profile.p50_us / 1000, p99Ms: profile.p99_us / 1000 },
        contradicted,
        meaning,
      };
    }),
    quanta: runsInParts(model)
      ? { minUnits: cooperative?.min_tokens ?? 1, cost: known?.cost ?? declaredCost(model) }
      : undefined,
  };
}

/** Without a declared value, the order of the list is the only word on quality. */
export function qualityOf(model: Model, variant: Variant): number {
  return variant.quality?.value ?? 1 - model.variants.indexOf(variant) / model.variants.length;
}

function declaredCost({ cooperative }: Model): QuantumCost | undefined {
  if (cooperative?.tokens_per_second === undefined) return undefined;
  return {
    baseMs: (cooperative.base_cost_us ?? 0) / 1000,
    contextMs: (cooperative.prefill_per_token_us ?? 0) / 1000,
    unitMs: 1000 / cooperative.tokens_per_second,
  };
}
