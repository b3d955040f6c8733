/** Which models `vig backend sim` serves. */
import { type Config, isOpenAiStyle } from "../config/config.ts";
import { coreSpec } from "../config/core_spec.ts";
import type { SimModel } from "./sim.ts";
import { DEFAULT_TOKEN_COST } from "./sim_generation.ts";

/** What a robot might run, for trying `vig` with no config. */
export const SAMPLE_MODELS: SimModel[] = [
  { name: "detector", p50Ms: 15, p99Ms: 17.5 },
  { name: "pose", p50Ms: 4, p99Ms: 5.5 },
  { name: "depth", p50Ms: 8, p99Ms: 9.5 },
  { name: "classifier", p50Ms: 98, p99Ms: 110, rows: 48 },
  { name: "llm", p50Ms: 0, tokenCost: DEFAULT_TOKEN_COST },
];

/** For a variant that has no profile. */
export const DEFAULT_RUNTIME_MS = 10;

/** One model for each backend model that the config names, as slow as its profile. */
export function simModelsOf(config: Config): SimModel[] {
  return config.models.filter((model) => !isOpenAiStyle(model.endpoint)).flatMap((model) =>
    model.variants.map(({ backend_model, profile }) => ({
      name: backend_model,
      p50Ms: profile ? profile.p50_us / 1000 : DEFAULT_RUNTIME_MS,
      p99Ms: profile && profile.p99_us / 1000,
      rows: model.workload.rows,
      tokenCost: model.cooperative &&
        (coreSpec({ ...config, models: [model] }).models[0].quanta?.cost ?? DEFAULT_TOKEN_COST),
    }))
  );
}
