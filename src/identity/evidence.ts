/** Joins the stores and the environment into what the core plans with. */
import type { Config, Model } from "../config/config.ts";
import type { Knowledge } from "../config/core_spec.ts";
import type { Profile } from "../config/profile.ts";
import { emptyStore, profileOf, readStore, type Store, storedProfile } from "../config/store.ts";
import type { QuantumCost } from "../core/spec.ts";
import { elementBytes, elementCount } from "../oip/tensors.ts";
import { Environment, type Target } from "./environment.ts";
import { type Interchange, interchange, meaningTag, type Signature } from "./meaning.ts";
import { assess, type Assessment, type Facts, known } from "./verdict.ts";

export class Evidence implements Knowledge {
  store: Store = emptyStore();
  /** Runtimes from an earlier `serve`, which stand in where there is no profile. */
  learned: Store = emptyStore();
  /** What the operator says of the present. */
  stated: Facts = {};

  constructor(readonly environment: Environment) {}

  get slots(): number | undefined {
    return this.store.calibration?.slots;
  }

  variant(model: Model, variant: Target["variant"]): ReturnType<NonNullable<Knowledge["variant"]>> {
    const target = { model, variant };
    const signature = this.#signature(target);
    const choice = signature && this.interchange(model).state === "same";
    return {
      profile: this.planned(target),
      contradicted: this.assess(target).verdict === "invalid",
      meaning: choice ? meaningTag(variant, signature) : undefined,
    };
  }

  model(model: Model): { stateful?: boolean; cost?: QuantumCost } {
    const cost = this.planned({ model, variant: model.approved[0] })?.cost;
    return {
      stateful: model.approved.some((variant) => this.environment.sighting({ model, variant }).described?.stateful),
      cost: cost && { baseMs: cost.base_us / 1000, unitMs: cost.unit_us / 1000, contextMs: cost.context_us / 1000 },
    };
  }

  slowdown(model: Model, beside: Model): number | undefined {
    return this.store.calibration?.slowdowns.find((pair) => pair.model === model.name && pair.beside === beside.name)
      ?.factor;
  }

  profile({ model, variant }: Target): Profile | undefined {
    return profileOf(this.store, model, variant);
  }

  /** The profile, or else the learned runtime unless that was learned on something else. */
  planned(target: Target): Profile | undefined {
    const learned = storedProfile(this.learned, target.model, target.variant);
    const applies = learned && assess(learned, this.environment.facts(target)).verdict !== "invalid";
    return this.profile(target) ?? (applies ? learned : undefined);
  }

  assess(target: Target): Assessment {
    const seen = { ...this.environment.facts(target), ...this.#conditions(target) };
    return assess(this.profile(target), seen, this.stated);
  }

  interchange(model: Model): Interchange {
    return interchange(
      { approved: model.approved, stateful: model.stateful ?? this.model(model).stateful },
      (variant) => this.#signature({ model, variant }),
    );
  }

  /** A server that is merely slow to answer still has its model. After any other failure it may hold another. */
  #signature(target: Target): Signature | undefined {
    const { described, error } = this.environment.sighting(target);
    return !error || error.reason === "backend_timeout" ? described?.metadata : undefined;
  }

  /** In slots, if every frame ran on its model's first approved variant. */
  #load(): number {
    return this.environment.config.models.reduce((sum, model) => {
      const { streams, period_ms = Infinity } = model.contract;
      return sum + streams * (this.profile({ model, variant: model.approved[0] })?.p50_us ?? 0) / 1000 / period_ms;
    }, 0);
  }

  #conditions(target: Target): Facts {
    const slots = this.environment.config.backend.slots ?? this.slots ?? 1;
    const claimed = this.profile(target)?.manifest?.validity?.max_occupancy_pct;
    const inputs = this.environment.sighting(target).described?.metadata.inputs ?? [];
    const leastBytes = inputs.reduce(
      (sum, { datatype, shape }) => sum + elementCount(shape.map(Math.abs)) * (elementBytes(datatype) ?? 0),
      0,
    );
    return known({
      "measurement.period_ms": target.model.contract.period_ms,
      "measurement.batch_size": target.model.workload.rows,
      "validity.max_concurrent_models": slots,
      "validity.max_occupancy_pct": claimed && Math.round(100 * this.#load() / slots),
      "validity.max_input_kib": Math.floor(leastBytes / 1024),
    });
  }
}

export function storedCost({ baseMs, unitMs, contextMs }: QuantumCost): NonNullable<Profile["cost"]> {
  // A token of context can cost less than a microsecond.
  return {
    base_us: toMicroseconds(baseMs),
    unit_us: toMicroseconds(unitMs),
    context_us: Math.round(contextMs * 1e5) / 100,
  };
}

export function toMicroseconds(ms: number): number {
  return Math.round(ms * 1000);
}

/** What the files beside a config say, with no look at the backend. Throws if the profile store is damaged. */
export async function storedEvidence(config: Config): Promise<Evidence> {
  const evidence = new Evidence(new Environment(config));
  evidence.learned = await readLearned(config);
  evidence.store = await readStore(config.path);
  return evidence;
}

/** Only a head start, which `serve` soon writes anew: a damaged file counts as none. */
export function readLearned(config: Config): Promise<Store> {
  return readStore(config.path, "learned").catch(emptyStore);
}
