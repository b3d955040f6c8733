/**
 * Goes on with a text on llama.cpp, by token ids. The server keeps what it has read, so the prompt too is read in
 * quanta, and the core hears of that as so many tokens' time rather than as context.
 */
import * as z from "zod";
import type { Work } from "../core/events.ts";
import { brokenChain } from "./chain.ts";
import type { Ask, Step, TextSource } from "./generation.ts";
import type { CallOptions, OpenAiServer } from "./openai_server.ts";

const completionSchema = z.object({
  content: z.string(),
  tokens: z.array(z.int()),
  id_slot: z.int(),
  stop_type: z.string(),
  truncated: z.boolean(),
  timings: z.object({ prompt_n: z.number(), prompt_ms: z.number(), predicted_ms: z.number() }),
});

type Completion = z.output<typeof completionSchema>;

/** Spares the server writing out the prompt and all settings with each quantum. */
const RESPONSE_FIELDS = Object.keys(completionSchema.shape);

/**
 * llama.cpp parses every answer as a chat message, and fails on text that begins within a character.
 * This parser accepts any text. Builds from before that parsing ignore it.
 */
const ANY_TEXT = JSON.stringify({ parsers: [{ type: "epsilon" }], rules: {}, root: 0 });

export interface LlamaRequest {
  prompt: number[];
  stop: string[];
  /** Sent with each quantum: the model and the client's sampling settings. */
  settings: { model: string };
  headers: CallOptions["headers"];
}

export class LlamaSource implements TextSource {
  readonly promptTokens: number;
  readonly #server: OpenAiServer;
  readonly #request: LlamaRequest;
  /** The prompt and all that has been generated. */
  readonly #tokens: number[];
  /** How many of them the server has read. Unknown until the first turn, as other requests run before. */
  #read: number | undefined;
  #slot = -1;
  /** The last tokens, where they end within a character, and how much of their text has been passed on. */
  #unsettled = { tokens: [] as number[], passedOn: 0 };

  constructor(server: OpenAiServer, request: LlamaRequest) {
    this.#server = server;
    this.#request = request;
    this.#tokens = [...request.prompt];
    this.promptTokens = request.prompt.length;
  }

  work(left: number): Work {
    return { units: left + Math.ceil(this.#server.reading.cost(this.#unread())) - 1, context: 0 };
  }

  async step(ask: Ask): Promise<Step> {
    const { reading } = this.#server;
    const unread = this.#unread();
    const piece = reading.pieceFor(ask.units);
    if (piece < unread) {
      // llama.cpp generates a token even where it is asked for none. This one is thrown away.
      const { units } = await this.#complete(this.#tokens.length - unread + piece, 1, [], ask);
      return { pieces: [], units };
    }

    // The server sees a stop string only if all of it is in this quantum's text. Otherwise each token is looked at here.
    const { stop } = this.#request;
    const careful = stop.length > 0 && (ask.midStop || this.#unsettled.tokens.length > 0);
    const wanted = careful ? 1 : Math.min(ask.left, Math.max(1, Math.round(ask.units + 1 - reading.cost(unread))));
    const completion = await this.#complete(this.#tokens.length, wanted, careful ? [] : stop, ask);
    const { tokens, stop_type, truncated, units } = completion;
    if (!["limit", "eos", "word"].includes(stop_type) || tokens.length === 0) {
      throw brokenChain(`a quantum ended with "${stop_type}" after ${tokens.length} tokens`);
    }
    const full = truncated || tokens.length < wanted || tokens.length >= ask.left;
    const finish = stop_type !== "limit" ? "stop" : full ? "length" : undefined;
    this.#tokens.push(...tokens);
    this.#read = this.#tokens.length - 1;
    this.#server.cached = this.#tokens;
    const text = await this.#textOf(completion, finish !== undefined, ask);
    return { pieces: [{ text, tokens: tokens.length }], units, finish };
  }

  /** At least one: the last token is read in order to generate the next. */
  #unread(): number {
    const { cached } = this.#server;
    const read = this.#read ?? this.#tokens.findIndex((token, index) => token !== cached[index]);
    return read < 0 ? 1 : this.#tokens.length - read;
  }

  async #complete(length: number, tokens: number, stop: string[], ask: Ask): Promise<Completion & { units: number }> {
    const { settings, headers } = this.#request;
    const prompt = this.#tokens.slice(0, length);
    this.#server.cached = [];
    const completion = await this.#server.json(
      "/completion",
      {
        id_slot: this.#slot,
        ...settings,
        prompt,
        stop,
        n_predict: tokens,
        cache_prompt: true,
        // Not streamed: a stream leaves out the ids of tokens that end within a character.
        return_tokens: true,
        response_fields: RESPONSE_FIELDS,
        chat_parser: ANY_TEXT,
      },
      completionSchema,
      { headers, signal: ask.signal },
    );
    this.#server.cached = prompt;
    this.#read = length;
    this.#slot = completion.id_slot;

    const { reading } = this.#server;
    const { prompt_n, prompt_ms, predicted_ms } = completion.timings;
    // The first token falls out of reading the prompt.
    const further = Math.max(0, completion.tokens.length - 1);
    reading.record(prompt_n, prompt_ms);
    if (further > 0) reading.record(1, predicted_ms / further);
    return { ...completion, units: further + (prompt_n > 1 ? reading.unitsOf(prompt_ms) ?? prompt_n : 1) };
  }

  /** The server writes U+FFFD for each part of a character that lies in two quanta, so that text is made from ids. */
  async #textOf({ content, tokens, stop_type }: Completion, last: boolean, { signal }: Ask): Promise<string> {
    const { tokens: before, passedOn } = this.#unsettled;
    if (before.length === 0 && (last || !content.endsWith("\uFFFD"))) return content;
    const all = [...before, ...stop_type === "eos" ? tokens.slice(0, -1) : tokens];
    const { settings: { model }, headers } = this.#request;
    const schema = z.object({ content: z.string() });
    const text = before.length === 0
      ? content
      : (await this.#server.json("/detokenize", { model, tokens: all }, schema, { headers, signal })).content;
    const whole = last ? text : text.replace(/\uFFFD$/, "");
    this.#unsettled = whole === text ? { tokens: [], passedOn: 0 } : { tokens: all, passedOn: whole.length };
    return whole.slice(passedOn);
  }
}
