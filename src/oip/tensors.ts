/** Tensor data in its two forms on the wire, raw bytes and typed contents, and the values of parameters. */
import type {
  Datatype,
  InferParameter,
  InferParameters,
  InferTensor,
  ModelInferRequest,
  ModelInferResponse,
  TensorContents,
} from "./messages.ts";
import { invalid } from "./status.ts";

interface ArrayType {
  readonly BYTES_PER_ELEMENT: number;
  new (buffer: ArrayBufferLike, offset: number, length: number): NumericArray;
  from(values: ArrayLike<never>): NumericArray;
}

export type NumericArray = ArrayBufferView & ArrayLike<number | bigint> & Iterable<number | bigint>;

/** Typed arrays use the machine's byte order. Every platform of Deno is little-endian, like the protocol. */
const LAYOUTS: Record<Exclude<Datatype, "BYTES">, [array: ArrayType, field?: keyof TensorContents]> = {
  BOOL: [Uint8Array, "bool_contents"],
  UINT8: [Uint8Array, "uint_contents"],
  UINT16: [Uint16Array, "uint_contents"],
  UINT32: [Uint32Array, "uint_contents"],
  UINT64: [BigUint64Array, "uint64_contents"],
  INT8: [Int8Array, "int_contents"],
  INT16: [Int16Array, "int_contents"],
  INT32: [Int32Array, "int_contents"],
  INT64: [BigInt64Array, "int64_contents"],
  FP16: [Float16Array],
  FP32: [Float32Array, "fp32_contents"],
  FP64: [Float64Array, "fp64_contents"],
  // JavaScript has no such number, so the elements are bit patterns.
  BF16: [Uint16Array],
};

const LENGTH_PREFIX_BYTES = 4;

function layoutOf(datatype: string): [array: ArrayType, field?: keyof TensorContents] {
  if (!Object.hasOwn(LAYOUTS, datatype)) throw invalid(`unknown datatype "${datatype}"`);
  return LAYOUTS[datatype as keyof typeof LAYOUTS];
}

/** The size of one element. Undefined for BYTES, whose elements vary. Throws on an unknown datatype. */
export function elementBytes(datatype: string): number | undefined {
  return datatype === "BYTES" ? undefined : layoutOf(datatype)[0].BYTES_PER_ELEMENT;
}

export function elementCount(shape: readonly number[]): number {
  return shape.reduce((product, size) => product * size, 1);
}

/** The elements of a raw tensor of any datatype but BYTES. A view where `raw` is aligned, else a copy. */
export function numbersOf(datatype: string, raw: Uint8Array): NumericArray {
  const [Type] = layoutOf(datatype);
  const size = Type.BYTES_PER_ELEMENT;
  if (raw.length % size) throw invalid(`${raw.length} bytes are no whole number of ${datatype} elements`);
  const aligned = raw.byteOffset % size ? new Uint8Array(raw) : raw;
  return new Type(aligned.buffer, aligned.byteOffset, raw.length / size);
}

/** The raw form of elements of any datatype but BYTES. The 64-bit integer types take bigints. */
export function packNumbers(datatype: string, values: ArrayLike<number | bigint | boolean>): Uint8Array {
  return new Uint8Array(layoutOf(datatype)[0].from(values as ArrayLike<never>).buffer);
}

/** The raw form of a BYTES tensor. Strings become UTF-8. */
export function packBytes(elements: readonly (Uint8Array | string)[]): Uint8Array {
  const encoder = new TextEncoder();
  const parts = elements.map((element) => typeof element === "string" ? encoder.encode(element) : element);
  const raw = new Uint8Array(parts.reduce((sum, part) => sum + LENGTH_PREFIX_BYTES + part.length, 0));
  const view = new DataView(raw.buffer);
  let offset = 0;
  for (const part of parts) {
    view.setUint32(offset, part.length, true);
    raw.set(part, offset + LENGTH_PREFIX_BYTES);
    offset += LENGTH_PREFIX_BYTES + part.length;
  }
  return raw;
}

