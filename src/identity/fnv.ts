/** 64-bit FNV-1a. It is fixed by its definition, so no update of a toolchain changes a stored fingerprint. */

const OFFSET_BASIS = 0xcbf29ce484222325n;
const PRIME = 0x100000001b3n;

/** Text, numbers and lists of them. An absent value differs from every present one. */
export type Fields = string | number | undefined | readonly Fields[];

export function fnv1a(text: string): bigint {
  let hash = OFFSET_BASIS;
  for (const byte of new TextEncoder().encode(text)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * PRIME);
  return hash;
}

/** JSON's quotes and brackets separate the fields, so `["ab", "c"]` does not hash like `["a", "bc"]`. */
export function hashFields(fields: readonly Fields[]): bigint {
  return fnv1a(JSON.stringify(fields));
}
