/** An OpenAI-style request: whether it can be split, and how its client is answered. */
import * as z from "zod";
import type { Job } from "../backend/job.ts";
import type { Model } from "../config/config.ts";
import { invalid, type Status } from "../oip/status.ts";
import { Chain, type Parts } from "./chain.ts";
import { Generation, stopStrings, type TextSink, UNLIMITED_TOKENS } from "./generation.ts";
import { LlamaSource } from "./llama_source.ts";
import type { LlamaProperties, OpenAiServer } from "./openai_server.ts";
import { WholeCompletion } from "./openai_whole.ts";

export interface OpenAiRequest {
  model: Model;
  /** Chosen before the first turn, since token ids belong to one model. */
  backendModel: string;
  server: OpenAiServer;
  path: "/v1/completions" | "/v1/chat/completions";
  /** Without its `vig_` members. */
  body: Record<string, unknown>;
  headers: Record<string, string>;
  reply: OpenAiReply;
}

/** Where the answer goes. After `close`, calls do nothing. */
export interface OpenAiReply {
  /** The whole answer, or one event where the client streams. */
  send(message: object): void;
  close(failure?: Status): void;
  /** Aborted once the client has gone, or has been refused. */
  readonly closed: AbortSignal;
}

/** In llama.cpp's order of precedence. */
const LIMIT_KEYS = ["n_predict", "max_completion_tokens", "max_tokens"];

/** No real text averages more. It spares reading millions of ids only to refuse them. */
const MAX_TOKEN_CHARS = 64;

/** llama.cpp's word for a fresh seed with each request. */
const RANDOM_SEEDS: unknown[] = [-1, 2 ** 32 - 1];

/** These depend on nothing but the tokens so far. llama.cpp's penalties count the prompt's tokens too. */
const SAMPLING_KEYS = [
  ...["temperature", "dynatemp_range", "dynatemp_exponent", "top_k", "top_p", "min_p", "top_n_sigma", "typical_p"],
  ...["xtc_probability", "xtc_threshold", "repeat_penalty", "repeat_last_n", "presence_penalty", "frequency_penalty"],
  ...["dry_multiplier", "dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers"],
  ...["min_keep", "logit_bias", "ignore_eos", "lora", "id_slot", "seed", "mirostat"],
];

const textMessage = z.looseObject({
  role: z.string(),
  content: z.union([z.string(), z.array(z.looseObject({ type: z.literal("text") }))]).nullish(),
});

const anyValue = (keys: string[]): Record<string, z.ZodType> =>
  Object.fromEntries(keys.map((key) => [key, z.unknown().optional()]));

/** What means the same in quanta. Anything else, such as tools, a grammar or logprobs, makes a request run whole. */
const splittableBody = z.strictObject({
  ...anyValue([...SAMPLING_KEYS, ...LIMIT_KEYS, "model", "user", "metadata", "store"]),
  prompt: z.union([z.string(), z.array(z.int())]).optional(),
  // A last message from the assistant is a text to go on with, which the server puts into its answer.
  messages: z.array(textMessage).refine((messages) => messages.at(-1)?.role !== "assistant").optional(),
  chat_template_kwargs: z.looseObject({ enable_thinking: z.unknown().optional() }).optional(),
  stop: stopStrings.default([]),
  stream: z.boolean().default(false),
  stream_options: z.object({ include_usage: z.boolean().optional() }).optional(),
  n: z.literal(1).optional(),
  best_of: z.literal(1).optional(),
  echo: z.literal(false).optional(),
  logprobs: z.literal(false).optional(),
  cache_prompt: z.literal(true).optional(),
  response_format: z.object({ type: z.literal("text") }).optional(),
});

type SplittableBody = z.output<typeof splittableBody>;

/** The server takes such a model's reasoning out of the content, by rules of its own. */
const REASONING_TEMPLATE = /think>|\[THINK\]|<\|channel|THINKING\|>|reasoning_content/;

/** Asks the server for the prompt's tokens, which needs no accelerator. Throws a `StatusError`. */
export async function openAiJob(given: OpenAiRequest): Promise<Job> {
  const { model, server, backendModel, headers } = given;
  const stated = Object.fromEntries(Object.entries(given.body).filter(([, value]) => value !== null));
  const llama = await server.properties(backendModel, { headers });
  const defaults = llama?.default_generation_settings.params;
  const asked = tokenLimit(stated) ?? tokenLimit(defaults ?? {}) ?? UNLIMITED_TOKENS;
  const limit = Math.min(asked, model.cooperative?.max_total_tokens ?? UNLIMITED_TOKENS);
  const body = model.cooperative && splittableBody.safeParse(stated).data;
  if (llama && body && keepsMeaning(given, body, llama)) return new Chain(await inQuanta(given, body, llama, limit));

  const caps = limit < asked ? ["max_tokens", ...LIMIT_KEYS.filter((key) => key in stated)] : [];
  const capped = { ...given.body, ...Object.fromEntries(caps.map((key) => [key, limit])) };
  return new Chain(new WholeCompletion({ ...given, body: capped }, limit, llama));
}

