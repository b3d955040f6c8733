/** Asks the servers of a config what they are and what they hold. */
import { basename } from "node:path";
import type { Endpoint } from "../backend/endpoint.ts";
import { describeModel } from "../backend/models.ts";
import { isOpenAiStyle } from "../config/config.ts";
import { OpenAiServer } from "../generation/openai_server.ts";
import type { Described, Environment, Target } from "../identity/environment.ts";
import type { ServerMetadata } from "../oip/messages.ts";
import { type Status, statusOf } from "../oip/status.ts";

export interface SurveyOptions {
  /** The connection to an OIP server. */
  endpointOf(address: string): Endpoint;
  /** For the whole survey, whose calls all start at once. */
  timeoutMs: number;
}

/** By address: what each server is, or why it did not say. */
export type Servers = Map<string, { server: ServerMetadata; error?: never } | { server?: never; error: Status }>;

interface Source {
  server: Promise<ServerMetadata>;
  describe(backendModel: string): Promise<Omit<Described, "server">>;
}

/** Records a sighting of each target in `environment`. Never rejects. */
export async function survey(environment: Environment, targets: Target[], options: SurveyOptions): Promise<Servers> {
  const servers: Servers = new Map();
  const addresses = new Set([environment.config.backend.grpc_endpoint, ...targets.map(({ model }) => model.endpoint)]);
  await Promise.all([...addresses].flatMap((address) => {
    const source = isOpenAiStyle(address) ? openAiSource(address, options) : oipSource(address, options);
    return [
      source.server.then(
        (server) => servers.set(address, { server }),
        (error: unknown) => servers.set(address, { error: statusOf(error) }),
      ),
      ...targets.filter(({ model }) => model.endpoint === address).map((target) =>
        Promise.all([source.server, source.describe(target.variant.backend_model)]).then(
          ([server, description]) => environment.record(target, { described: { server, ...description } }),
          (error: unknown) => environment.record(target, { error: statusOf(error) }),
        )
      ),
    ];
  }));
  return new Map([...addresses].map((address) => [address, servers.get(address)!]));
}

function oipSource(address: string, { endpointOf, timeoutMs }: SurveyOptions): Source {
  const endpoint = endpointOf(address);
  return {
    server: endpoint.call("ServerMetadata", {}, { timeoutMs }),
    describe: (name) => describeModel(endpoint, name, { timeoutMs }),
  };
}

/** Such a server has no tensors to describe, and llama.cpp answers to any name with the one model that it holds. */
function openAiSource(address: string, { timeoutMs }: SurveyOptions): Source {
  const answer = new OpenAiServer(address).describe({ signal: AbortSignal.timeout(timeoutMs) });
  return {
    server: answer.then(({ name, version }) => ({ name, version, extensions: [] })),
    async describe(name): Promise<Omit<Described, "server">> {
      const { models, modelPath } = await answer;
      const versions = modelPath ? [basename(modelPath)] : models.includes(name) ? [name] : models;
      return {
        metadata: { name, versions, platform: "openai", inputs: [], outputs: [] },
        stateful: false,
        decoupled: false,
      };
    },
  };
}
