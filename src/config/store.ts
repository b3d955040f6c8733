/** The profile store: what `profile` and `calibrate` measured, in a file beside the config. */
import { stringify } from "yaml";
import * as z from "zod";
import type { Model, Variant } from "./config.ts";
import { besideConfig, lock } from "./lock.ts";
import { type Profile, profileSchema } from "./profile.ts";
import { count, name } from "./values.ts";
import { ConfigError, parseYaml, readText } from "./yaml_file.ts";

const STORE_VERSION = 1;
/** A writer holds the lock for one read and one write, so this long a wait means that it is stuck. */
const LOCK_WAIT_MS = 10_000;

const storeSchema = z.strictObject({
  version: z.literal(STORE_VERSION),
  /** By model, then by variant. */
  models: z.record(name, z.record(name, profileSchema)).default({}),
  calibration: z.strictObject({
    recorded_at: z.string().optional(),
    /** A later profile found the accelerator divided up in another way. */
    outdated: z.boolean().optional(),
    slots: count.max(64),
    slowdowns: z.array(z.strictObject({ model: name, beside: name, factor: z.number().min(1) })).default([]),
  }).optional(),
});

export type Store = z.output<typeof storeSchema>;
export type Calibration = NonNullable<Store["calibration"]>;

/** `profiles` holds measurements that someone asked for; `learned` holds what `serve` saw of its traffic. */
export type StoreKind = "profiles" | "learned";

const HEADINGS: Record<StoreKind, string> = {
  profiles: "# Written by vig profile and vig calibrate. It wins over a profile in the config.\n",
  learned: "# Written by vig serve: runtimes seen in traffic, used after a restart where there is no profile.\n",
};

export function storePath(configPath: string, kind: StoreKind = "profiles"): string {
  return besideConfig(configPath, `.${kind}.yaml`);
}

export function emptyStore(): Store {
  return { version: STORE_VERSION, models: {} };
}

/** A missing file is an empty store. Throws a `ConfigError` for one that is damaged or of another version. */
export async function readStore(configPath: string, kind: StoreKind = "profiles"): Promise<Store> {
  const path = storePath(configPath, kind);
  try {
    return parseYaml(await readText(path), path, storeSchema);
  } catch (error) {
    if (error instanceof ConfigError && error.cause instanceof Deno.errors.NotFound) return emptyStore();
    throw error;
  }
}

/** Reads, changes and atomically replaces the store under a lock, so that runs at the same time lose nothing. */
export async function updateStore(configPath: string, change: (store: Store) => void): Promise<void> {
  using _held = await lock(`${storePath(configPath)}.lock`, LOCK_WAIT_MS);
  const store = await readStore(configPath);
  change(store);
  await writeStore(configPath, "profiles", store);
}

export async function writeStore(configPath: string, kind: StoreKind, store: Store): Promise<void> {
  const { default: writeFileAtomic } = await import("write-file-atomic");
  const text = stringify(storeSchema.parse(store), { aliasDuplicateObjects: false, lineWidth: 0 });
  await writeFileAtomic(storePath(configPath, kind), HEADINGS[kind] + text);
}

export function storedProfile(store: Store, model: Model, variant: Variant): Profile | undefined {
  const variants = Object.hasOwn(store.models, model.name) ? store.models[model.name] : {};
  return Object.hasOwn(variants, variant.id) ? variants[variant.id] : undefined;
}

/** The store wins over the config. */
export function profileOf(store: Store, model: Model, variant: Variant): Profile | undefined {
  return storedProfile(store, model, variant) ?? variant.profile;
}

export function setProfile(store: Store, model: Model, variant: Variant, profile: Profile): void {
  store.models = { ...store.models, [model.name]: { ...store.models[model.name], [variant.id]: profile } };
}
