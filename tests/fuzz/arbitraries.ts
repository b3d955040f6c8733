/** What the fuzz tests share. `VIG_FUZZ_SCALE=100 VIG_FUZZ_SEED=7` makes a longer run on other inputs. */
import * as fc from "fast-check";

export function runs(count: number) {
  const seed = Number(Deno.env.get("VIG_FUZZ_SEED") ?? 1);
  return { seed, numRuns: count * Number(Deno.env.get("VIG_FUZZ_SCALE") ?? 1) };
}

export const text = fc.oneof(fc.string({ maxLength: 6 }), fc.string({ unit: "binary", maxLength: 6 }));
export const int64 = fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n });

/** Damage to a message: bytes overwritten, put in, taken out, or its end cut off. */
export function damage(byte: fc.Arbitrary<number>) {
  const edit = fc.record({ at: fc.nat(), kind: fc.constantFrom("set", "set", "insert", "remove", "cut"), byte });
  return fc.array(edit, { minLength: 1, maxLength: 3 });
}

export function damaged(bytes: Uint8Array, edits: { at: number; kind: string; byte: number }[]): Uint8Array {
  const result = [...bytes];
  for (const { at, kind, byte } of edits) {
    const removed = kind === "cut" ? Infinity : kind === "insert" ? 0 : 1;
    result.splice(at % (result.length + 1), removed, ...kind === "set" || kind === "insert" ? [byte] : []);
  }
  return Uint8Array.from(result);
}
