/** Runs every check on a config. It changes nothing, and sends no inference. */
import { loadConfig } from "../config/config.ts";
import { coreSpec } from "../config/core_spec.ts";
import { readStore } from "../config/store.ts";
import { ConfigError } from "../config/yaml_file.ts";
import { commandFor } from "../findings/command.ts";
import { type Finding, findingKey } from "../findings/finding.ts";
import { minRuntimeFindings } from "../findings/min_runtime.ts";
import { marginPercent, profileFindings, storeFinding } from "../findings/profile.ts";
import { quantaFindings } from "../findings/quanta.ts";
import { variantFinding } from "../findings/variants.ts";
import { Environment, type Target, targetsOf } from "../identity/environment.ts";
import { Evidence, readLearned } from "../identity/evidence.ts";
import { type Declarations, statedFacts } from "../identity/manifest.ts";
import type { Field, Verdict } from "../identity/verdict.ts";
import { messageOf } from "../oip/status.ts";
import { assumingEqualSignatures } from "../sim/scene.ts";
import { checkCapacity } from "./capacity.ts";
import { checkConfig } from "./config.ts";

/** From the start, by when the search for remedies ends, so that the answer comes within 5 s beside a hung server. */
const REMEDIES_UNTIL_MS = 4000;
/** Where hashing alone took longer than that, the search still gets this much. */
const LEAST_REMEDIES_MS = 500;
/** How long hashing goes on once a server is known to be away. */
const LAST_HASHING_MS = 500;

export interface DoctorOptions extends Declarations {
  /** Only files are read: no server and no hardware is asked. */
  offline?: boolean;
  /** Default true. */
  hardwareProbe?: boolean;
}

export interface Diagnosis {
  result: "READY" | "READY_WITH_WARNINGS" | "NOT_READY";
  checks: Finding[];
  profiles: ProfileLine[];
}

export interface ProfileLine {
  model: string;
  variant: string;
  verdict: Verdict;
  differing: Field[];
  /** Why an `unverified` one is not verified. */
  unknown: Field[];
  margin_percent: number;
  p50_us?: number;
  p99_us?: number;
}

export async function diagnose(configPath: string, options: DoctorOptions = {}): Promise<Diagnosis> {
  const startMs = performance.now();
  const config = await loadConfig(configPath).catch((error: unknown) => configFinding(error));
  if ("id" in config) return { result: "NOT_READY", checks: [config], profiles: [] };

  const evidence = new Evidence(new Environment(config));
  evidence.stated = statedFacts(options);
  const stored = await loadStores(evidence);
  const [backend, live] = await gather(evidence, options);

  const targets = targetsOf(config.models);
  const knowledge = options.offline ? assumingEqualSignatures(evidence) : evidence;
  const untilMs = Math.max(startMs + REMEDIES_UNTIL_MS, performance.now() + LEAST_REMEDIES_MS);
  const own = [
    ...checkConfig(config),
    ...backend,
    ...stored,
    ...withoutRepeatedGaps(targets.flatMap((target) => profileChecks(evidence, target))),
    ...config.models.filter(({ approved }) => approved.length > 1)
      .map((model) => variantFinding(model, evidence.interchange(model))),
    ...slotChecks(evidence),
    ...await checked("min_runtime", () => minRuntimeFindings(config, knowledge)),
    ...await checked("capacity", () => checkCapacity(config, knowledge, untilMs)),
    ...await checked("quantum_room", () => quantaFindings(config, coreSpec(config, knowledge))),
  ];
  const said = new Set(own.filter(({ status }) => status !== "ok").map(findingKey));
  const checks = [...own, ...live.filter((finding) => !said.has(findingKey(finding)))];
  const has = (status: Finding["status"]): boolean => checks.some((check) => check.status === status);
  return {
    result: has("fail") ? "NOT_READY" : has("warn") ? "READY_WITH_WARNINGS" : "READY",
    checks,
    profiles: targets.map((target) => profileLine(evidence, target)),
  };
}

function configFinding(error: unknown): Finding {
  const absent = error instanceof ConfigError && error.cause instanceof Deno.errors.NotFound;
  const fix = absent ? "name the config with -c, or write one with vig init --endpoint HOST:PORT" : "correct the file";
  return { id: "config", status: "fail", message: messageOf(error), fix };
}

