/** Makes a scene of a config. */
import type { Config, Model } from "../config/config.ts";
import { coreSpec, type Knowledge } from "../config/core_spec.ts";
import { quantumMs } from "../core/quantum.ts";
import { LEAST_RUNTIME_MS } from "../core/runtime.ts";
import type { ModelSpec } from "../core/spec.ts";
import type { Evidence } from "../identity/evidence.ts";
import { sourcesOf } from "./workload.ts";
import type { Scene } from "./world.ts";

export interface SceneOptions {
  /** Default 30. */
  seconds?: number;
  /** Default 1. */
  seed?: number;
  /** In place of the config's or the calibration's. */
  slots?: number;
  /** For every pair of runs, in place of what was calibrated. */
  slowdown?: number;
}

/** Models whose runtime nothing tells are left out, and named in `unmeasured`. */
export function sceneOf(
  config: Config,
  knowledge: Knowledge = {},
  { seconds = 30, seed = 1, slots, slowdown }: SceneOptions = {},
): Scene & { unmeasured: string[] } {
  const spec = coreSpec(config, knowledge);
  spec.slots = slots ?? spec.slots;
  if (slowdown !== undefined) {
    spec.slowdowns = spec.models.flatMap((_, model) =>
      spec.models.map((_, beside) => ({ model, beside, factor: slowdown }))
    );
  }
  const runtime: Scene["runtime"] = ({ model, variant, units }) =>
    trueRuntime(config.models[model], spec.models[model], variant, units);
  const sources = sourcesOf(config);
  const measured = sources.filter(({ model, units }) => runtime({ model, variant: 0, units, atMs: 0 }).p50Ms > 0);
  for (const model of spec.models) {
    if (model.variants.some((variant) => !variant.runtime)) model.variants.forEach((variant) => delete variant.meaning);
  }
  return {
    spec,
    sources: measured,
    variantNames: config.models.map((model) => model.approved.map(({ id }) => id)),
    durationMs: seconds * 1000,
    seed,
    runtime,
    unmeasured: [...new Set(sources.filter((s) => !measured.includes(s)).map((s) => config.models[s.model].name))],
  };
}

/** With no backend to ask, variants are taken to have equal signatures, so that their declared semantics decide. */
export function assumingEqualSignatures(evidence: Evidence): Knowledge {
  return {
    slots: evidence.slots,
    model: (model) => evidence.model(model),
    slowdown: (model, beside) => evidence.slowdown(model, beside),
    variant: (model, variant) => ({
      ...evidence.variant(model, variant),
      ...evidence.interchange(model).state === "unknown" && { meaning: [0, 0] },
    }),
  };
}

/** What a run takes by the workload's own table, else by the cost of quanta, else by the profile. 0 if none tells. */
export function trueRuntime(
  { workload }: Model,
  { variants, quanta }: ModelSpec,
  variant: number,
  units?: number,
): { p50Ms: number; p99Ms: number } {
  const { runtime } = variants[variant];
  const wholeMs = runtime ? Math.max(runtime.p50Ms, LEAST_RUNTIME_MS) : 0;
  let p50Ms = wholeMs;
  if (units !== undefined && workload.costs) p50Ms = interpolate(workload.costs, units);
  else if (units !== undefined && quanta?.cost) p50Ms = quantumMs(quanta.cost, 0, units);
  else if (units !== undefined) p50Ms *= units / (workload.rows ?? workload.tokens ?? units);
  return { p50Ms, p99Ms: p50Ms * (runtime ? Math.max(runtime.p99Ms / wholeMs, 1) : 1) };
}

/** Along the two nearest points; in proportion where there is only one. */
function interpolate(costs: { units: number; ms: number }[], units: number): number {
  const points = costs.toSorted((a, b) => a.units - b.units).filter((p, i, all) => p.units !== all[i - 1]?.units);
  if (points.length === 1) points.unshift({ units: 0, ms: 0 });
  const above = points.findIndex((point, i) => i > 0 && (point.units >= units || i === points.length - 1));
  const [low, high] = [points[above - 1], points[above]];
  return Math.max(low.ms + (high.ms - low.ms) * (units - low.units) / (high.units - low.units), LEAST_RUNTIME_MS);
}
