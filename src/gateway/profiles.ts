/** Feeds the core from the profile store, and keeps checking that the profiles and the variants' meanings hold. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Endpoint } from "../backend/endpoint.ts";
import { type Lock, publishServe, type RunningServe } from "../config/lock.ts";
import { readStore, storePath } from "../config/store.ts";
import { type Finding, findingKey } from "../findings/finding.ts";
import { profileFindings, storeFinding } from "../findings/profile.ts";
import { variantFinding } from "../findings/variants.ts";
import { stampOf } from "../identity/digest.ts";
import { Environment, keyOf, type Target, targetsOf } from "../identity/environment.ts";
import { Evidence, readLearned } from "../identity/evidence.ts";
import { probeJetson } from "../identity/hardware.ts";
import { contradict, type Facts } from "../identity/verdict.ts";
import { messageOf, refusal } from "../oip/status.ts";
import type { Gateway } from "./gateway.ts";
import { Chore } from "./profiles_chore.ts";
import { Learned } from "./profiles_learned.ts";
import { meterRoute } from "./profiles_remote.ts";
import { survey } from "./profiles_survey.ts";
import { Traffic } from "./profiles_traffic.ts";

/** How often the store's file is looked at. */
const TICK_MS = 1000;
const SURVEY_TIMEOUT_MS = 2000;
const AWAY = refusal("backend_unavailable", "the server is away");

/** Waits for the files beside the config, and for nothing else. */
export async function attachProfiles(gateway: Gateway): Promise<void> {
  await new Keeper(gateway).start();
}

class Keeper {
  readonly #evidence: Evidence;
  readonly #traffic: Traffic;
  readonly #closed = new AbortController();
  readonly #askBackend = new Chore(() => this.#survey());
  /** Apart from the others, so that a long hash holds none of them up. */
  readonly #hashFiles = new Chore(() => this.#hash());
  readonly #probeHardware = new Chore(() => this.#look(this.#environment.probe()));
  #identities = new Map<string, Facts>();
  #reported: Finding[] = [];
  #appliedRevision = -1;
  #storeStamp = "";
  #serve: RunningServe | undefined;
  #lock: Lock | undefined;

  constructor(private readonly gateway: Gateway) {
    this.#evidence = new Evidence(new Environment(gateway.config));
    this.#traffic = new Traffic(gateway);
  }

