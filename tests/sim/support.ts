import { loadConfig } from "../../src/config/config.ts";
import type { CoreSpec, ModelSpec } from "../../src/core/spec.ts";
import { sceneOf, type SceneOptions } from "../../src/sim/scene.ts";
import type { Source } from "../../src/sim/workload.ts";
import type { Scene } from "../../src/sim/world.ts";
import { spec } from "../core/support.ts";

export const scenarioPath = (name: string) => `${import.meta.dirname}/../../configs/scenarios/${name}.yaml`;

export async function scenario(name: string, options?: SceneOptions) {
  return sceneOf(await loadConfig(scenarioPath(name)), { variant: () => ({ meaning: [0, 1] }) }, options);
}

/** One source a model, on an accelerator that does what the profiles say unless `runtime` is replaced. */
export function scene(models: ModelSpec[], seconds: number, more: Partial<CoreSpec> = {}): Scene {
  const sources = models.map(({ periodMs, maxAgeMs, deadlineMs, quanta, ...rest }, model): Source => ({
    label: `${model}`,
    model,
    stream: 0,
    class: (["protected", "high", "normal", "best_effort"] as const)[rest.class],
    periodMs,
    maxAgeMs,
    deadlineMs,
    phaseMs: model,
    jitterMs: 0,
    units: quanta && 64,
  }));
  return {
    spec: spec(models, more),
    sources,
    variantNames: models.map(({ variants }) => variants.map((_, index) => `${index}`)),
    durationMs: seconds * 1000,
    seed: 1,
    runtime: ({ model, variant }) => models[model].variants[variant].runtime!,
  };
}

export const exactly = (ms: number) => ({ p50Ms: ms, p99Ms: ms });
