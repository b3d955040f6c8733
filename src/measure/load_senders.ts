/** What each source of a workload sends, straight to the backend or through the governor. */
import { Buffer } from "node:buffer";
import { type Config, isOpenAiStyle, type Model } from "../config/config.ts";
import { decodeResponse, encodeRequest } from "../oip/codec.ts";
import type { ModelMetadata } from "../oip/messages.ts";
import { messageOf } from "../oip/status.ts";
import { toParameters } from "../oip/tensors.ts";
import { DEFAULT_TOKENS, type Source } from "../sim/workload.ts";
import { Client } from "./client.ts";
import { GenerationClient } from "./generation_client.ts";
import type { Sender } from "./load.ts";
import { checkInputFlags, inputFacts, type InputFlags, probeInputs } from "./probe_inputs.ts";

export interface Doors {
  grpc: string;
  http: string;
}

export interface Payloads {
  /** By model, encoded requests with nothing but inputs. Empty for one that generates text. */
  samples: Uint8Array[][];
  /** Inputs whose size was made up. */
  guesses: { model: string; input: string }[];
}

const METADATA_TIMEOUT_MS = 5000;

/** Models without a sample in `flags` get made-up data. */
export async function loadPayloads({ models }: Config, flags: InputFlags): Promise<Payloads> {
  const signatures = await Promise.all(models.map(tensorSignature));
  checkInputFlags(flags, models, signatures.flatMap((metadata) => metadata?.inputs ?? []));
  const inputs = await Promise.all(
    signatures.map((metadata, i) =>
      metadata && probeInputs(models[i], metadata, inputFacts(flags, models[i], metadata))
    ),
  );
  return {
    samples: inputs.map((input) => input?.requests ?? []),
    guesses: inputs.flatMap((input, i) => input?.guessed.map((input) => ({ model: models[i].name, input })) ?? []),
  };
}

/** Undefined for a model that generates text, whether or not it does so in quanta. */
async function tensorSignature(model: Model): Promise<ModelMetadata | undefined> {
  if (model.cooperative || isOpenAiStyle(model.endpoint)) return undefined;
  const metadata = await metadataOf(model);
  return metadata.inputs.some(({ name }) => name === "sampling_parameters") ? undefined : metadata;
}

function metadataOf({ endpoint, approved: [{ backend_model: name }] }: Model): Promise<ModelMetadata> {
  const client = new Client(endpoint);
  return client.call("ModelMetadata", { name }, { timeoutMs: METADATA_TIMEOUT_MS }).catch((cause: unknown) => {
    throw new Error(`cannot ask ${endpoint} about model "${name}": ${messageOf(cause)}`, { cause });
  }).finally(() => client.close());
}

/** Without `governor`, calls the model's first approved variant at its backend. A request's id is `source.label`. */
export function connect(model: Model, source: Source, samples: Uint8Array[], governor?: Doors): Sender {
  const [fallback] = model.approved;
  const name = governor ? model.name : fallback.backend_model;
  if (samples.length === 0) {
    const door = isOpenAiStyle(model.endpoint) ? `http://${governor?.http}` : governor?.grpc;
    const client = new GenerationClient(governor ? door! : model.endpoint);
    return {
      send: (_, signal) =>
        client.generate({ model: name, tokens: source.units ?? DEFAULT_TOKENS, signal }).then(() => undefined),
      close: () => client.close(),
    };
  }
  const client = new Client(governor?.grpc ?? model.endpoint);
  let sent = 0;
  return {
    async send(ageMs, signal) {
      const parameters = governor &&
        toParameters({ vig_age_us: Math.round(ageMs * 1000), vig_stream_id: source.stream });
      const envelope = encodeRequest("ModelInfer", { model_name: name, id: source.label, parameters });
      // Two encoded messages in a row are one message with the fields of both.
      const request = Buffer.concat([envelope, samples[sent++ % samples.length]]);
      const response = decodeResponse("ModelInfer", await client.send("ModelInfer", request, { signal }));
      return response.parameters.vig_variant?.string_param ?? fallback.id;
    },
    close: () => client.close(),
  };
}