  get #environment(): Environment {
    return this.#evidence.environment;
  }

  get #targets(): Target[] {
    return targetsOf(this.gateway.config.models, "approved");
  }

  async start(): Promise<void> {
    const { gateway } = this;
    this.#evidence.learned = await readLearned(gateway.config);
    await this.#loadStore();
    gateway.routes.admin.push(meterRoute(gateway, this.#traffic, () => this.#settled()));
    gateway.on("listening", ({ local }) => {
      this.#serve = { pid: Deno.pid, ...local };
      this.#publish();
    });
    gateway.on("server", (server) => {
      // What it serves when it is back may be something else.
      for (const target of this.#targets.filter(({ model }) => !server.up && model.endpoint === server.address)) {
        this.#environment.record(target, { error: AWAY });
        this.#traffic.forget(target);
      }
      this.#apply();
    });
    gateway.on("models", () => this.#checkAll());
    gateway.on("config", (config) => {
      this.#environment.config = config;
      this.#apply(true);
      this.#checkAll();
    });
    this.#checkAll();
    const watching = this.#watch();
    gateway.onClose(async () => {
      this.#closed.abort();
      await Promise.all([watching, this.#hashFiles.idle]);
      this.#lock?.[Symbol.dispose]();
    });
  }

  #checkAll(): void {
    for (const chore of [this.#askBackend, this.#hashFiles, this.#probeHardware]) chore.run();
  }

  /** Resolves once the backend and the files have been looked at anew. */
  async #settled(): Promise<void> {
    await Promise.all([this.#askBackend, this.#hashFiles].map((chore) => chore.run()));
  }

  async #watch(): Promise<void> {
    const learned = new Learned(this.gateway, this.#evidence);
    const { signal } = this.#closed;
    while (!signal.aborted) {
      await sleep(TICK_MS, undefined, { signal }).catch(() => {});
      if (this.#lock) await learned.save(signal.aborted).catch((error: unknown) => this.#unwritable(error));
      if (signal.aborted) return;
      this.#publish();
      await this.#loadStore();
      this.#askBackend.runIfRested();
      this.#hashFiles.runIfRested();
    }
  }

  #publish(): void {
    if (this.#lock || !this.#serve) return;
    try {
      this.#lock = publishServe(this.gateway.config.path, this.#serve);
    } catch (error) {
      return this.#unwritable(error);
    }
    this.gateway.report(
      this.#lock ? { id: "lock", status: "ok", message: "this is the only vig serve on its config" } : {
        id: "lock",
        status: "warn",
        message:
          "another vig serve runs on this config: neither knows of the other's work, and commands find only that one",
        fix: "stop one of them",
      },
    );
  }

  #unwritable(error: unknown): void {
    this.gateway.report({
      id: "lock",
      status: "warn",
      message: `cannot write beside the config: ${messageOf(error)}\n` +
        "learned runtimes are lost at a restart, and vig profile, top and doctor may not find this serve",
      fix: "let this user write to the config's folder; until then do not run vig profile while the robot works",
    });
  }

  /** A damaged store leaves the last good one in force. */
  async #loadStore(): Promise<void> {
    const { config } = this.gateway;
    const stamp = await Deno.stat(storePath(config.path)).then(stampOf, messageOf);
    if (stamp === this.#storeStamp) return;
    const first = this.#storeStamp === "";
    this.#storeStamp = stamp;
    try {
      this.#evidence.store = await readStore(config.path);
      this.gateway.report(storeFinding(config));
      if (!first) this.gateway.log(`took up ${storePath(config.path)}`);
    } catch (error) {
      this.gateway.report(storeFinding(config, error));
    }
    // The new profiles may be of a change that has not been seen here yet, and would count as contradicted.
    if (!first) await Promise.race([Promise.all([this.#settled(), this.#probeHardware.run()]), sleep(TICK_MS)]);
    this.#apply(true);
  }

  async #survey(): Promise<void> {
    const { servers } = this.gateway;
    const endpointOf = (address: string): Endpoint => servers.find((server) => server.address === address)!.endpoint!;
    const targets = this.#targets.filter(({ model }) => this.gateway.serverOf(model).up);
    if (targets.length === 0 || this.#closed.signal.aborted) return;
    await this.#look(survey(this.#environment, targets, { endpointOf, timeoutMs: SURVEY_TIMEOUT_MS }));
    await this.#look(this.#environment.probe(probeJetson));
  }

  #hash(): Promise<void> {
    const { signal } = this.#closed;
    return this.#look(this.#environment.readArtifacts(this.#targets, { gently: true, signal }).catch(() => {}));
  }

  async #look(looking: Promise<unknown>): Promise<void> {
    await looking;
    this.#apply();
  }

  #apply(anyway = false): void {
    const { revision } = this.#environment;
    if (this.#closed.signal.aborted || (revision === this.#appliedRevision && !anyway)) return;
    this.#appliedRevision = revision;
    const identities = new Map<string, Facts>();
    for (const target of this.#targets) {
      const [before = {}, now] = [this.#identities.get(keyOf(target)), this.#environment.facts(target)];
      if (contradict(before, now)) this.#traffic.forget(target);
      identities.set(keyOf(target), { ...before, ...now });
    }
    this.#identities = identities;
    this.gateway.learn(this.#evidence);
    this.#report();
  }

  #report(): void {
    const evidence = this.#evidence;
    const findings = [
      // Learning a runtime from traffic is a way to run, not a fault.
      ...this.#targets.filter((target) => evidence.profile(target)).flatMap((target) =>
        profileFindings(evidence, target)
      ),
      ...this.gateway.config.models.map((model) => variantFinding(model, evidence.interchange(model))),
    ];
    const keys = new Set(findings.map(findingKey));
    const over = this.#reported.filter((old) => !keys.has(findingKey(old)));
    for (const old of over) this.gateway.report({ ...old, status: "ok", message: `${old.id} is over`, fix: undefined });
    for (const finding of findings) this.gateway.report(finding);
    this.#reported = findings.filter(({ status }) => status !== "ok");
  }
}
