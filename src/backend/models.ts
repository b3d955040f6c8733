/** What a server says about a model. */
import type { ModelConfig, ModelMetadata } from "../oip/messages.ts";
import { StatusError } from "../oip/status.ts";
import type { CallOptions, Endpoint } from "./endpoint.ts";

export interface ModelDescription {
  metadata: ModelMetadata;
  /** Absent on servers without Triton's extension. */
  config?: ModelConfig;
  stateful: boolean;
  decoupled: boolean;
}

/** Throws a `StatusError` where the server is away or does not know the model. */
export async function describeModel(
  endpoint: Endpoint,
  name: string,
  options?: CallOptions,
): Promise<ModelDescription> {
  const [metadata, config] = await Promise.all([
    endpoint.call("ModelMetadata", { name }, options),
    endpoint.call("ModelConfig", { name }, options).then(({ config }) => config ?? undefined, (error: unknown) => {
      if (error instanceof StatusError && !error.status.reason) return undefined;
      throw error;
    }),
  ]);
  return {
    metadata,
    config,
    stateful: config?.sequence_batching !== undefined,
    decoupled: config?.model_transaction_policy?.decoupled ?? false,
  };
}
