/** A first config, written from what the backend serves. */
import { stringify } from "yaml";
import { Endpoint } from "../backend/endpoint.ts";
import { describeModel, type ModelDescription } from "../backend/models.ts";
import { printable } from "../findings/printable.ts";
import { tensorText } from "../identity/fingerprint.ts";
import type { TensorMetadata } from "../oip/messages.ts";
import { messageOf } from "../oip/status.ts";
import { readyModels } from "./backend.ts";

export interface FirstConfig {
  text: string;
  models: string[];
}

/** `names` is for a server that cannot list its models, or to take only some. */
export async function firstConfig(address: string, names?: string[], repository?: string): Promise<FirstConfig> {
  const endpoint = new Endpoint(address);
  try {
    const server = await endpoint.call("ServerMetadata", {}).catch((cause: unknown) => {
      const hint = "Start the server, and give its gRPC port (8001 on Triton), not its HTTP port.";
      throw new Error(`no inference server answers at ${address}: ${messageOf(cause)}\n${hint}`, { cause });
    });
    const models = [...new Set(names ?? await readyModels(endpoint))];
    const entries = await Promise.all(
      models.map(async (name) => modelEntry(name, await describeModel(endpoint, name))),
    );
    const lines = [
      comment(`For ${server.name} ${server.version} at ${address}. Nothing is dropped until a model gets a contract.`),
      "# For a camera, set class: protected and policy: latest, and give its period and how old a result may be.",
      "# Classes, highest first: protected, high, normal, best_effort.",
      "version: 1",
      "backend:",
      `  grpc_endpoint: ${JSON.stringify(address)}`,
      `  ${repository ? `model_repository: ${JSON.stringify(repository)}` : "# model_repository: /models"}` +
      " # lets vig notice swapped weights",
      ...entries.length ? ["models:", ...entries.flat()] : NO_MODELS,
    ];
    return { text: `${lines.join("\n")}\n`, models };
  } finally {
    endpoint.close();
  }
}

const NO_MODELS = [
  "# The server lists no models. Any that a client calls runs as class normal, in order. To do better, name it:",
  "# models:",
  "#   detector:",
  "#     class: protected",
  "#     queue: { policy: latest }",
  "#     contract: { period_ms: 33, max_age_ms: 66 }",
];

function modelEntry(name: string, { metadata, config, stateful, decoupled }: ModelDescription): string[] {
  const generates = metadata.inputs.some(({ name }) => name === "text_input");
  const suggestions = stateful
    ? ["# Stateful: the steps of a sequence run in order, and none may be skipped."]
    : generates
    ? ["# cooperative: {} # generate in quanta, between the frames of a camera"]
    : [
      "# contract: { period_ms: 33, max_age_ms: 66 }",
      ...!decoupled && (config?.max_batch_size ?? 0) > 1
        ? ["# split_batch: true # if the rows of a batch are independent, it may run in parts"]
        : [],
    ];
  const key = stringify(name).trim();
  return [
    `  ${/^[\w.-]+$/.test(key) ? key : JSON.stringify(name)}: ${
      comment(`${tensors(metadata.inputs)} -> ${tensors(metadata.outputs)}`)
    }`,
    ...["class: normal", "queue: { policy: never_drop }", ...suggestions].map((line) => `    ${line}`),
  ];
}

function tensors([first, ...rest]: TensorMetadata[]): string {
  return first ? tensorText(first) + (rest.length ? ` and ${rest.length} more` : "") : "nothing declared";
}

/** The server's words cannot end the comment. */
function comment(text: string): string {
  return `# ${printable(text)}`;
}
