/** Whether a profile still applies: its fingerprint and manifest against what can be seen now. */
import { type Manifest, MANIFEST_REVISION, type Profile } from "../config/profile.ts";

/** `invalid` is a contradiction. `unverified` is a gap: something is unknown, then or now. */
export type Verdict = "verified" | "unverified" | "invalid" | "missing";

/** These say what was measured, on what. */
const IDENTITY_FIELDS = [
  "artifact.digest",
  "artifact.bytes",
  "artifact.versions",
  "runtime.server",
  "runtime.server_version",
  "runtime.platform",
  "runtime.library_version",
  "device.name",
  "device.compute_capability",
  "device.memory_mib",
  "device.driver",
  "device.power_mode",
  "resources.partition",
  "resources.instances",
  "resources.rate_limiter",
] as const;

/** These name an operating point of the same model, so a difference is reported and invalidates nothing. */
const CONDITION_FIELDS = [
  "measurement.dataset",
  "measurement.batch_size",
  "measurement.concurrency",
  "measurement.warmup",
  "measurement.independent_runs",
  "measurement.period_ms",
] as const;

/** Upper limits, which differ only when they are exceeded. */
const VALIDITY_FIELDS = [
  "validity.max_concurrent_models",
  "validity.max_occupancy_pct",
  "validity.max_input_kib",
] as const;

const COMPARED_FIELDS: Field[] = [...IDENTITY_FIELDS, "fingerprint"];

export const MANIFEST_FIELDS = [
  ...IDENTITY_FIELDS,
  ...CONDITION_FIELDS,
  ...VALIDITY_FIELDS,
  "artifact.source",
  "measurement.live_samples",
  "measurement.input",
  "measurement.shapes",
] as const;

export type Field = typeof MANIFEST_FIELDS[number] | "fingerprint";
export type Value = string | number | boolean | (string | number)[];

/** What is known, by field. What is unknown is absent. */
export type Facts = Partial<Record<Field, Value>>;

export interface Difference {
  field: Field;
  recorded: Value;
  now: Value;
}

export interface Assessment {
  verdict: Verdict;
  contradictions: Difference[];
  /** Identity fields that are unknown on either side. */
  unknown: Field[];
  /** Differences in how it was measured and where it claims to hold. */
  conditions: Difference[];
}

/** A profile without a manifest is of revision 1, in which all but the fingerprint is unknown. */
export function recordedFacts({ fingerprint, manifest }: Profile): Facts {
  const facts: Facts = { fingerprint: fingerprint?.toLowerCase() };
  if (manifest?.revision !== MANIFEST_REVISION) return known(facts);
  for (const field of MANIFEST_FIELDS) {
    const [block, key] = field.split(".");
    facts[field] = (manifest[block as keyof Manifest] as Record<string, Value> | undefined)?.[key];
  }
  return known(facts);
}

/** `seen` is what vig observes; `stated` is what the operator says of the present, and wins. */
export function assess(profile: Profile | undefined, seen: Facts, stated: Facts = {}): Assessment {
  if (!profile) return { verdict: "missing", contradictions: [], unknown: [], conditions: [] };
  const recorded = recordedFacts(profile);
  const pair = (field: Field): Partial<Difference> => {
    if (stated[field] !== undefined) return { field, recorded: recorded[field], now: stated[field] };
    // Where the operator overruled an observation, only a change in that observation says anything.
    return { field, recorded: profile.manifest?.declared?.[field] ?? recorded[field], now: seen[field] };
  };
  const identity = COMPARED_FIELDS.map(pair);
  const differing = identity.filter(isKnown).filter(differs);
  // Other weights mostly have another size, which is no second finding.
  const contradictions = differing.filter(({ field }) =>
    field !== "artifact.bytes" || differing[0].field !== "artifact.digest"
  );
  const unknown = identity.filter((found) => !isKnown(found)).map(({ field }) => field!);
  return {
    verdict: contradictions.length ? "invalid" : unknown.length ? "unverified" : "verified",
    contradictions,
    unknown,
    conditions: [
      ...CONDITION_FIELDS.map(pair).filter(isKnown).filter(differs),
      ...VALIDITY_FIELDS.map(pair).filter(isKnown).filter(({ recorded, now }) => now > recorded),
    ],
  };
}

/** Whether two sightings are of different things. */
export function contradict(before: Facts, after: Facts): boolean {
  return COMPARED_FIELDS.map((field) => ({ field, recorded: before[field], now: after[field] }))
    .some((pair) => isKnown(pair) && differs(pair));
}

/** Without the unknown ones, so that spreading the result overwrites nothing with them. */
export function known(facts: Facts): Facts {
  return Object.fromEntries(Object.entries(facts).filter(([, value]) => value !== undefined && value !== ""));
}

function isKnown(found: Partial<Difference>): found is Difference {
  return found.recorded !== undefined && found.now !== undefined;
}

function differs({ field, recorded, now }: Difference): boolean {
  const text = (value: Value): string =>
    field === "artifact.digest" ? String(value).toLowerCase().replace(/^sha256:/, "") : String(value);
  return text(recorded) !== text(now);
}
