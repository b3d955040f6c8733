/**
 * Reads the JSON of an infer request without stopping the event loop. An image as JSON is tens of megabytes, and one
 * `JSON.parse` of it would hold every other stream up for many frames. So the tensors' arrays are cut out of the text,
 * and parsed a slice at a time.
 */
import { setImmediate } from "node:timers/promises";
import { invalid, messageOf, refusal, StatusError } from "./status.ts";

/** About a quarter of a millisecond of parsing. */
const SLICE_BYTES = 64 * 1024;
/** All of a request but its tensors' arrays. It is parsed in one go. */
export const MAX_JSON_ENVELOPE_BYTES = 2 ** 20;
/** Far more dimensions than a tensor has. */
const MAX_DEPTH = 64;
/** The request, its `inputs`, and one input enclose a `data` or a `shape`. */
const TENSOR_DEPTH = 3;

const [QUOTE, BACKSLASH, COMMA, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = new TextEncoder().encode(
  '"\\,[]{}',
);
const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** A comma inside an array, and the number of brackets that are open there. */
interface Cut {
  at: number;
  depth: number;
}

/** An array, perhaps nested, whose text is not parsed yet. */
export class LazyArray {
  constructor(private readonly text: Uint8Array, private readonly cuts: Cut[]) {}

  /** Each element takes a digit and a comma at the least. */
  get maxLength(): number {
    return this.text.length >> 1;
  }

  /** The elements in row-major order, a slice at a time. With `exact`, integers beyond 2^53 come as bigints. */
  async *slices(exact: boolean): AsyncGenerator<unknown[]> {
    for (let index = 0; index <= this.cuts.length; index++) {
      if (index) await setImmediate();
      const from: Cut | undefined = this.cuts[index - 1];
      const to: Cut | undefined = this.cuts[index];
      // A stand-in element on the far side of each cut lets JSON.parse judge the commas too.
      const text = (from ? "[".repeat(from.depth) + "0" : "") + decode(this.text.subarray(from?.at, to?.at)) +
        (to ? ",0" + "]".repeat(to.depth) : "");
      const elements = flatten(parseSlice(text, exact), []);
      yield elements.slice(from ? 1 : 0, to ? -1 : undefined);
    }
  }
}

/** Like `parseJson`, but each array directly inside a tensor is a `LazyArray`. */
export async function parseLazily(bytes: Uint8Array, sliceBytes = SLICE_BYTES): Promise<unknown> {
  const scanner = new Scanner(bytes, sliceBytes);
  while (scanner.advance()) await setImmediate();
  return attach(parseJson(scanner.envelope()), scanner.arrays, 0);
}

/** Numbers written as integers become bigints: all 64 bits survive, and `1.0` stays apart from `1`. */
export function parseJson(text: string | Uint8Array): unknown {
  const source = typeof text === "string" ? text : decode(text);
  try {
    return JSON.parse(source, reviveInteger);
  } catch (error) {
    throw invalid(`malformed JSON: ${messageOf(error)}`);
  }
}

/** The reverse of `parseJson`. */
export function printJson(value: unknown): string {
  const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };
  return JSON.stringify(value, (_key, member) => typeof member === "bigint" ? rawJSON(String(member)) : member);
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** Longer integers fit no datatype, and turning them into bigints takes more than linear time. */
const INTEGER = /^-?\d{1,20}$/;

function reviveInteger(_key: string, value: unknown, context?: { source: string }): unknown {
  return typeof value === "number" && INTEGER.test(context!.source) ? BigInt(context!.source) : value;
}

function decode(bytes: Uint8Array): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw invalid("the JSON is not UTF-8");
  }
}

function parseSlice(text: string, exact: boolean): unknown[] {
  // Every integer of up to 15 digits is a double.
  if (exact && /\d{16}/.test(text)) return parseJson(text) as unknown[];
  try {
    return JSON.parse(text);
  } catch (error) {
    const elements = parseNonFinite(text);
    if (!elements) throw invalid(`malformed JSON: ${messageOf(error)}`);
    return elements;
  }
}

