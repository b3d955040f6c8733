/** Writes down what a measurement was made on: what vig saw, overruled by what the operator declared. */
import { type Manifest, MANIFEST_REVISION, type Profile } from "../config/profile.ts";
import { type Facts, type Field, known, MANIFEST_FIELDS, recordedFacts, type Value } from "./verdict.ts";

/** The flags that tell what the protocol cannot, by commander's name for each. */
const DECLARABLE = {
  device: "device.name",
  computeCapability: "device.compute_capability",
  deviceMemoryMib: "device.memory_mib",
  driver: "device.driver",
  powerMode: "device.power_mode",
  libraryVersion: "runtime.library_version",
  partition: "resources.partition",
  instances: "resources.instances",
  rateLimiter: "resources.rate_limiter",
  dataset: "measurement.dataset",
} as const satisfies Record<string, Field>;

export type Declarations = Partial<Record<keyof typeof DECLARABLE, string | number>>;

export function statedFacts(flags: Declarations): Facts {
  const entries = Object.entries(DECLARABLE).map(([flag, field]) => [field, flags[flag as keyof Declarations]]);
  return known(Object.fromEntries(entries));
}

/**
 * What the operator said in `previous`, which a refresh keeps. A manifest that does not list its declarations was
 * written by hand: of that one, whatever vig cannot see for itself is kept.
 */
export function declaredIn(previous: Profile | undefined, seen: Facts): Facts {
  if (!previous) return {};
  const recorded = recordedFacts(previous);
  const listed = previous.manifest?.declared;
  const fields: Field[] = [
    ...Object.values(DECLARABLE),
    "measurement.input",
    "measurement.shapes",
    "validity.max_occupancy_pct",
  ];
  const declared = fields.filter((field) => listed ? field in listed : seen[field] === undefined);
  return known(Object.fromEntries(declared.map((field) => [field, recorded[field]])));
}

export function buildManifest(seen: Facts, declared: Facts, recordedAt: Date): Manifest {
  const facts = { ...known(seen), ...declared };
  const blocks: Record<string, Record<string, Value>> = {};
  for (const field of MANIFEST_FIELDS) {
    const [block, key] = field.split(".");
    if (facts[field] !== undefined) (blocks[block] ??= {})[key] = facts[field];
  }
  return {
    revision: MANIFEST_REVISION,
    recorded_at: recordedAt.toISOString(),
    ...blocks,
    declared: Object.fromEntries(
      Object.keys(declared).map((field) => [field, seen[field as Field] as string | number | undefined ?? null]),
    ),
  };
}
