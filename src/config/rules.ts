/** Rules that span several keys of the config. */
import type { ConfigFile, ModelEntry } from "./schema.ts";
import { type Problem, suggestion } from "./yaml_file.ts";

export function* contradictions({ backend, models }: ConfigFile): Generator<Problem> {
  for (const [key, needs] of [["tls_cert", "tls_key"], ["tls_key", "tls_cert"], ["client_ca", "tls_cert"]] as const) {
    if (backend.security[key] && !backend.security[needs]) {
      yield { path: ["backend", "security", key], message: `needs ${needs} beside it` };
    }
  }
  const names = Object.keys(models);
  for (const [index, pair] of backend.no_corun.entries()) {
    for (const name of pair.filter((name) => !names.includes(name))) {
      yield { path: ["backend", "no_corun", index], message: `unknown model "${name}"${suggestion(name, names)}` };
    }
  }
  for (const [name, model] of Object.entries(models)) {
    for (const { path, message } of withinModel(name, model)) yield { path: ["models", name, ...path], message };
  }
}

function* withinModel(name: string, model: ModelEntry): Generator<Problem> {
  const ids = model.variants?.map((variant) => variant.id) ?? ["main"];
  const backendModels = model.variants?.map((variant) => variant.backend_model ?? name) ?? [];
  for (const [index, id] of ids.entries()) {
    if (ids.indexOf(id) < index) yield { path: ["variants", index, "id"], message: `"${id}" is used twice` };
    else if (backendModels.indexOf(backendModels[index]) < index && model.variants) {
      yield { path: ["variants", index], message: `runs "${backendModels[index]}" too; give it its own backend_model` };
    }
  }
  for (const [index, id] of model.approved_variants?.entries() ?? []) {
    const path = ["approved_variants", index];
    if (!ids.includes(id)) yield { path, message: `unknown variant "${id}"${suggestion(id, ids)}` };
    else if (model.approved_variants!.indexOf(id) < index) yield { path, message: `"${id}" is listed twice` };
  }
  const promised = model.contract.min_runtime;
  if (promised && promised.budget_ms > promised.window_ms) {
    yield { path: ["contract", "min_runtime", "budget_ms"], message: "is longer than window_ms" };
  }
  if (model.queue.policy === "never_drop" && model.queue.overflow === "reject_oldest") {
    yield { path: ["queue", "overflow"], message: "reject_oldest drops accepted work, which never_drop forbids" };
  }
  if (model.queue.policy === "latest" && model.stateful) {
    yield { path: ["queue", "policy"], message: "latest would skip steps of a stateful model; use fifo or never_drop" };
  }
  if (model.cooperative && model.split_batch) {
    yield { path: ["split_batch"], message: "a model is either cooperative or split by rows, not both" };
  }
}
