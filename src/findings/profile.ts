/** What to say about a variant's profile. */
import { type Config, isOpenAiStyle } from "../config/config.ts";
import { storePath } from "../config/store.ts";
import { CONTRADICTION_POINTS } from "../core/runtime.ts";
import type { Target } from "../identity/environment.ts";
import type { Evidence } from "../identity/evidence.ts";
import type { Difference, Field, Verdict } from "../identity/verdict.ts";
import { messageOf } from "../oip/status.ts";
import { commandFor } from "./command.ts";
import type { Finding } from "./finding.ts";

/** Fields whose values mean nothing to a reader, and what a change in each means. */
const HASHES: Partial<Record<Field, string>> = {
  "artifact.digest": "the model's files have changed",
  fingerprint: "the server, or the model's versions, platform or tensors, have changed",
};

/** The margin that planning starts with. */
export function marginPercent({ backend }: Config, verdict: Verdict): number {
  return backend.safety_margin_percent + (verdict === "invalid" ? CONTRADICTION_POINTS : 0);
}

/** Always one finding of each id, so that one with status `ok` can end an earlier warning. */
export function profileFindings(evidence: Evidence, target: Target): Finding[] {
  const { model, variant } = target;
  const subject = { model: model.name, variant: variant.id };
  const { config } = evidence.environment;
  const unprofiled = Object.keys(evidence.store.models).length === 0;
  const refresh = commandFor(config, "profile", "--model", model.name);
  const { conditions } = evidence.assess(target);
  const fixes: Partial<Record<Field, string>> = {
    "validity.max_concurrent_models": commandFor(config, "calibrate"),
    "validity.max_occupancy_pct": `lower the load, or drop that limit with ${refresh} --forget`,
  };
  const problem = evidence.environment.artifactProblem(target);
  return [
    {
      id: "profile",
      ...subject,
      ...verdictWording(evidence, target, unprofiled ? commandFor(config, "profile") : refresh),
    },
    {
      id: "profile_conditions",
      ...subject,
      ...conditions.length
        ? {
          status: "warn",
          message: `runs under other conditions than it was measured in; the profile stays in force\n${
            conditions.map(differenceText).join("\n")
          }`,
          fix: fixes[conditions.at(-1)!.field] ?? refresh,
        }
        : { status: "ok", message: "no known difference from the conditions it was measured in" },
    },
    {
      id: "artifact",
      ...subject,
      ...problem
        ? {
          status: "warn",
          message: `its files cannot be hashed, so swapped weights would go unnoticed: ${problem}`,
          fix: `make backend.model_repository the readable folder that holds ${variant.backend_model}/`,
        }
        : { status: "ok", message: "its files can be hashed" },
    },
  ];
}

export function storeFinding(config: Config, error?: unknown): Finding {
  if (error === undefined) return { id: "store", status: "ok", message: "the profile store is readable" };
  return {
    id: "store",
    status: "warn",
    message: `the profile store cannot be used\n${messageOf(error)}`,
    fix: `mend or delete ${storePath(config.path)}, then run ${commandFor(config, "profile")}`,
  };
}

function verdictWording(evidence: Evidence, target: Target, fix: string): Omit<Finding, "id"> {
  const { config } = evidence.environment;
  const { verdict, contradictions, unknown } = evidence.assess(target);
  const profile = evidence.planned(target);
  const ms = (us: number): string => (us / 1000).toFixed(1);
  const figures = profile && `p50 ${ms(profile.p50_us)} ms, p99 ${ms(profile.p99_us)} ms`;
  if (verdict === "missing") {
    const source = figures ? `starts from what an earlier serve learned (${figures})` : "is learned from traffic";
    const message = `has no profile, so its runtime ${source}`;
    // A whole generation takes as long as its request says, so `profile` has nothing to measure.
    const measurable = target.model.cooperative || !isOpenAiStyle(target.model.endpoint);
    return measurable ? { status: "warn", message, fix } : { status: "ok", message };
  }
  if (verdict === "verified") return { status: "ok", message: `profile is verified: ${figures}` };
  if (verdict === "invalid") {
    const day = profile?.manifest?.recorded_at?.slice(0, 10);
    const lines = [
      `profile${day ? ` of ${day}` : ""} is invalid: ${contradictions.map(differenceText).join("\n")}`,
      `planning starts with a ${
        marginPercent(config, verdict)
      } % margin instead of ${config.backend.safety_margin_percent} %`,
    ];
    return { status: "warn", message: lines.join("\n"), fix };
  }
  if (!profile?.fingerprint) {
    const message = `profile is unverified: it has no fingerprint to check (${figures}); the margin is unchanged`;
    return { status: "warn", message, fix };
  }
  // Some gaps are there on nearly every machine, and a warning that always comes is soon ignored.
  const hint = config.backend.model_repository ? "" : "; backend.model_repository would let vig see swapped weights";
  return {
    status: "ok",
    message: `profile is unverified, and nothing contradicts it: ${figures}\nunknown: ${summary(unknown)}${hint}`,
  };
}

function differenceText({ field, recorded, now }: Difference): string {
  return `${field} differs (${HASHES[field] ?? `was ${recorded}, now ${now}`})`;
}

/** A block of which three or more fields are unknown is named as a whole. */
function summary(fields: Field[]): string {
  const blocks = Map.groupBy(fields, (field) => field.split(".")[0]);
  return [...blocks].flatMap(([block, members]) => members.length > 2 ? [block] : members).join(", ");
}
