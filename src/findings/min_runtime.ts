/** What a `min_runtime` costs the other streams: the config's workload, simulated with it and without. */
import type { Config, Model } from "../config/config.ts";
import type { Knowledge } from "../config/core_spec.ts";
import type { StreamFigures } from "../sim/freshness.ts";
import { sceneOf } from "../sim/scene.ts";
import { simulate } from "../sim/simulate.ts";
import { commandFor } from "./command.ts";
import { duration } from "./duration.ts";
import type { Finding } from "./finding.ts";

/** Several windows, within what `doctor` has time for. */
const WINDOWS = 5;
const SECONDS = { least: 5, most: 30 };
/** Less stale time than this is a stray frame. */
const NOTABLE_PERMILLE = 5;

export function minRuntimeFindings(config: Config, knowledge?: Knowledge): Finding[] {
  return config.models.filter((model) => model.contract.min_runtime).map((model) => ({
    id: "min_runtime",
    model: model.name,
    ...wording(config, model, knowledge),
  }));
}

function wording(config: Config, model: Model, knowledge?: Knowledge): Omit<Finding, "id"> {
  const { budget_ms, window_ms } = model.contract.min_runtime!;
  const seconds = Math.min(Math.max(WINDOWS * window_ms / 1000, SECONDS.least), SECONDS.most);
  const scene = sceneOf(config, knowledge, { seconds });
  const head = `min_runtime promises ${duration(budget_ms)} in every ${duration(window_ms)} ` +
    `(${Math.round(100 * budget_ms / window_ms / scene.spec.slots)} % of the accelerator)`;
  if (scene.unmeasured.length > 0) {
    const message = `${head}; its cost is not known without a profile of ${scene.unmeasured.join(", ")}`;
    return { status: "warn", message, fix: commandFor(config, "profile") };
  }
  const unpromised = { ...model, contract: { ...model.contract, min_runtime: undefined } };
  const models = config.models.map((other) => other === model ? unpromised : other);
  const before = simulate(sceneOf({ ...config, models }, knowledge, { seconds })).figures.streams;
  const after = simulate(scene).figures.streams;
  const message = [`${head}. Simulated without and with it:`, ...after.map((now, i) => change(before[i], now))].join(
    "\n",
  );
  const harms = after.some(({ stalePermille = 0 }, i) =>
    stalePermille - (before[i].stalePermille ?? 0) > NOTABLE_PERMILLE
  );
  return harms ? { status: "warn", message, fix: "lower budget_ms if that is too much" } : { status: "ok", message };
}

function change(before: StreamFigures, after: StreamFigures): string {
  const stale = after.stalePermille === undefined
    ? ""
    : `stale ${before.stalePermille!.toFixed(0)} → ${after.stalePermille.toFixed(0)} ‰, `;
  return `${after.stream}: ${stale}${before.resultsPerS.toFixed(1)} → ${after.resultsPerS.toFixed(1)} results a second`;
}
