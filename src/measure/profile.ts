/** `vig profile` and `vig calibrate`: measure, and replace the store only if nothing failed. */
import type { Config, Model } from "../config/config.ts";
import type { Profile } from "../config/profile.ts";
import { type Calibration, profileOf, readStore, setProfile, storePath, updateStore } from "../config/store.ts";
import { suggestion } from "../config/yaml_file.ts";
import { commandFor } from "../findings/command.ts";
import { Environment, type Target, targetsOf } from "../identity/environment.ts";
import { type Declarations, declaredIn, statedFacts } from "../identity/manifest.ts";
import { contradict, type Facts, recordedFacts } from "../identity/verdict.ts";
import { messageOf, statusOf } from "../oip/status.ts";
import { calibrate } from "./calibrate.ts";
import { checkInputFlags, inputFacts, type InputFlags } from "./probe_inputs.ts";
import { openSession, type Session } from "./session.ts";
import { type Measured, measureVariant, type Subject, Unmeasurable } from "./variant_profile.ts";

export interface ProfileOptions extends Declarations, InputFlags {
  /** Default: all. */
  model?: string[];
  samples?: number;
  /** Default true. */
  hardwareProbe?: boolean;
  /** Drop what earlier runs declared. */
  forget?: boolean;
  calibrate?: boolean;
  /** Told what is going on, many times a second. */
  progress?(text: string): void;
}

interface Named {
  model: string;
  variant: string;
}

export interface ProfileReport {
  /** The file that was replaced. Absent where it is untouched. */
  store?: string;
  through: "serve" | "private";
  profiles: (Named & Profile & { notes: string[] })[];
  /** These keep the profile that they had. */
  skipped: (Named & { reason: string })[];
  failures: (Partial<Named> & { reason: string })[];
  calibration?: Calibration;
}

/** Throws where it cannot begin. What goes wrong later is in the report. */
export async function runProfile(config: Config, options: ProfileOptions = {}): Promise<ProfileReport> {
  const models = selected(config, options.model);
  await using session = await openSession(config, () => options.progress?.("waiting for another vig profile to end"));
  if (options.calibrate && session.shared) {
    throw new Error(
      "vig serve is running on this config, and calibrate must overload the accelerator on purpose.\n" +
        `Stop serve first. ${commandFor(config, "profile")} is safe while it runs.`,
    );
  }
  const run = new Run(config, session, options);
  const subjects = await run.identify(models);
  for (const subject of subjects) await run.measure(subject);
  if (options.calibrate) await run.calibrate(subjects);
  await run.store();
  return run.report;
}

function selected({ models, path }: Config, names?: string[]): Model[] {
  const all = models.map(({ name }) => name);
  if (all.length === 0) throw new Error(`${path} names no models`);
  const unknown = names?.find((name) => !all.includes(name));
  if (unknown !== undefined) throw new Error(`${path} has no model "${unknown}"${suggestion(unknown, all)}`);
  return models.filter(({ name }) => names?.includes(name) ?? true);
}

function named({ model, variant }: Target): Named {
  return { model: model.name, variant: variant.id };
}

/** The facts that decide how much runs at once. */
function sharing(profile: Profile): Facts {
  return Object.fromEntries(
    Object.entries(recordedFacts(profile)).filter(([f]) => /^(resources|device\.name)/.test(f)),
  );
}

class Run {
  readonly report: ProfileReport;
  readonly #environment: Environment;
  readonly #measured = new Map<Subject, Measured>();

  constructor(
    private readonly config: Config,
    private readonly session: Session,
    private readonly options: ProfileOptions,
  ) {
    this.#environment = new Environment(config);
    this.report = { through: session.shared ? "serve" : "private", profiles: [], skipped: [], failures: [] };
  }

  async identify(models: Model[]): Promise<Subject[]> {
    const { options, report } = this;
    const environment = this.#environment;
    const store = await readStore(this.config.path);
    const targets = targetsOf(models);
    options.progress?.("asking the backend and hashing the models");
    await Promise.all([
      this.session.look(environment, targets),
      options.hardwareProbe !== false && environment.probe(),
    ]);

    const subjects = targets.flatMap((target): Subject[] => {
      const { model, variant } = target;
      const { described, error } = environment.sighting(target);
      const approved = model.approved.includes(variant);
      if (!described || (!approved && this.session.shared)) {
        const reason = error?.message ?? "it is not approved, so a running serve never runs it";
        (approved ? report.failures : report.skipped).push({ ...named(target), reason });
        return [];
      }
      const [seen, previous] = [environment.facts(target), profileOf(store, model, variant)];
      const declared = {
        ...options.forget ? {} : declaredIn(previous, seen),
        ...statedFacts(options),
        ...inputFacts(options, model, described.metadata),
      };
      return [{ model, variant, described, seen, declared, previous }];
    });
    if (report.failures.length) return [];
    checkInputFlags(options, models, subjects.flatMap(({ described }) => described.metadata.inputs));
    return subjects;
  }

  async measure(subject: Subject): Promise<void> {
    const { meter, shared } = this.session;
    const label = `${subject.model.name}/${subject.variant.id}`;
    const progress = (done: number, wanted: number): void => this.options.progress?.(`${label}  ${done} of ${wanted}`);
    this.options.progress?.(label);
    try {
      const measured = await measureVariant(subject, { meter, shared, samples: this.options.samples, progress });
      const unhashed = this.#environment.artifactProblem(subject);
      if (unhashed) measured.notes.push(`has no artifact digest: ${unhashed}`);
      this.#measured.set(subject, measured);
      this.report.profiles.push({ ...named(subject), ...measured.profile, notes: measured.notes });
    } catch (error) {
      // A probe that waited in vain never reached the backend.
      const noRoom = shared && statusOf(error).reason === "deadline";
      const reason = noRoom ? "the planner had no room for it; measure it while the robot rests" : messageOf(error);
      const list = noRoom || error instanceof Unmeasurable ? this.report.skipped : this.report.failures;
      list.push({ ...named(subject), reason });
    }
  }

  async calibrate(subjects: Subject[]): Promise<void> {
    if (this.report.failures.length) return;
    const fallbacks = subjects.filter(({ model, variant }) => variant === model.approved[0]);
    try {
      this.report.calibration = await calibrate(fallbacks, this.session.meter, this.options.progress);
    } catch (error) {
      this.report.failures.push({ reason: `calibration failed: ${messageOf(error)}` });
    }
  }

  async store(): Promise<void> {
    const { report } = this;
    const subjects = [...this.#measured.keys()];
    if (report.failures.length || subjects.length === 0) return;
    await this.session.checkStillAlone();
    await this.session.look(this.#environment, subjects);
    for (const subject of subjects.filter((subject) => contradict(subject.seen, this.#environment.facts(subject)))) {
      report.failures.push({ ...named(subject), reason: "it changed while it was measured" });
    }
    if (report.failures.length) return;
    await updateStore(this.config.path, (store) => {
      const calibration = store.calibration = report.calibration ?? store.calibration;
      for (const [{ model, variant, previous }, { profile }] of this.#measured) {
        setProfile(store, model, variant, profile);
        if (!calibration?.slowdowns.some((pair) => pair.model === model.name)) continue;
        profile.manifest!.validity = { ...profile.manifest!.validity, max_concurrent_models: calibration.slots };
        if (!report.calibration && previous && contradict(sharing(previous), sharing(profile))) {
          calibration.outdated = true;
        }
      }
    });
    report.store = storePath(this.config.path);
  }
}
