/** A tensor's elements as JSON values, and back. */
import { Buffer } from "node:buffer";
import type { TensorMetadata } from "./messages.ts";
import { LazyArray } from "./rest_json.ts";
import { invalid, MAX_MESSAGE_BYTES, refusal, StatusError } from "./status.ts";
import { elementBytes, elementCount, numbersOf, packBytes, unpackBytes } from "./tensors.ts";

/** About a third of a millisecond of writing floats. */
const SLICE_ELEMENTS = 8192;

const encoder = new TextEncoder();

type Elements = { [index: number]: number | bigint };

/** The raw form of `data`: a `LazyArray`, a flat array, or a lone element. */
export async function jsonToRaw(tensor: TensorMetadata, data: unknown): Promise<Uint8Array> {
  const { name, datatype, shape } = tensor;
  const count = elementCount(shape);
  const size = elementBytes(datatype);
  const mismatch = (found: string | number): StatusError =>
    invalid(`tensor "${name}" of shape [${shape}] has ${found} elements`);
  const lazy = data instanceof LazyArray;
  // Memory is taken by the shape, so the shape must first be one that the text could fill.
  if (lazy && count > data.maxLength) throw mismatch("too few");
  if (!lazy && count !== [data].flat().length) throw mismatch([data].flat().length);
  if (count * (size ?? 0) > MAX_MESSAGE_BYTES) {
    throw new StatusError(refusal("too_large", `tensor "${name}" is over ${MAX_MESSAGE_BYTES} bytes`));
  }

  const raw = new Uint8Array(count * (size ?? 0));
  const strings: Uint8Array[] = [];
  let filled = 0;
  for await (const slice of lazy ? data.slices(datatype.endsWith("INT64")) : [[data].flat()]) {
    if (filled + slice.length > count) throw mismatch("too many");
    const bad = size ? store(datatype, slice, numbersOf(datatype, raw) as Elements, filled) : slice.findIndex(notText);
    if (bad >= 0) throw invalid(`element ${filled + bad} of tensor "${name}" is no ${datatype} value`);
    if (!size) strings.push(packBytes(slice as string[]));
    filled += slice.length;
  }
  if (filled !== count) throw mismatch(filled);
  return size ? raw : Buffer.concat(strings);
}

function notText(value: unknown): boolean {
  return typeof value !== "string";
}

/** Gives the index of the first value that the datatype cannot hold, or -1. */
function store(datatype: string, values: unknown[], into: Elements, offset: number): number {
  if (datatype === "BF16") throw invalid("BF16 has no JSON form; send it as binary data");
  const kind = datatype === "BOOL" ? "boolean" : "number";
  const wide = datatype.endsWith("INT64");
  const rounds = datatype.startsWith("FP");
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (typeof value !== "bigint" ? typeof value !== kind || wide && !Number.isSafeInteger(value) : kind !== "number") {
      return index;
    }
    const element = wide ? BigInt(value as number) : Number(value);
    into[offset + index] = element;
    // A typed array wraps what does not fit, so reading it back is the range check.
    if (!rounds && into[offset + index] !== element) return index;
  }
  return -1;
}

/** The elements as the text between a JSON array's brackets, in slices that each cost little time. */
export function* rawToJson(datatype: string, raw: Uint8Array): Generator<Uint8Array> {
  if (datatype === "BF16") throw invalid("BF16 has no JSON form; ask for binary data");
  const elements: ArrayLike<unknown> = datatype === "BYTES" ? unpackBytes(raw) : numbersOf(datatype, raw);
  for (let start = 0; start < elements.length; start += SLICE_ELEMENTS) {
    const slice = new Array(Math.min(SLICE_ELEMENTS, elements.length - start));
    for (let index = 0; index < slice.length; index++) slice[index] = elements[start + index];
    const text = (start ? "," : "") + sliceToText(datatype, slice);
    yield datatype === "BYTES" ? Buffer.from(text, "latin1") : encoder.encode(text);
  }
}

/** One character a byte, so that strings come out as they are, UTF-8 or not. */
function sliceToText(datatype: string, slice: unknown[]): string {
  if (datatype.endsWith("INT64")) return slice.join();
  if (datatype === "BOOL") return slice.map(Boolean).join();
  if (datatype === "BYTES") {
    return (slice as Uint8Array[]).map((bytes) => JSON.stringify(Buffer.from(bytes).toString("latin1"))).join();
  }
  // JSON.stringify takes half the time of join, but writes null for NaN and Infinity.
  const text = JSON.stringify(slice);
  return text.includes("null") ? slice.join() : text.slice(1, -1);
}
