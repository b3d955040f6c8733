/** A simulated language model behind the contract of Triton's vLLM backend. It counts: each token is the next number. */
import type { QuantumCost } from "../core/spec.ts";
import { finalFlag } from "../generation/oip_exchange.ts";
import {
  asOutputs,
  DEFAULT_MAX_TOKENS,
  echoOf,
  EXTRA_OUTPUTS,
  inputValues,
  samplingOf,
  UNFINISHED,
} from "../generation/vllm_contract.ts";
import type { ModelConfig, ModelInferRequest, TensorMetadata } from "../oip/messages.ts";
import { invalid } from "../oip/status.ts";
import type { DecoupledModel } from "./oip_server.ts";

/** For a model that declares no costs: a 0.6 B model on a desktop GPU. */
export const DEFAULT_TOKEN_COST: QuantumCost = { baseMs: 6.3, contextMs: 0, unitMs: 3.9 };

const CONTEXT_TOKENS = 4096;

const tensor = (datatype: string) => (name: string): TensorMetadata => ({ name, datatype, shape: [1] });

/** `hold` resolves once the accelerator has spent that long on the request. */
export function generativeModel(
  name: string,
  cost: QuantumCost,
  hold: (request: ModelInferRequest, runtimeMs: number) => Promise<void>,
): DecoupledModel {
  return {
    name,
    platform: "simulated",
    inputs: [
      ...["text_input", "sampling_parameters"].map(tensor("BYTES")),
      ...["stream", "exclude_input_in_output", ...EXTRA_OUTPUTS.map((name) => `return_${name}`)].map(tensor("BOOL")),
    ],
    outputs: [
      ...["text_output", "finish_reason"].map(tensor("BYTES")),
      ...["num_input_tokens", "num_output_tokens"].map(tensor("UINT32")),
    ],
    config: { model_transaction_policy: { decoupled: true } } satisfies Partial<ModelConfig>,
    async stream(request, send) {
      const inputs = inputValues(request);
      if (typeof inputs.text_input !== "string") throw invalid(`model "${name}" needs the BYTES input text_input`);
      const context = inputs.text_input.match(/\S+/g)?.length ?? 0;
      const wanted = Number(samplingOf(request, inputs)?.max_tokens ?? DEFAULT_MAX_TOKENS);
      const count = Math.min(wanted, CONTEXT_TOKENS - context);
      if (!(count >= 1)) {
        throw invalid(`${context} tokens of prompt and max_tokens ${wanted} leave nothing to generate`);
      }
      await hold(request, cost.baseMs + context * cost.contextMs + count * cost.unitMs);

      const tokens = Array.from({ length: count }, (_, index) => ` ${context + index + 1}`);
      const deltas = inputs.stream ? tokens.map((token) => [token]) : [tokens];
      deltas.forEach((delta, index) => {
        const last = index === deltas.length - 1;
        const values = {
          text_output: echoOf(inputs) + delta.join(""),
          finish_reason: last ? "length" : UNFINISHED,
          num_input_tokens: context,
          num_output_tokens: delta.length,
        };
        send({ ...asOutputs(values, request, inputs), parameters: finalFlag(last) });
      });
    },
  };
}
