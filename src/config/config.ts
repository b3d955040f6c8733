/** A config ready for use: defaults filled in, paths absolute, variants listed. */
import { dirname, resolve } from "node:path";
import { contradictions } from "./rules.ts";
import { type ConfigFile, configSchema, type ModelEntry, modelSchema, type VariantEntry } from "./schema.ts";
import { parseYaml, readText } from "./yaml_file.ts";

export interface Config {
  /** Absolute. */
  path: string;
  backend: ConfigFile["backend"];
  models: Model[];
}

export interface Model extends Omit<ModelEntry, "variants" | "approved_variants"> {
  name: string;
  /** `HOST:PORT` of an OIP server, or `http://HOST:PORT` of an OpenAI-style one. */
  endpoint: string;
  /** Best first. */
  variants: Variant[];
  /** Those that may run. The first is the fixed fallback. The core knows a variant by its index here. */
  approved: Variant[];
}

export interface Variant extends VariantEntry {
  backend_model: string;
}

/** Throws a `ConfigError` that lists every problem with its line. */
export async function loadConfig(path: string): Promise<Config> {
  return parseConfig(await readText(path), path);
}

export function parseConfig(text: string, path: string): Config {
  const { backend, models } = parseYaml(text, path, configSchema, contradictions);
  const beside = (relative: string): string => resolve(dirname(path), relative);
  backend.model_repository &&= beside(backend.model_repository);
  backend.security = Object.fromEntries(Object.entries(backend.security).map(([key, file]) => [key, beside(file)]));
  return {
    path: resolve(path),
    backend,
    models: Object.entries(models).map(([name, entry]) => resolveModel(name, entry, backend.grpc_endpoint)),
  };
}

/** How a model that the config does not name is governed. */
export function unnamedModel(name: string, endpoint: string): Model {
  return resolveModel(name, modelSchema.parse({}), endpoint);
}

export function runsInParts({ cooperative, split_batch }: Model): boolean {
  return cooperative !== undefined || split_batch;
}

export function isOpenAiStyle(endpoint: string): boolean {
  return endpoint.startsWith("http://");
}

function resolveModel(name: string, { approved_variants, ...entry }: ModelEntry, endpoint: string): Model {
  const variants = (entry.variants ?? [{ id: "main", preprocess_us: 0 }])
    .map((variant: VariantEntry): Variant => ({ ...variant, backend_model: variant.backend_model ?? name }));
  const approved = approved_variants?.map((id) => variants.find((variant) => variant.id === id)!) ?? variants;
  return { ...entry, name, endpoint: entry.backend_endpoint?.replace(/\/$/, "") ?? endpoint, variants, approved };
}
