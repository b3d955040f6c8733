/** Gives each stream's name the number by which the core knows it. */

/** Beyond this, the stream that was heard from longest ago is forgotten. */
const MAX_STREAMS = 4096;

export class StreamNames {
  readonly #numbers = new Map<string, number>();
  readonly #names = new Map<number, string>();
  #next = 0;

  numberOf(name: string): number {
    const number = this.#numbers.get(name) ?? this.#next++;
    // A map keeps the order of insertion, so its first entry is the one least recently used.
    this.#numbers.delete(name);
    this.#numbers.set(name, number);
    this.#names.set(number, name);
    if (this.#numbers.size > MAX_STREAMS) {
      const [[oldest, itsNumber]] = this.#numbers;
      this.#numbers.delete(oldest);
      this.#names.delete(itsNumber);
    }
    return number;
  }

  nameOf(number: number): string | undefined {
    return this.#names.get(number);
  }
}
