/** Cuts a text that comes piece by piece at its first stop string, wherever the pieces' borders fall. */
export class StopFilter {
  readonly #stops: readonly string[];
  readonly #keepStop: boolean;
  /** The end of the text so far, which may turn out to begin a stop string. */
  #held = "";
  #stopped = false;

  constructor(stops: readonly string[], { keepStop = false }: { keepStop?: boolean } = {}) {
    this.#stops = stops.filter((stop) => stop !== "");
    this.#keepStop = keepStop;
  }

  get stopped(): boolean {
    return this.#stopped;
  }

  get holding(): boolean {
    return this.#held !== "";
  }

  /** Returns the text that is now certain to be part of the answer. */
  push(piece: string): string {
    const text = this.#held + piece;
    const [first] = this.#stops.map((stop) => ({ stop, at: text.indexOf(stop) })).filter(({ at }) => at >= 0)
      .sort((a, b) => a.at - b.at);
    if (first) {
      this.#stopped = true;
      this.#held = "";
      return text.slice(0, first.at + (this.#keepStop ? first.stop.length : 0));
    }
    const certain = Math.min(text.length, ...this.#stops.map((stop) => startOfUnfinished(stop, text)));
    this.#held = text.slice(certain);
    return text.slice(0, certain);
  }

  /** The text has ended, so what was held back belongs to it. */
  flush(): string {
    const held = this.#held;
    this.#held = "";
    return held;
  }
}

/** Where the longest end of `text` starts that is a beginning of `stop`. */
function startOfUnfinished(stop: string, text: string): number {
  let at = Math.max(0, text.length - stop.length + 1);
  while (at < text.length && !stop.startsWith(text.slice(at))) at++;
  return at;
}
