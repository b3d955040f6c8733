/**
 * How long a server takes to read a piece of a prompt, counted in the time that it takes to generate one token.
 * That is far from linear: a GPU reads 32 tokens about as fast as one, and a CPU may change its kernel at some size.
 * So pieces come in powers of two, and each size is measured.
 */

/** llama.cpp computes no more than this at once, so a larger piece gains nothing. */
const MAX_PIECE_TOKENS = 512;
/** The weight of a new measurement. */
const GAIN = 0.3;
/** A piece that takes hardly longer than the tokens granted still fits: the plan has a margin. */
const TOLERANCE_UNITS = 0.25;

export class ReadingSpeed {
  readonly #msBySize = new Map<number, number>();

  /** Generating a token is reading one. */
  record(tokens: number, ms: number): void {
    if (!(ms > 0) || tokens < 1 || tokens > MAX_PIECE_TOKENS || !Number.isInteger(Math.log2(tokens))) return;
    const before = this.#msBySize.get(tokens) ?? ms;
    this.#msBySize.set(tokens, before + GAIN * (ms - before));
  }

  /** `ms` of reading, in tokens generated. Undefined until a token has been timed. */
  unitsOf(ms: number): number | undefined {
    const tokenMs = this.#msBySize.get(1);
    return tokenMs && ms / tokenMs;
  }

  /** An unmeasured size is taken to cost twice as much as half of it. */
  cost(tokens: number): number {
    if (tokens <= 1) return 1;
    const size = 2 ** Math.ceil(Math.log2(tokens));
    const ms = this.#msBySize.get(size);
    return (ms && this.unitsOf(ms)) || 2 * this.cost(size / 2);
  }

  /** The largest piece that takes no longer than `units` tokens. An unmeasured size may take one more, once. */
  pieceFor(units: number): number {
    if (!this.#msBySize.has(1)) return 1;
    let size = MAX_PIECE_TOKENS;
    while (size > 1 && this.cost(size) > units + TOLERANCE_UNITS + (this.#msBySize.has(size) ? 0 : 1)) size /= 2;
    return size;
  }

  /** What one token of a long prompt costs. */
  get unitsPerToken(): number {
    const size = Math.max(1, ...this.#msBySize.keys());
    return this.cost(size) / size;
  }
}
