/** One generation as its client sees it, put together from quanta: the limit, the stop strings, the reason, the usage. */
import * as z from "zod";
import type { Work } from "../core/events.ts";
import type { Status } from "../oip/status.ts";
import type { Parts, Progress, Quantum } from "./chain.ts";
import { StopFilter } from "./stop_filter.ts";

export type FinishReason = "stop" | "length";

/** A server's way to go on with a text. */
export interface TextSource {
  /** Tokens in the client's prompt. Known once a step has run. */
  readonly promptTokens: number;
  /** What remains to be done if `left` more tokens are wanted. */
  work(left: number): Work;
  step(ask: Ask): Promise<Step>;
}

export interface Ask extends Quantum {
  /** The client's limit allows this many more tokens. */
  left: number;
  /** The text so far ends in the beginning of a stop string, which the server cannot know. */
  midStop: boolean;
}

export interface Step {
  /** Whole characters. The smaller the pieces, the more exact the usage where a stop string ends the text. */
  pieces: { text: string; tokens: number }[];
  /** The accelerator's work, in tokens. */
  units: number;
  /** Set where the server would not go on. */
  finish?: FinishReason;
}

export interface Delta {
  text: string;
  tokens: number;
  promptTokens: number;
  /** Set on the last. */
  finish?: FinishReason;
}

/** The client. One that does not stream gets a single delta. */
export interface TextSink {
  readonly streams: boolean;
  write(delta: Delta, quantum: Quantum): void;
  fail(status: Status): void;
}

export interface Limits {
  maxTokens: number;
  stop: readonly string[];
  /** The stop string is part of the answer. */
  keepStop?: boolean;
}

/** Stands for no limit: beyond any model's context, yet a number that the core can plan with. */
export const UNLIMITED_TOKENS = 2 ** 20;

/** Sampling settings for measurements: the same tokens each time, and as many as were asked for. */
export const FULL_LENGTH = { temperature: 0, ignore_eos: true };

/** Matching takes the event loop's time, so a request with more or longer stop strings runs whole. */
export const stopStrings: z.ZodType<string[]> = z.preprocess(
  (stop) => typeof stop === "string" ? [stop] : stop ?? [],
  z.array(z.string().max(256)).max(64),
);

/** Text reaches the client when a quantum ends, so one that streams gets short quanta even on an idle accelerator. */
export const MAX_STREAMED_TOKENS = 8;

/** Stands in until a server has counted a text's tokens. */
export function guessTokens(text: string): number {
  return Math.ceil(text.length / 4);
}

/** The work of a generation that must run as one call. */
export function wholeWork(tokens: number, context: number): Work {
  return { units: tokens, least: tokens, context };
}

export class Generation implements Parts {
  readonly #source: TextSource;
  readonly #sink: TextSink;
  readonly #filter: StopFilter;
  #left: number;
  #unsent = { text: "", tokens: 0 };

  constructor(source: TextSource, sink: TextSink, limits: Limits) {
    this.#source = source;
    this.#sink = sink;
    this.#filter = new StopFilter(limits.stop, limits);
    this.#left = limits.maxTokens;
  }

  get work(): Work {
    return this.#source.work(this.#left);
  }

  async next(quantum: Quantum): Promise<Progress> {
    const units = this.#sink.streams ? Math.min(quantum.units, MAX_STREAMED_TOKENS) : quantum.units;
    const step = await this.#source.step({ ...quantum, units, left: this.#left, midStop: this.#filter.holding });
    for (const { text, tokens } of step.pieces) {
      this.#unsent.text += this.#filter.push(text);
      this.#unsent.tokens += tokens;
      this.#left -= tokens;
      if (this.#filter.stopped) break;
    }
    const finish = this.#filter.stopped ? "stop" : step.finish ?? (this.#left <= 0 ? "length" : undefined);
    if (finish) this.#unsent.text += this.#filter.flush();
    if (finish || (this.#sink.streams && this.#unsent.text)) {
      this.#sink.write({ ...this.#unsent, promptTokens: this.#source.promptTokens, finish }, quantum);
      this.#unsent = { text: "", tokens: 0 };
    }
    return { units: step.units, rest: finish ? undefined : this.work };
  }

  fail(status: Status): void {
    this.#sink.fail(status);
  }
}
