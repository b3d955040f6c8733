/** Goes on with a text on Triton's vLLM backend, which takes no token ids: each quantum sends all the text so far. */
import type { Work } from "../core/events.ts";
import type { ModelInferRequest } from "../oip/messages.ts";
import { brokenChain } from "./chain.ts";
import { type Ask, guessTokens, type Step, type TextSource } from "./generation.ts";
import { type OipExchange, WANT_FINAL } from "./oip_exchange.ts";
import { amended, outputValues, UNFINISHED, type Value, type Values, WANT_EXTRA_OUTPUTS } from "./vllm_contract.ts";

/** A character has at most four bytes, but a token may end one and begin the next, which holds back both. */
const MAX_TEXTLESS_TOKENS = 12;

export class VllmSource implements TextSource {
  promptTokens = 0;
  /** As the backend reported it. */
  modelVersion = "";
  readonly #exchange: OipExchange;
  readonly #request: ModelInferRequest;
  readonly #inputs: Values;
  readonly #options: { hasStop: boolean; ignoreEos: boolean };
  #text: string;
  #context: number;
  /** The last quantum ended in this many tokens without text, as within a character. The next must get past them. */
  #textless = 0;

  constructor(
    exchange: OipExchange,
    request: ModelInferRequest,
    inputs: Values,
    options: { hasStop: boolean; ignoreEos: boolean },
  ) {
    this.#exchange = exchange;
    this.#request = request;
    this.#inputs = inputs;
    this.#options = options;
    this.#text = String(inputs.text_input);
    this.#context = guessTokens(this.#text);
  }

  work(left: number): Work {
    return { units: left, context: this.#context, ...this.#textless && { least: Math.min(left, this.#textless + 1) } };
  }

  async step(ask: Ask): Promise<Step> {
    const tokens = Math.min(ask.left, Math.max(ask.units, this.#textless + 1));
    const { pieces, reason } = await this.#generate(tokens, ask);
    const units = tokensIn(pieces);
    if (reason === "stop") return { pieces, units, finish: "stop" };
    if (reason !== "length") {
      throw brokenChain(`a quantum ended ${reason === UNFINISHED ? "without a finish reason" : `with "${reason}"`}`);
    }
    if (units === 0) throw brokenChain("a quantum gave no token");
    // Fewer tokens than were asked for mean that the model's context is full.
    if (units < tokens || units >= ask.left) return { pieces, units, finish: "length" };

    let kept = wholeCharacters(pieces);
    this.#textless = units - tokensIn(kept);
    if (this.#textless > MAX_TEXTLESS_TOKENS) {
      if (!this.#options.ignoreEos) throw brokenChain(`${this.#textless} tokens in a row have no text to go on from`);
      [kept, this.#textless] = [pieces, 0];
    }
    this.#text += kept.map(({ text }) => text).join("");
    this.#context += tokensIn(kept);
    return { pieces: kept, units };
  }

  /** Always streamed, because only deltas tell which tokens a character or a stop string ends in. */
  async #generate(tokens: number, ask: Ask): Promise<{ pieces: Step["pieces"]; reason: Value }> {
    const { parameters, ...inputs } = amended(
      this.#request,
      this.#inputs,
      { text_input: this.#text, stream: true, exclude_input_in_output: true, ...WANT_EXTRA_OUTPUTS },
      // vLLM would otherwise hold back the end of its text, and the deltas would not match their tokens.
      { max_tokens: tokens, ...this.#options.hasStop && { include_stop_str_in_output: true } },
    );
    const pieces: Step["pieces"] = [];
    let reason: Value = UNFINISHED;
    const changes = { ...inputs, parameters: { ...parameters, ...WANT_FINAL }, outputs: [] };
    await this.#exchange.call("ModelStreamInfer", changes, ask, (response) => {
      if (response.outputs.length === 0) return;
      const values = outputValues(response);
      pieces.push({ text: String(values.text_output ?? ""), tokens: Number(values.num_output_tokens ?? 0) });
      reason = values.finish_reason ?? reason;
      this.#context = Number(values.num_input_tokens ?? this.#context);
      this.promptTokens ||= this.#context;
      this.modelVersion = response.model_version;
    });
    return { pieces, reason };
  }
}

function tokensIn(pieces: Step["pieces"]): number {
  return pieces.reduce((sum, { tokens }) => sum + tokens, 0);
}

/** Drops the tokens of a character that the quantum's end cut short. It shows as no text, or as U+FFFD. */
function wholeCharacters(pieces: Step["pieces"]): Step["pieces"] {
  const last = pieces.findLastIndex(({ text }) => /[^\uFFFD]/.test(text));
  if (last < 0) return [];
  const { text, tokens } = pieces[last];
  const whole = text.replace(/\uFFFD+$/, "");
  return [...pieces.slice(0, last), { text: whole, tokens: whole === text ? tokens : Math.max(1, tokens - 1) }];
}
