/** Which models `vig backend sim` serves. */
import { type Config, isOpenAiStyle } from "../config/config.ts";
import { coreSpec, type Knowledge } from "../config/core_spec.ts";
import { trueRuntime } from "../sim/scene.ts";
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
const DEFAULT_RUNTIME_MS = 10;

/** One model for each backend model that the config names, as slow as its profile or its `workload.costs`. */
export function simModelsOf(config: Config, knowledge?: Knowledge): SimModel[] {
  const models = config.models.filter((model) => !isOpenAiStyle(model.endpoint))
    .map((model) => ({ ...model, approved: model.variants }));
  const specs = coreSpec({ ...config, models }, knowledge).models;
  return models.flatMap((model, index) =>
    model.variants.map(({ backend_model: name }, variant): SimModel => {
      const { rows, costs } = model.workload;
      const runtime = (units?: number) => trueRuntime(model, specs[index], variant, units);
      // The line through the cost of one unit and the cost of the most.
      const most = Math.max(rows ?? 2, ...costs?.map(({ units }) => units) ?? []);
      const unitMs = most > 1 ? (runtime(most).p50Ms - runtime(1).p50Ms) / (most - 1) : 0;
      const baseMs = runtime(1).p50Ms - unitMs;
      if (model.cooperative) {
        const tokenCost = costs ? { baseMs, unitMs, contextMs: 0 } : specs[index].quanta?.cost ?? DEFAULT_TOKEN_COST;
        return { name, p50Ms: 0, tokenCost };
      }
      return { name, rows, ...runtime(rows).p50Ms ? { ...runtime(rows), baseMs } : { p50Ms: DEFAULT_RUNTIME_MS } };
    })
  );
}
