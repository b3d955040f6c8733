/** Where an OIP request becomes a job that runs in parts. */
import type { Job } from "../backend/job.ts";
import { inSharedMemory, parameterValue } from "../oip/tensors.ts";
import { batchParts } from "./batch.ts";
import { Chain } from "./chain.ts";
import type { OipRequest } from "./oip_exchange.ts";
import { vllmParts } from "./vllm.ts";

/**
 * For a model with `cooperative` or `split_batch`. Undefined where the request is to be relayed as it is.
 * Throws a `StatusError` where its tensors are malformed.
 */
export function jobInParts(given: OipRequest): Job | undefined {
  const { model, request } = given;
  const sequence = model.stateful || parameterValue(request.parameters.sequence_id);
  if (sequence || request.inputs.some(inSharedMemory) || request.outputs.some(inSharedMemory)) return undefined;
  const parts = model.cooperative ? vllmParts(given) : batchParts(given);
  return parts && new Chain(parts);
}
