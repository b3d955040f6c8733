/** A REST infer request, as the bytes of a `ModelInferRequest`. */
import protobuf from "protobufjs";
import { encodeRequest } from "./codec.ts";
import type { InferParameter, InferParameters, InferTensor, ModelInferRequest, TensorMetadata } from "./messages.ts";
import { isObject, LazyArray, parseLazily } from "./rest_json.ts";
import { jsonToRaw } from "./rest_tensors.ts";
import { invalid } from "./status.ts";
import { elementBytes, elementCount, inSharedMemory, packBytes, toParameter } from "./tensors.ts";

/** The model that a path names. */
export interface Target {
  name: string;
  version: string;
}

export interface Translated {
  /** Of the whole message. */
  length: number;
  /** The message in order. A number stands for that many bytes of the body's binary part, which need not be here yet. */
  parts: (Uint8Array | number)[];
  /** Whether the client wants this output as binary data. */
  wantsBinary(output: string): boolean;
}

/** `raw_input_contents`, length-delimited. */
const RAW_INPUT_TAG = 7 << 3 | 2;
/** The request, its `inputs`, and one input enclose a `data` or a `shape`. */
const TENSOR_DEPTH = 3;
const MAX_DIMENSIONS = 32;

/** Throws a `StatusError` that says what is wrong with the JSON. */
export async function translateRequest(target: Target, json: Uint8Array, sliceBytes?: number): Promise<Translated> {
  const body = objectOf(await parseLazily(json, TENSOR_DEPTH, sliceBytes), "the request");
  const { binary_data_output: allBinary, ...parameters } = parametersOf(body.parameters, "the request");
  const inputs: InferTensor[] = [];
  const data: (Uint8Array | number)[] = [];
  for (const entry of listOf(body.inputs, "inputs")) {
    const [input, contents] = await readInput(entry);
    inputs.push(input);
    if (contents !== undefined) data.push(contents);
  }
  const binary = new Map<string, boolean | undefined>();
  const outputs = listOf(body.outputs ?? [], "outputs").map((entry) => {
    const name = textOf(entry.name, "an output's name");
    const { binary_data, ...parameters } = parametersOf(entry.parameters, `output "${name}"`);
    binary.set(name, flagOf(binary_data, "binary_data"));
    return { name, parameters };
  });
  const byDefault = flagOf(allBinary, "binary_data_output") ?? false;
  return {
    ...assemble(target, { id: textOf(body.id ?? "", "id"), parameters, inputs, outputs }, data),
    wantsBinary: (output) => binary.get(output) ?? byDefault,
  };
}

/** A body without JSON is the data of the model's only input, whose one variable dimension follows from its size. */
export function translateRaw(target: Target, inputs: TensorMetadata[], batched: boolean, body: Uint8Array): Translated {
  if (inputs.length !== 1) throw invalid(`a body without JSON fits one input, and the model has ${inputs.length}`);
  const [{ name, datatype }] = inputs;
  const size = elementBytes(datatype);
  const declared = inputs[0].shape.map((dimension, index) => batched && index === 0 ? 1 : dimension);
  const fixed = declared.filter((dimension) => dimension >= 0);
  if (declared.length - fixed.length > 1) throw invalid(`input "${name}" has more than one variable dimension`);
  const rest = Math.floor((size ? body.length / size : 1) / elementCount(fixed));
  const shape = declared.map((dimension) => dimension < 0 ? rest : dimension);
  const data = size ? body : packBytes([body]);
  return { ...assemble(target, { inputs: [{ name, datatype, shape }] }, [data]), wantsBinary: () => true };
}

/** Tensors are appended to the encoded envelope, so that they are never copied. */
export function assemble(
  { name, version }: Target,
  envelope: Partial<ModelInferRequest>,
  data: (Uint8Array | number)[],
): Pick<Translated, "length" | "parts"> {
  const sizeOf = (part: Uint8Array | number): number => typeof part === "number" ? part : part.length;
  const parts = [
    encodeRequest("ModelInfer", { model_name: name, model_version: version, ...envelope }),
    ...data.flatMap((part) => [protobuf.Writer.create().uint32(RAW_INPUT_TAG).uint64(sizeOf(part)).finish(), part]),
  ];
  return { length: parts.reduce((sum: number, part) => sum + sizeOf(part), 0), parts };
}

async function readInput(entry: Record<string, unknown>): Promise<[InferTensor, (Uint8Array | number)?]> {
  const name = textOf(entry.name, "an input's name");
  const datatype = textOf(entry.datatype, `the datatype of input "${name}"`);
  const { binary_data_size: size, ...parameters } = parametersOf(entry.parameters, `input "${name}"`);
  const input = { name, datatype, shape: await shapeOf(entry.shape, name), parameters };
  const sources = [entry.data !== undefined, size !== undefined, inSharedMemory(input)];
  if (sources.filter(Boolean).length !== 1) {
    throw invalid(`input "${name}" needs exactly one of data, binary_data_size and shared_memory_region`);
  }
  if (inSharedMemory(input)) return [input];
  if (size === undefined) return [input, await jsonToRaw(input, entry.data)];
  if (!isSize(Number(size.int64_param))) throw invalid(`the binary_data_size of input "${name}" must be a byte count`);
  return [input, Number(size.int64_param)];
}

async function shapeOf(value: unknown, name: string): Promise<number[]> {
  const problem = `the shape of input "${name}" must be a list of at most ${MAX_DIMENSIONS} sizes`;
  if (!(value instanceof LazyArray)) throw invalid(problem);
  const shape: number[] = [];
  for await (const slice of value.slices(false)) {
    if (shape.length + slice.length > MAX_DIMENSIONS || !slice.every(isSize)) throw invalid(problem);
    shape.push(...slice);
  }
  return shape;
}

function isSize(value: unknown): value is number {
  return Number.isSafeInteger(value) && value as number >= 0;
}

function parametersOf(value: unknown, owner: string): InferParameters {
  const entries = Object.entries(objectOf(value ?? {}, `the parameters of ${owner}`));
  // Clients that are generated from a schema write null for what they leave out.
  return Object.fromEntries(
    entries.filter(([, value]) => value !== null).map(([key, value]) => [key, parameterOf(key, value)]),
  );
}

export function parameterOf(key: string, value: unknown): InferParameter {
  if (typeof value === "number") return { double_param: value };
  if (typeof value === "bigint" && (value < -(2n ** 63n) || value >= 2n ** 64n)) return { double_param: Number(value) };
  if (typeof value === "bigint" || typeof value === "boolean" || typeof value === "string") return toParameter(value);
  throw invalid(`parameter "${key}" must be a string, a number or a boolean`);
}

function flagOf(parameter: InferParameter | undefined, key: string): boolean | undefined {
  if (parameter && parameter.bool_param === undefined) throw invalid(`parameter "${key}" must be a boolean`);
  return parameter?.bool_param;
}

export function objectOf(value: unknown, what: string): Record<string, unknown> {
  if (!isObject(value)) throw invalid(`${what} must be a JSON object`);
  return value;
}

function listOf(value: unknown, key: string): Record<string, unknown>[] {
  if (!Array.isArray(value)) throw invalid(`"${key}" must be a list`);
  return value.map((entry) => objectOf(entry, `each of "${key}"`));
}

export function textOf(value: unknown, what: string): string {
  if (typeof value !== "string") throw invalid(`${what} must be a string`);
  return value.toWellFormed();
}
