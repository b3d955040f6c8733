/**
 * Reads the JSON of an infer request without stopping the event loop. An image as JSON is tens of megabytes, and one
 * `JSON.parse` of it would hold every other stream up for many frames. So the tensors' arrays are cut out of the text,
 * and parsed a slice at a time.
 */
import { setImmediate } from "node:timers/promises";
import { invalid, messageOf, refusal, StatusError } from "./status.ts";

/** About a quarter of a millisecond of parsing. */
const SLICE_BYTES = 64 * 1024;
/** All of a request but its tensors' arrays. It is parsed in one go, which these limits keep short. */
const MAX_ENVELOPE_BYTES = 4 * 2 ** 20;
const MAX_ENVELOPE_VALUES = 8192;
/** Far more dimensions than a tensor has. */
const MAX_DEPTH = 64;

const [QUOTE, BACKSLASH, COMMA, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = new TextEncoder().encode(
  '"\\,[]{}',
);
const lenient = new TextDecoder();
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

  async count(): Promise<number> {
    let count = 0;
    for await (const slice of this.slices(false)) count += slice.length;
    return count;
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
      const parsed = parseSlice(text, exact);
      const elements = parsed.some(Array.isArray) ? flatten(parsed, []) : parsed;
      yield elements.slice(from ? 1 : 0, to ? -1 : undefined);
    }
  }
}

/** Like `parseJson`, but each array inside exactly `arrayDepth` brackets is a `LazyArray`. */
export async function parseLazily(bytes: Uint8Array, arrayDepth: number, sliceBytes = SLICE_BYTES): Promise<unknown> {
  const scanner = new Scanner(bytes, arrayDepth, sliceBytes);
  while (scanner.advance()) await setImmediate();
  return attach(parseJson(scanner.envelope()), scanner.arrays, arrayDepth);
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
  if (depth === 0) return Array.isArray(value) ? arrays[Number(value[0])] : value;
  const members = value as Record<string, unknown>;
  for (const key of Object.keys(members)) members[key] = attach(members[key], arrays, depth - 1);
  return value;
}

/** Follows strings and brackets only. Whether the text is JSON is for JSON.parse to say. */
class Scanner {
  readonly arrays: LazyArray[] = [];
  private readonly outside: string[] = [];
  private outsideFrom = 0;
  private outsideBytes = 0;
  private outsideCommas = 0;
  private at = 0;
  private depth = 0;
  private inString = false;
  private array?: { start: number; cuts: Cut[] };

  constructor(
    private readonly bytes: Uint8Array,
    private readonly arrayDepth: number,
    private readonly sliceBytes: number,
  ) {}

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
      else if (byte !== COMMA) continue;
      else if (!this.array) this.outsideCommas++;
      else if (wantsCut) {
        this.array.cuts.push({ at: at - this.array.start, depth: this.depth - this.arrayDepth });
        wantsCut = false;
        // Most slices of a flat tensor hold only numbers, and a native search shows that sooner than this loop.
        const rest = lenient.decode(bytes.subarray(at, end));
        if (![...'"[]{}'].some((mark) => rest.includes(mark))) at = end - 1;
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
      if (byte === OPEN_ARRAY && this.depth === this.arrayDepth) {
        this.keep(at);
        this.array = { start: at, cuts: [] };
      }
      if (++this.depth > MAX_DEPTH) throw invalid(`the JSON is nested more than ${MAX_DEPTH} deep`);
    } else if ((byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) && --this.depth === this.arrayDepth && this.array) {
      this.outside.push(`[${this.arrays.length}]`);
      this.arrays.push(new LazyArray(this.bytes.subarray(this.array.start, at + 1), this.array.cuts));
      this.array = undefined;
      this.outsideFrom = at + 1;
    }
  }

  private keep(end: number): void {
    this.outsideBytes += end - this.outsideFrom;
    if (this.outsideBytes > MAX_ENVELOPE_BYTES || this.outsideCommas + this.arrays.length > MAX_ENVELOPE_VALUES) {
      const limits = `${MAX_ENVELOPE_BYTES} bytes or ${MAX_ENVELOPE_VALUES} values`;
      throw new StatusError(refusal("too_large", `the JSON has over ${limits} besides its tensors' arrays`));
    }
    this.outside.push(decode(this.bytes.subarray(this.outsideFrom, end)));
  }
}
