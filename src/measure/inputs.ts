/** Requests to measure a model with: made up from its metadata, or read from sample files. */
import { join } from "node:path";
import { decodeRequest } from "../oip/codec.ts";
import type { ModelInferRequest, ModelMetadata, TensorMetadata } from "../oip/messages.ts";
import { MAX_MESSAGE_BYTES, messageOf } from "../oip/status.ts";
import { checkSize, elementBytes, elementCount, packBytes, packNumbers } from "../oip/tensors.ts";

export type Sample = Pick<ModelInferRequest, "model_name" | "inputs" | "raw_input_contents">;
export type Signature = Pick<ModelMetadata, "name" | "inputs">;

export interface InputOptions {
  /** The size of a leading dimension of any size. Default 1. */
  rows?: number;
  /** Whole shapes by input name, in place of a guess. */
  shapes?: Record<string, number[]>;
}

/** The side of an image whose size the model leaves open: the most common input of vision networks. */
const IMAGE_SIDE = 224;
/** Any other open dimension, such as a count of tokens. */
const SEQUENCE_LENGTH = 16;
const TEXT = "Describe what the robot should do next.";
/** A measurement goes round its samples, and holds them all in memory. */
const MAX_SAMPLES = 64;

/** Inputs whose size `syntheticRequest` has to guess, so that a measurement may not hold for real traffic. */
export function guessedInputs(model: Signature, { shapes = {} }: InputOptions = {}): string[] {
  return model.inputs.filter(({ name, shape }) => !shapes[name] && shape.slice(shape.length > 1 ? 1 : 0).includes(-1))
    .map(({ name, shape }) => `${name} [${shape}] as [${concreteShape(shape, 1)}]`);
}

/** Noise for images and floats, since zeros can take shortcuts; ones for other integers, which are often indices. */
export function syntheticRequest(model: Signature, { rows = 1, shapes = {} }: InputOptions = {}): Sample {
  const inputs = model.inputs.map(({ name, datatype, shape }) => ({
    name,
    datatype,
    shape: shapes[name] ?? concreteShape(shape, rows),
  }));
  return { model_name: model.name, inputs, raw_input_contents: inputs.map(syntheticData) };
}

function concreteShape(shape: number[], rows: number): number[] {
  const hasChannels = shape.slice(1).some((size) => size > 0 && size <= 4);
  return shape.map((size, axis) => {
    if (size >= 0) return size;
    if (shape.length === 3 && axis === 0 && shape[1] < 0 && hasChannels) return IMAGE_SIDE;
    if (axis === 0) return rows;
    if (shape.length === 4 && axis === 1 && !hasChannels) return 3;
    return shape.length >= 4 || (shape.length === 3 && (hasChannels || shape[0] === 3)) ? IMAGE_SIDE : SEQUENCE_LENGTH;
  });
}

function syntheticData({ name, datatype, shape }: TensorMetadata): Uint8Array {
  const count = elementCount(shape);
  const bytes = count * (elementBytes(datatype) ?? TEXT.length);
  if (bytes > MAX_MESSAGE_BYTES) throw new Error(`input "${name}" of shape [${shape}] is larger than a message may be`);
  if (datatype === "BYTES") return packBytes(Array(count).fill(TEXT));
  // A prime length keeps the pattern from lining up with the rows of an image.
  const pattern = packNumbers(datatype, Array.from({ length: 1021 }, (_, index) => element(datatype, index)));
  const data = new Uint8Array(bytes);
  for (let offset = 0; offset < bytes; offset += pattern.length) data.set(pattern.subarray(0, bytes - offset), offset);
  return data;
}

function element(datatype: string, index: number): number | bigint {
  const noise = Math.imul(index * index, 0x9e3779b1) >>> 24;
  if (datatype.startsWith("FP")) return noise / 255;
  // The bit patterns from 0.25 up to 1.
  if (datatype === "BF16") return 0x3e80 + noise;
  if (datatype.endsWith("INT8")) return noise;
  return datatype.endsWith("64") ? 1n : 1;
}

/**
 * `path` is a sample, or a folder of them. A sample is a `.pb` file with an encoded `ModelInferRequest`, or, for a
 * model with one input, a file with that input's data: the raw tensor, or the one element of a BYTES tensor.
 */
export async function readSamples(model: Signature, path: string, options: InputOptions = {}): Promise<Sample[]> {
  const files = (await Deno.stat(path)).isDirectory
    ? (await Array.fromAsync(Deno.readDir(path))).filter((entry) => !entry.isDirectory && !entry.name.startsWith("."))
      .map((entry) => join(path, entry.name)).sort().slice(0, MAX_SAMPLES)
    : [path];
  if (files.length === 0) throw new Error(`${path} holds no samples`);
  return await Promise.all(files.map(async (file) => {
    try {
      if ((await Deno.stat(file)).size > MAX_MESSAGE_BYTES) throw new Error("it is larger than a message may be");
      const bytes = await Deno.readFile(file);
      if (!file.endsWith(".pb")) return rawSample(model, bytes, options);
      const { inputs, raw_input_contents } = decodeRequest("ModelInfer", bytes);
      return { model_name: model.name, inputs, raw_input_contents };
    } catch (cause) {
      throw new Error(`${file} is no sample for model "${model.name}": ${messageOf(cause)}`, { cause });
    }
  }));
}

function rawSample(model: Signature, bytes: Uint8Array, { shapes = {} }: InputOptions): Sample {
  if (model.inputs.length !== 1) throw new Error(`the model has ${model.inputs.length} inputs, so give a .pb request`);
  const [{ name, datatype, shape }] = model.inputs;
  const size = elementBytes(datatype);
  const data = size ? bytes : packBytes([bytes]);
  const input = { name, datatype, shape: shapes[name] ?? fittedShape(shape, size ? bytes.length / size : 1) };
  checkSize(input, data);
  return { model_name: model.name, inputs: [input], raw_input_contents: [data] };
}

/** The last open dimension takes what the data leaves; an open one before it can only be a batch of one. */
function fittedShape(shape: number[], count: number): number[] {
  if (shape.slice(1).filter((size) => size < 0).length > 1) {
    throw new Error(`the file's size does not settle the shape [${shape}], so give a .pb request`);
  }
  const rest = Math.ceil(count / elementCount(shape.filter((size) => size >= 0)));
  return shape.map((size, axis) => size >= 0 ? size : axis === shape.lastIndexOf(-1) ? rest : 1);
}