/** The elements of a raw BYTES tensor, as views. */
export function unpackBytes(raw: Uint8Array): Uint8Array[] {
  const view = new DataView(raw.buffer, raw.byteOffset, raw.length);
  const elements: Uint8Array[] = [];
  for (let offset = 0; offset < raw.length;) {
    const start = offset + LENGTH_PREFIX_BYTES;
    offset = start > raw.length ? Infinity : start + view.getUint32(offset, true);
    if (offset > raw.length) throw invalid(`BYTES element ${elements.length} runs past the end of its tensor`);
    elements.push(raw.subarray(start, offset));
  }
  return elements;
}

function contentsToRaw(datatype: string, contents: TensorContents): Uint8Array {
  if (datatype === "BYTES") return packBytes(contents.bytes_contents ?? []);
  return packNumbers(datatype, (contents[typedField(datatype)] ?? []) as number[]);
}

export function rawToContents(datatype: string, raw: Uint8Array): TensorContents {
  if (datatype === "BYTES") return { bytes_contents: unpackBytes(raw) };
  const values = Array.from(numbersOf(datatype, raw));
  return { [typedField(datatype)]: datatype === "BOOL" ? values.map(Boolean) : values };
}

function typedField(datatype: string): keyof TensorContents {
  const [, field] = layoutOf(datatype);
  if (!field) throw invalid(`${datatype} has no typed contents; send it raw`);
  return field;
}

export function inSharedMemory(tensor: { parameters?: InferParameters }): boolean {
  return tensor.parameters?.shared_memory_region !== undefined;
}

/** Each input's raw data, whichever form it came in. An input in shared memory has none. */
export function inputData({ inputs, raw_input_contents: raw }: ModelInferRequest): Uint8Array[] {
  const carried = inputs.filter((input) => !inSharedMemory(input));
  if (raw.length && raw.length !== carried.length) {
    throw invalid(`${raw.length} raw contents for ${carried.length} inputs`);
  }
  let next = 0;
  return inputs.map((input) => inSharedMemory(input) ? new Uint8Array() : raw[next++] ?? typedData(input));
}

/** Each output's raw data, whichever form it came in. */
export function outputData({ outputs, raw_output_contents: raw }: ModelInferResponse): Uint8Array[] {
  return outputs.map((output, index) => raw[index] ?? typedData(output));
}

function typedData({ datatype, contents }: InferTensor): Uint8Array {
  return contents ? contentsToRaw(datatype, contents) : new Uint8Array();
}

/** Throws unless `raw` holds exactly the elements that the tensor's shape calls for. */
export function checkSize({ name, datatype, shape }: InferTensor, raw: Uint8Array): void {
  const size = elementBytes(datatype);
  const found = size ? raw.length / size : unpackBytes(raw).length;
  if (found !== elementCount(shape) || shape.some((dimension) => dimension < 0)) {
    throw invalid(`tensor "${name}" of shape [${shape}] has ${found} ${datatype} elements`);
  }
}

export type ParameterValue = boolean | bigint | number | string;

/** Integers come as bigints, doubles as numbers. */
export function parameterValue(parameter: InferParameter | undefined): ParameterValue | undefined {
  return parameter?.bool_param ?? parameter?.int64_param ?? parameter?.string_param ?? parameter?.double_param ??
    parameter?.uint64_param;
}

/** A whole number becomes an int64 where it fits, since Triton refuses uint64 for custom parameters. */
export function toParameter(value: ParameterValue): InferParameter {
  if (typeof value === "boolean") return { bool_param: value };
  if (typeof value === "string") return { string_param: value };
  if (typeof value === "number" && !Number.isSafeInteger(value)) return { double_param: value };
  return value < 2n ** 63n ? { int64_param: BigInt(value) } : { uint64_param: BigInt(value) };
}

export function toParameters(values: Record<string, ParameterValue>): InferParameters {
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, toParameter(value)]));
}
