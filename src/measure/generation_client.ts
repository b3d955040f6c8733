/** A client of a language model, with a connection of its own: Triton's vLLM contract, or an OpenAI-style server. */
import * as z from "zod";
import { Endpoint } from "../backend/endpoint.ts";
import { isOpenAiStyle } from "../config/config.ts";
import { FULL_LENGTH } from "../generation/generation.ts";
import { responseIn } from "../generation/oip_exchange.ts";
import { OpenAiServer } from "../generation/openai_server.ts";
import { generationRequest, outputValues } from "../generation/vllm_contract.ts";
import { encodeRequest, pathOf } from "../oip/codec.ts";
import { collect } from "../oip/framing.ts";
import { Code, type Status, StatusError } from "../oip/status.ts";

export interface GenerateOptions {
  model: string;
  prompt?: string;
  /** Exactly this many are generated, context permitting. */
  tokens: number;
  /** Over gRPC only: asks for the text in deltas. */
  stream?: boolean;
  signal?: AbortSignal;
}

export interface Generated {
  text: string;
  tokens: number;
}

const PROMPT = "Describe the way from the charging station to the shelves.";

const completionSchema = z.object({
  choices: z.tuple([z.object({ text: z.string() })]),
  usage: z.object({ completion_tokens: z.number() }),
});

export class GenerationClient {
  readonly #server: Endpoint | OpenAiServer;

  /** `address` is `HOST:PORT` for gRPC, or `http://HOST:PORT`. */
  constructor(address: string) {
    this.#server = isOpenAiStyle(address) ? new OpenAiServer(address) : new Endpoint(address);
  }

  /** Throws a `StatusError`. */
  async generate({ model, prompt = PROMPT, tokens, stream, signal }: GenerateOptions): Promise<Generated> {
    const sampling = { max_tokens: tokens, ...FULL_LENGTH };
    signal ??= new AbortController().signal;
    if (this.#server instanceof OpenAiServer) {
      const body = { model, prompt, ...sampling };
      const { choices, usage } = await this.#server.json("/v1/completions", body, completionSchema, { signal });
      return { text: choices[0].text, tokens: usage.completion_tokens };
    }

    const rpc = "ModelStreamInfer";
    const request = encodeRequest(
      rpc,
      generationRequest(model, prompt, sampling, { stream, return_num_output_tokens: true }),
    );
    const messages: Uint8Array[] = [];
    const { promise, resolve: close } = Promise.withResolvers<Status>();
    const call = this.#server.start(pathOf(rpc), request, {}, {
      open() {},
      message: (length) => collect(length, (message) => messages.push(message)),
      close,
    });
    const cancel = (): void => {
      call.withdraw();
      close({ code: Code.CANCELLED, message: "cancelled" });
    };
    if (signal.aborted) cancel();
    signal.addEventListener("abort", cancel);
    const status = await promise;
    signal.removeEventListener("abort", cancel);
    if (status.code !== Code.OK) throw new StatusError(status);
    const answers = messages.map((message) => outputValues(responseIn(rpc, message)));
    return {
      text: answers.map((answer) => answer.text_output ?? "").join(""),
      tokens: answers.reduce((sum, answer) => sum + Number(answer.num_output_tokens ?? 0), 0),
    };
  }

  close(): void {
    if (this.#server instanceof Endpoint) this.#server.close();
  }
}