/** A check that crashes is a finding, and the others still run. */
async function checked(id: string, check: () => Finding[] | Promise<Finding[]>): Promise<Finding[]> {
  try {
    return await check();
  } catch (error) {
    return [{ id, status: "warn", message: `this check broke: ${messageOf(error)}`, fix: "please report it" }];
  }
}

async function loadStores(evidence: Evidence): Promise<Finding[]> {
  const { config } = evidence.environment;
  evidence.learned = await readLearned(config);
  try {
    evidence.store = await readStore(config.path);
    return [];
  } catch (error) {
    return [storeFinding(config, error)];
  }
}

/** Looks at the servers, the model files, the hardware and a running `serve`, all at once. */
async function gather({ environment }: Evidence, options: DoctorOptions): Promise<[Finding[], Finding[]]> {
  const { config } = environment;
  const giveUp = new AbortController();
  const hashing = environment.readArtifacts(targetsOf(config.models), { signal: giveUp.signal }).catch(() => {});
  if (options.offline) return await hashing.then(() => [[], []]);
  const [backend, serve] = await Promise.all([
    checked("backend", async () => (await import("./backend.ts")).checkBackend(environment)),
    checked("serve", async () => (await import("./serve.ts")).checkServe(config)),
    options.hardwareProbe !== false && environment.probe(),
  ]);
  // Without its server the answer is no whatever the files hold, and must not wait for gigabytes.
  const away = backend.some(({ id, status }) => id === "backend" && status === "fail");
  const timer = away ? setTimeout(() => giveUp.abort(), LAST_HASHING_MS) : undefined;
  await hashing;
  clearTimeout(timer);
  return [backend, serve];
}

/** Of a variant that may not run, only a contradiction is worth a line. */
function profileChecks(evidence: Evidence, target: Target): Finding[] {
  const approved = target.model.approved.includes(target.variant);
  if (!approved && evidence.assess(target).verdict !== "invalid") return [];
  return profileFindings(evidence, target).filter(({ id, status }) => id === "profile" || status !== "ok");
}

/** What is unknown is mostly the same for every variant, and is said for the first. */
function withoutRepeatedGaps(findings: Finding[]): Finding[] {
  let last: string | undefined;
  return findings.map((finding) => {
    const [verdict, gaps] = finding.message.split("\n");
    if (finding.status !== "ok") return finding;
    const repeated = gaps === last;
    last = gaps;
    return repeated ? { ...finding, message: verdict } : finding;
  });
}

function slotChecks({ environment: { config }, store: { calibration } }: Evidence): Finding[] {
  if (!calibration) return [];
  const { slots = calibration.slots } = config.backend;
  const measured = `calibrate found that ${
    calibration.slots > 1 ? `${calibration.slots} inferences run` : "one inference runs"
  } at a time`;
  const fix = commandFor(config, "calibrate");
  if (calibration.outdated) {
    return [{
      id: "slots",
      status: "warn",
      message: `${measured}, but the device or its instances have changed since`,
      fix,
    }];
  }
  if (slots !== calibration.slots) {
    const cost = slots > calibration.slots
      ? "protected work may queue inside the backend"
      : "vig may be slower than a direct call";
    const message = `${measured}, but backend.slots is ${slots}: ${cost}`;
    return [{ id: "slots", status: "warn", message, fix: "remove backend.slots" }];
  }
  const left = config.models.filter(({ name }) => !calibration.slowdowns.some(({ model }) => model === name));
  if (slots === 1 || left.length === 0) return [{ id: "slots", status: "ok", message: measured }];
  const message = `${measured}, but has not seen what ${left.map(({ name }) => name).join(", ")} does to the others`;
  return [{ id: "slots", status: "warn", message, fix }];
}

function profileLine(evidence: Evidence, target: Target): ProfileLine {
  const { verdict, contradictions, unknown } = evidence.assess(target);
  const { p50_us, p99_us } = evidence.profile(target) ?? {};
  return {
    model: target.model.name,
    variant: target.variant.id,
    verdict,
    differing: contradictions.map(({ field }) => field),
    unknown,
    margin_percent: marginPercent(evidence.environment.config, verdict),
    p50_us,
    p99_us,
  };
}
