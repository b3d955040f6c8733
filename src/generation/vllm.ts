/** A request to Triton's vLLM backend: whether it can be split, and how its client is answered. */
import * as z from "zod";
import type { Work } from "../core/events.ts";
import { type Status, StatusError } from "../oip/status.ts";
import { brokenChain, type Parts, type Progress, type Quantum } from "./chain.ts";
import { Generation, guessTokens, stopStrings, type TextSink, UNLIMITED_TOKENS, wholeWork } from "./generation.ts";
import { finalFlag, OipExchange, type OipRequest } from "./oip_exchange.ts";
import {
  amended,
  asOutputs,
  DEFAULT_MAX_TOKENS,
  echoOf,
  EXTRA_OUTPUTS,
  inputValues,
  outputValues,
  samplingOf,
  UNFINISHED,
  type Values,
  WANT_EXTRA_OUTPUTS,
} from "./vllm_contract.ts";
import { VllmSource } from "./vllm_source.ts";

const kept = z.unknown().optional();
/** Triton's own examples write numbers as strings. */
const numeric = (schema: z.ZodNumber): z.ZodType<number> =>
  z.preprocess((value) => typeof value === "string" ? Number(value) : value, schema);
const only = (value: number): z.ZodType => numeric(z.number().min(value).max(value)).nullish();

const maxTokens = numeric(z.int().min(1)).nullable().default(DEFAULT_MAX_TOKENS);

/** The settings that mean the same when generated text comes back as prompt. Any other makes a request run whole. */
const splittableSampling = z.strictObject({
  max_tokens: maxTokens,
  stop: stopStrings.default([]),
  include_stop_str_in_output: z.boolean().default(false),
  ignore_eos: z.boolean().default(false),
  temperature: numeric(z.number()).nullish(),
  seed: kept,
  top_p: kept,
  top_k: kept,
  min_p: kept,
  repetition_penalty: kept,
  stop_token_ids: kept,
  allowed_token_ids: kept,
  logit_bias: kept,
  skip_special_tokens: kept,
  lora_name: kept,
  n: only(1),
  best_of: only(1),
  min_tokens: only(0),
  // These count generated tokens alone.
  presence_penalty: only(0),
  frequency_penalty: only(0),
  // Each quantum would draw the same random numbers again.
}).refine(({ seed, temperature }) => seed === undefined || seed === null || temperature === 0);

/** Undefined where the request is not of this contract. */
export function vllmParts(given: OipRequest): Parts | undefined {
  const { request, model } = given;
  const inputs = inputValues(request);
  if (typeof inputs.text_input !== "string") return undefined;
  const exchange = new OipExchange(given);
  const sampling = samplingOf(request, inputs);
  const asked = maxTokens.safeParse(sampling?.max_tokens).data;
  const limit = Math.min(asked ?? UNLIMITED_TOKENS, model.cooperative?.max_total_tokens ?? UNLIMITED_TOKENS);
  // What is malformed goes to the backend as it is, and gets the backend's own error.
  if (!sampling || asked === undefined) return new Whole(given, exchange, inputs, { tokens: 1, capped: false });

  const whole = new Whole(given, exchange, inputs, { tokens: limit, capped: limit < (asked ?? UNLIMITED_TOKENS) });
  const settings = splittableSampling.safeParse(sampling).data;
  if (!settings || !plainTextWanted(given, inputs)) return whole;
  const { stop, include_stop_str_in_output: keepStop, ignore_eos: ignoreEos } = settings;
  const source = new VllmSource(exchange, request, inputs, { hasStop: stop.length > 0, ignoreEos });
  const split = new Generation(source, sinkFor(given, exchange, inputs, source), { maxTokens: limit, stop, keepStop });
  return splitOrWhole(given, split, whole);
}

function plainTextWanted({ request }: OipRequest, inputs: Values): boolean {
  const names: string[] = ["text_output", ...EXTRA_OUTPUTS];
  return request.outputs.every(({ name }) => names.includes(name)) && !inputs.return_logprobs &&
    !inputs.return_cumulative_logprob && !(inputs.stream && inputs.exclude_input_in_output === false) &&
    request.inputs.some(({ name, shape }) => name === "text_input" && shape.join() === "1");
}

function sinkFor(
  { request, streaming }: OipRequest,
  exchange: OipExchange,
  inputs: Values,
  source: VllmSource,
): TextSink {
  return {
    streams: streaming && inputs.stream === true,
    write({ text, tokens, promptTokens, finish }, quantum) {
      const values = {
        text_output: echoOf(inputs) + text,
        finish_reason: finish ?? UNFINISHED,
        num_input_tokens: promptTokens,
        num_output_tokens: tokens,
      };
      const parameters = streaming ? finalFlag(finish !== undefined) : {};
      exchange.send({ ...asOutputs(values, request, inputs), model_version: source.modelVersion, parameters }, quantum);
      if (finish) exchange.close();
    },
    fail: (status) => exchange.close(status),
  };
}

/** Older backends cannot say why a generation ended, and refuse the inputs that ask. There the request runs whole. */
function splitOrWhole({ endpoint }: OipRequest, split: Parts, whole: Parts): Parts {
  let chosen: Parts | undefined;
  return {
    work: split.work,
    async next(quantum) {
      if (chosen) return await chosen.next(quantum);
      chosen = split;
      try {
        return await split.next(quantum);
      } catch (error) {
        if (!(error instanceof StatusError) || error.status.reason) throw error;
        const metadata = await endpoint.call("ModelMetadata", { name: quantum.backendModel }).catch(() => undefined);
        const known = (name: string): boolean => metadata!.inputs.some((input) => input.name === name);
        if (!metadata || Object.keys(WANT_EXTRA_OUTPUTS).every(known)) throw error;
        chosen = whole;
        return { units: 0, rest: whole.work };
      }
    },
    fail: (status) => split.fail(status),
  };
}

/** One call on a stream, since the model is decoupled, even where the client's call is unary. */
class Whole implements Parts {
  readonly work: Work;

  constructor(
    readonly given: OipRequest,
    readonly exchange: OipExchange,
    readonly inputs: Values,
    readonly limit: { tokens: number; capped: boolean },
  ) {
    this.work = wholeWork(limit.tokens, guessTokens(String(inputs.text_input)));
  }

  async next(quantum: Quantum): Promise<Progress> {
    const { given: { request, streaming }, exchange, inputs, limit } = this;
    const joined = !streaming && inputs.stream ? { stream: false, exclude_input_in_output: true } : undefined;
    const changes = joined || limit.capped
      ? amended(request, inputs, joined ?? {}, limit.capped ? { max_tokens: limit.tokens } : {})
      : {};
    let responses = 0;
    let units = 0;
    await exchange.call("ModelStreamInfer", changes, quantum, (response) => {
      if (!streaming && response.outputs.length === 0) return;
      if (responses++ > 0 && !streaming) throw brokenChain("the model gave several responses; call it on a stream");
      units += Number(outputValues(response).num_output_tokens ?? 0);
      exchange.send(response, quantum);
    });
    if (responses === 0 && !streaming) throw brokenChain("the model gave no response");
    exchange.close();
    return { units };
  }

  fail(status: Status): void {
    this.exchange.close(status);
  }
}