function tokenLimit(settings: Record<string, unknown>): number | undefined {
  const key = LIMIT_KEYS.find((key) => key in settings);
  const limit = key && settings[key];
  if (limit === undefined || limit === -1) return undefined;
  if (!Number.isSafeInteger(limit) || (limit as number) < 1) throw invalid(`${key} must be a whole number above 0`);
  return limit as number;
}

function keepsMeaning({ path }: OpenAiRequest, body: SplittableBody, llama: LlamaProperties): boolean {
  const { temperature, seed, mirostat } = { ...llama.default_generation_settings.params, ...body } as Record<
    string,
    unknown
  >;
  // Each quantum would start the same random numbers, or Mirostat's state, anew.
  if (mirostat || !(temperature === 0 || RANDOM_SEEDS.includes(seed))) return false;
  if (path === "/v1/completions") return body.prompt !== undefined;
  const thinks = REASONING_TEMPLATE.test(llama.chat_template) && body.chat_template_kwargs?.enable_thinking !== false;
  return body.messages !== undefined && !thinks;
}

async function inQuanta(
  given: OpenAiRequest,
  body: SplittableBody,
  llama: LlamaProperties,
  limit: number,
): Promise<Parts> {
  const { server, backendModel: model, headers } = given;
  const { n_ctx } = llama.default_generation_settings;
  const prompt = await promptTokens(given, body, n_ctx);
  if (prompt.length === 0) throw invalid("the prompt is empty");
  if (prompt.length >= n_ctx) throw invalid(`the prompt's ${prompt.length} tokens exceed the context size of ${n_ctx}`);
  const sampling = Object.fromEntries(Object.entries(body).filter(([key]) => SAMPLING_KEYS.includes(key)));
  const source = new LlamaSource(server, { prompt, stop: body.stop, settings: { ...sampling, model }, headers });
  const maxTokens = Math.min(limit, n_ctx - prompt.length);
  return new Generation(source, sinkFor(given, body), { maxTokens, stop: body.stop });
}

async function promptTokens(given: OpenAiRequest, body: SplittableBody, contextTokens: number): Promise<number[]> {
  const { server, backendModel: model, path, headers } = given;
  const { prompt } = path === "/v1/completions"
    ? body
    : await server.json("/apply-template", { ...given.body, model }, z.object({ prompt: z.string() }), { headers });
  if (typeof prompt !== "string") return prompt!;
  if (prompt.length > contextTokens * MAX_TOKEN_CHARS) {
    throw invalid(`the prompt's ${prompt.length} characters exceed the context size of ${contextTokens} tokens`);
  }
  const schema = z.object({ tokens: z.array(z.int()) });
  return (await server.json("/tokenize", { model, content: prompt, add_special: true }, schema, { headers })).tokens;
}

function sinkFor(
  { path, reply, body: { model } }: OpenAiRequest,
  { stream, stream_options }: SplittableBody,
): TextSink {
  const chat = path === "/v1/chat/completions";
  const head = {
    id: `${chat ? "chatcmpl" : "cmpl"}-${crypto.randomUUID()}`,
    object: !chat ? "text_completion" : stream ? "chat.completion.chunk" : "chat.completion",
    created: Math.floor(Date.now() / 1000),
    model,
  };
  let completion_tokens = 0;
  return {
    streams: stream,
    write({ text, tokens, promptTokens: prompt_tokens, finish }, quantum) {
      const message = { ...completion_tokens === 0 && { role: "assistant" }, content: text };
      const content = !chat ? { text } : stream ? { delta: message } : { message };
      const choices = [{ index: 0, ...content, logprobs: null, finish_reason: finish ?? null }];
      completion_tokens += tokens;
      const usage = { prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens };
      const apart = stream && stream_options?.include_usage;
      reply.send({ ...head, choices, ...finish && !apart && { usage }, ...quantum.marks() });
      if (!finish) return;
      if (apart) reply.send({ ...head, choices: [], usage });
      reply.close();
    },
    fail: (status) => reply.close(status),
  };
}
