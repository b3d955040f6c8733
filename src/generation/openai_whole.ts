/** An OpenAI-style request that cannot be split: one call, governed like any other. */
import { createParser } from "eventsource-parser";
import type { Work } from "../core/events.ts";
import type { Status } from "../oip/status.ts";
import { brokenChain, LostCall, type Parts, type Progress, type Quantum } from "./chain.ts";
import { guessTokens, wholeWork } from "./generation.ts";
import type { OpenAiRequest } from "./openai.ts";
import { HttpError, type LlamaProperties } from "./openai_server.ts";

interface Message {
  choices?: { finish_reason?: string | null }[];
  usage?: { completion_tokens?: number } | null;
  error?: unknown;
}

export class WholeCompletion implements Parts {
  readonly work: Work | undefined;
  readonly #given: OpenAiRequest;
  readonly #llama: LlamaProperties | undefined;
  #tokens = 0;
  #finished = false;

  /** `limit` is the most tokens that it may generate. */
  constructor(given: OpenAiRequest, limit: number, llama: LlamaProperties | undefined) {
    this.#given = given;
    this.#llama = llama;
    const tokens = Math.min(limit, llama?.default_generation_settings.n_ctx ?? limit);
    // An image's bytes say nothing of its tokens.
    const prompt = JSON.stringify(given.body, (key, value: unknown) => key === "image_url" ? undefined : value);
    this.work = given.model.cooperative && wholeWork(tokens, guessTokens(prompt));
  }

  async next(quantum: Quantum): Promise<Progress> {
    const { server, path, body, headers, reply, backendModel: model } = this.#given;
    // Hanging up ends a generation that nobody wants, but only a server that shows its slots can prove that.
    const signal = this.#llama?.endpoint_slots ? AbortSignal.any([quantum.signal, reply.closed]) : quantum.signal;
    const options = { headers, signal: quantum.signal };
    server.cached = [];
    try {
      const response = await server.send(path, JSON.stringify({ ...body, model }), { headers, signal });
      const chunks = response.body!.pipeThrough(new TextDecoderStream());
      if (body.stream === true) await this.#relayEvents(chunks, quantum);
      else this.#relay((await server.reached(Array.fromAsync(chunks), options)).join(""), quantum);
    } catch (error) {
      throw error instanceof LostCall ? new LostCall(error.status, () => server.idle(options)) : error;
    }
    reply.close();
    // Its prompt was only guessed at, which must not spoil the cost that quanta have taught.
    return { units: this.#llama ? 0 : this.#tokens };
  }

  fail(status: Status): void {
    this.#given.reply.close(status);
  }

  async #relayEvents(chunks: ReadableStream<string>, quantum: Quantum): Promise<void> {
    let failure: unknown;
    const parser = createParser({ onEvent: ({ data }) => data === "[DONE]" || this.#relay(data, quantum) });
    // After a bad event the rest is read and dropped, since the stream's end shows that the work has ended.
    const write = (chunk: string): void => {
      try {
        if (!failure) parser.feed(chunk);
      } catch (error) {
        failure = error;
      }
    };
    await this.#given.server.reached(chunks.pipeTo(new WritableStream({ write })), {});
    if (failure) throw failure;
    if (!this.#finished) throw brokenChain("the server's stream ended without a finish reason");
  }

  #relay(text: string, quantum: Quantum): void {
    const message = messageIn(text);
    if (message.error) throw new HttpError(500, text);
    this.#tokens = message.usage?.completion_tokens ?? this.#tokens + 1;
    this.#finished ||= message.choices?.some((choice) => choice.finish_reason) ?? false;
    this.#given.reply.send({ ...message, model: this.#given.body.model, ...quantum.marks() });
  }
}

function messageIn(text: string): Message {
  try {
    return { ...JSON.parse(text) };
  } catch {
    throw brokenChain(`the server's answer is not JSON: ${text.slice(0, 200)}`);
  }
}
