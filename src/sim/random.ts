/** Seeded draws, the same on every machine. */
import { P99_SIGMAS } from "../core/runtime.ts";

/** SplitMix32. */
export class Random {
  #state = 0;

  /** Each list of keys gives its own sequence, so that one draw does not depend on which others were made. */
  constructor(...keys: number[]) {
    for (const key of keys) this.#state = mix(this.#state + 0x9e3779b9 ^ key);
  }

  /** Never `least` or `most` itself. */
  uniform(least = 0, most = 1): number {
    this.#state = this.#state + 0x9e3779b9 | 0;
    return least + (most - least) * ((mix(this.#state) >>> 0) + 0.5) / 2 ** 32;
  }

  chance(probability: number): boolean {
    return this.uniform() < probability;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[Math.floor(this.uniform(0, items.length))];
  }

  logNormal(p50: number, p99: number): number {
    const normal = Math.sqrt(-2 * Math.log(this.uniform())) * Math.cos(2 * Math.PI * this.uniform());
    return p50 && p50 * (p99 / p50) ** (normal / P99_SIGMAS);
  }
}

function mix(value: number): number {
  value = Math.imul(value ^ value >>> 16, 0x21f0aaad);
  value = Math.imul(value ^ value >>> 15, 0x735a2d97);
  return value ^ value >>> 15;
}