/** Python's and Triton's JSON writers spell out `NaN` and `Infinity`, which a depth map may well hold. */
function parseNonFinite(text: string): unknown[] | undefined {
  if (text.includes('"')) return undefined;
  try {
    const quoted = text.replace(/NaN|-?Infinity/g, '"$&"');
    return JSON.parse(quoted, (_key, value) => typeof value === "string" ? Number(value) : value);
  } catch {
    return undefined;
  }
}

function flatten(array: unknown[], into: unknown[]): unknown[] {
  for (const element of array) {
    if (Array.isArray(element)) flatten(element, into);
    else into.push(element);
  }
  return into;
}

/** Puts each array back where the envelope holds its index. */
function attach(value: unknown, arrays: LazyArray[], depth: number): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (depth === TENSOR_DEPTH) return Array.isArray(value) ? arrays[Number(value[0])] : value;
  const members = value as Record<string, unknown>;
  for (const key of Object.keys(members)) members[key] = attach(members[key], arrays, depth + 1);
  return value;
}

/** Follows strings and brackets only. Whether the text is JSON is for JSON.parse to say. */
class Scanner {
  readonly arrays: LazyArray[] = [];
  private readonly outside: string[] = [];
  private outsideFrom = 0;
  private outsideBytes = 0;
  private at = 0;
  private depth = 0;
  private inString = false;
  private array?: { start: number; cuts: Cut[] };

  constructor(private readonly bytes: Uint8Array, private readonly sliceBytes: number) {}

  /** Scans one slice. False at the end. */
  advance(): boolean {
    const { bytes } = this;
    const end = Math.min(this.at + this.sliceBytes, bytes.length);
    let { at, inString } = this;
    let wantsCut = this.array !== undefined;
    for (; at < end; at++) {
      const byte = bytes[at];
      if (byte === QUOTE) inString = !inString;
      else if (inString) at += byte === BACKSLASH ? 1 : 0;
      else if (byte >= OPEN_ARRAY) this.bracket(byte, at);
      else if (wantsCut && byte === COMMA) {
        this.array?.cuts.push({ at: at - this.array.start, depth: this.depth - TENSOR_DEPTH });
        wantsCut = false;
      }
    }
    this.at = at;
    this.inString = inString;
    return at < bytes.length;
  }

  /** The text with `[index]` in place of each array that was cut out. */
  envelope(): string {
    if (this.array) throw invalid("malformed JSON: it ends inside a tensor");
    this.keep(this.bytes.length);
    return this.outside.join("");
  }

  private bracket(byte: number, at: number): void {
    if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) {
      if (this.array && byte === OPEN_OBJECT) throw invalid("a tensor's elements cannot be objects");
      if (byte === OPEN_ARRAY && this.depth === TENSOR_DEPTH) {
        this.keep(at);
        this.array = { start: at, cuts: [] };
      }
      if (++this.depth > MAX_DEPTH) throw invalid(`the JSON is nested more than ${MAX_DEPTH} deep`);
    } else if ((byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) && --this.depth === TENSOR_DEPTH && this.array) {
      this.outside.push(`[${this.arrays.length}]`);
      this.arrays.push(new LazyArray(this.bytes.subarray(this.array.start, at + 1), this.array.cuts));
      this.array = undefined;
      this.outsideFrom = at + 1;
    }
  }

  private keep(end: number): void {
    // The brackets count too, so that a run of empty arrays has a bound.
    this.outsideBytes += end - this.outsideFrom + "[]".length;
    if (this.outsideBytes > MAX_JSON_ENVELOPE_BYTES) {
      throw new StatusError(refusal("too_large", `over ${MAX_JSON_ENVELOPE_BYTES} bytes of JSON besides tensor data`));
    }
    this.outside.push(decode(this.bytes.subarray(this.outsideFrom, end)));
  }
}
