/** Keeps what the core learns about variants without a profile, so that a restart does not begin from nothing. */
import type { Profile } from "../config/profile.ts";
import { setProfile, type Store, storedProfile, writeStore } from "../config/store.ts";
import { type Evidence, storedCost, toMicroseconds } from "../identity/evidence.ts";
import { buildManifest } from "../identity/manifest.ts";
import type { Gateway } from "./gateway.ts";

/** Spares the flash memory of a robot: only a first figure is written sooner than this after the last write. */
const REWRITE_MS = 300_000;
/** A smaller change is made up for within a few runs. */
const NOTABLE_RATIO = 1.1;
/** The catalog's bound on unnamed models holds for one run; this one holds across them. */
const MAX_MODELS = 512;

export class Learned {
  #saved: Store;
  #savedMs = -Infinity;

  constructor(private readonly gateway: Gateway, private readonly evidence: Evidence) {
    this.#saved = evidence.learned;
  }

  /** Writes the file if that is worth it. `leaving`: no later call will come. */
  async save(leaving = false): Promise<void> {
    const { catalog, config, governor } = this.gateway;
    // Ungoverned calls wait in the backend's queue, so their times are no runtimes.
    if (governor.spec.observe) return;
    const mayRewrite = leaving || performance.now() - this.#savedMs > REWRITE_MS;
    const next = { ...this.#saved };
    for (const [index, { variants, cost }] of governor.scheduler.view(performance.now()).models.entries()) {
      const model = catalog.models[index];
      for (const [position, { p50Ms = 0, p99Ms = p50Ms, samples }] of variants.entries()) {
        const target = { model, variant: model.approved[position] };
        const quanta = position === 0 && cost?.samples ? cost : undefined;
        if ((samples === 0 && !quanta) || this.evidence.profile(target)) continue;
        const wholeMs = p50Ms || (quanta ? quanta.baseMs + quanta.unitMs : 0);
        const figures = {
          p50_us: toMicroseconds(wholeMs),
          p99_us: toMicroseconds(Math.max(p99Ms, wholeMs)),
          samples,
          cost: quanta && storedCost(quanta),
        };
        const before = storedProfile(next, model, target.variant);
        if (before && !(mayRewrite && differsNotably(before, figures))) continue;
        const facts = this.evidence.environment.facts(target);
        const identity = { fingerprint: facts.fingerprint?.toString(), manifest: buildManifest(facts, {}, new Date()) };
        setProfile(next, model, target.variant, { ...figures, ...identity });
      }
    }
    if (next.models === this.#saved.models) return;
    next.models = Object.fromEntries(Object.entries(next.models).slice(-MAX_MODELS));
    [this.#saved, this.#savedMs] = [next, performance.now()];
    await writeStore(config.path, "learned", next);
  }
}

function differsNotably(a: Profile, b: Profile): boolean {
  return [[a.p50_us, b.p50_us], [a.p99_us, b.p99_us], [a.cost?.unit_us ?? 0, b.cost?.unit_us ?? 0]]
    .some((pair) => Math.max(...pair) > Math.min(...pair) * NOTABLE_RATIO);
}
