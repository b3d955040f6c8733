/** What is known now about where each variant runs, gathered from the backend, the model files and the hardware. */
import { join } from "node:path";
import type { ModelDescription } from "../backend/models.ts";
import type { Config, Model, Variant } from "../config/config.ts";
import type { ModelConfig, ServerMetadata } from "../oip/messages.ts";
import { messageOf, type Status } from "../oip/status.ts";
import { digestArtifact, type DigestOptions, listArtifact, type Listing, sameFiles } from "./digest.ts";
import { fingerprint } from "./fingerprint.ts";

import { type Facts, known } from "./verdict.ts";

export interface Described extends ModelDescription {
  server: ServerMetadata;
}

/** The last thing that the backend said about a variant, and why it did not answer this time. */
export interface Sighting {
  described?: Described;
  error?: Status;
}

export interface Target {
  model: Model;
  variant: Variant;
}

interface Hashed {
  listing?: Listing;
  facts: Facts;
  /** Why there is no digest. */
  problem?: string;
}

export function targetsOf(models: Model[], which: "variants" | "approved" = "variants"): Target[] {
  return models.flatMap((model) => model[which].map((variant) => ({ model, variant })));
}

export class Environment {
  /** Rises whenever something has changed. */
  revision = 0;
  #hardware: Facts = {};
  #localEndpoints = new Set<string>();
  readonly #sightings = new Map<string, Sighting & { facts?: Facts }>();
  readonly #artifacts = new Map<string, Hashed>();

  constructor(public config: Config) {}

  sighting(target: Target): Sighting {
    return this.#sightings.get(keyOf(target)) ?? {};
  }

  /** A failure keeps the last description: a server that is away has not changed its models. */
  record(target: Target, { described = this.sighting(target).described, error }: Sighting): void {
    const before = this.sighting(target);
    if (JSON.stringify([described, error]) === JSON.stringify([before.described, before.error])) return;
    this.#sightings.set(keyOf(target), { described, error, facts: described && backendFacts(described) });
    this.revision++;
  }

  /** Does nothing unless some model runs on this machine. */
  async probe(probe?: () => Promise<Facts>): Promise<void> {
    // It needs node:net, whose start `doctor --offline` can do without.
    const { isLocal, probeHardware } = await import("./hardware.ts");
    this.#localEndpoints = new Set([...new Set(this.config.models.map(({ endpoint }) => endpoint))].filter(isLocal));
    if (this.#localEndpoints.size === 0) return;
    const found = await (probe ?? probeHardware)();
    const hardware = { ...this.#hardware, ...found };
    if (JSON.stringify(hardware) !== JSON.stringify(this.#hardware)) this.revision++;
    this.#hardware = hardware;
  }

  /** Hashes the files of each target, unless they are as they were last time. Rejects only if it is aborted. */
  async readArtifacts(targets: Target[], options: DigestOptions = {}): Promise<void> {
    for (const folder of new Set(targets.map((target) => this.#folderOf(target)))) {
      if (folder === undefined) continue;
      try {
        const listing = await listArtifact(folder);
        const before = this.#artifacts.get(folder)?.listing;
        if (before && sameFiles(before, listing)) continue;
        if (listing.files.length === 0) throw new Error(`${folder} holds no model files`);
        const { digest, source, bytes, versions } = await digestArtifact(listing, options);
        const facts = {
          "artifact.digest": digest,
          "artifact.source": source,
          "artifact.bytes": bytes,
          "artifact.versions": versions,
        };
        this.#artifacts.set(folder, { listing, facts });
        this.revision++;
      } catch (error) {
        options.signal?.throwIfAborted();
        if (this.#artifacts.get(folder)?.problem !== messageOf(error)) this.revision++;
        this.#artifacts.set(folder, { facts: {}, problem: messageOf(error) });
      }
    }
  }

  /** Why the files of a target, which the config locates, have no digest. */
  artifactProblem(target: Target): string | undefined {
    return this.#hashed(target)?.problem;
  }

  facts(target: Target): Facts {
    return {
      ...this.#localEndpoints.has(target.model.endpoint) ? this.#hardware : {},
      ...this.#hashed(target)?.facts,
      ...this.#sightings.get(keyOf(target))?.facts,
    };
  }

  #hashed(target: Target): Hashed | undefined {
    return this.#artifacts.get(this.#folderOf(target) ?? "");
  }

  /** The repository is the main server's: another server's model of the same name is another model. */
  #folderOf({ model, variant }: Target): string | undefined {
    const { model_repository, grpc_endpoint } = this.config.backend;
    if (!model_repository || model.endpoint !== grpc_endpoint) return undefined;
    return join(model_repository, variant.backend_model);
  }
}

/** The same for the same model on the same server, under whatever name the config gives it. */
export function keyOf({ model, variant }: Target): string {
  return `${model.endpoint} ${variant.backend_model}`;
}

function backendFacts({ server, metadata, config }: Described): Facts {
  return known({
    fingerprint: fingerprint(server, metadata),
    "runtime.server": server.name,
    "runtime.server_version": server.version,
    "runtime.platform": metadata.platform,
    ...config?.instance_group.length ? resourceFacts(config) : {},
  });
}

function resourceFacts({ instance_group }: ModelConfig): Facts {
  const groups = instance_group.filter(({ passive }) => !passive);
  const limits = groups.flatMap(({ rate_limiter }) =>
    rate_limiter
      ? [`priority ${rate_limiter.priority}`, ...rate_limiter.resources.map(({ name, count }) => `${name} ${count}`)]
      : []
  );
  return {
    // Triton makes `count` instances on each GPU of a group.
    "resources.instances": groups.reduce((sum, { count, gpus }) => sum + (count || 1) * (gpus.length || 1), 0),
    "resources.rate_limiter": limits.join(", ") || "none",
  };
}
