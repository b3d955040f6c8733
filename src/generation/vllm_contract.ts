/** The tensors of Triton's vLLM backend, read and written as plain values. */
import { parse, stringify } from "lossless-json";
import * as z from "zod";
import type { InferParameters, InferTensor, ModelInferRequest, ModelInferResponse } from "../oip/messages.ts";
import {
  inputData,
  numbersOf,
  outputData,
  packBytes,
  packNumbers,
  parameterValue,
  toParameters,
  unpackBytes,
} from "../oip/tensors.ts";

/** A tensor of one element: BYTES, BOOL or UINT32. */
export type Value = string | boolean | number;

export type Values = Record<string, Value | undefined>;

/** What a request without `max_tokens` gets. */
export const DEFAULT_MAX_TOKENS = 16;

/** Each is sent where the input `return_<name>` is true. */
export const EXTRA_OUTPUTS = ["finish_reason", "num_input_tokens", "num_output_tokens"] as const;

/** The inputs that ask for all of them. */
export const WANT_EXTRA_OUTPUTS: Values = Object.fromEntries(EXTRA_OUTPUTS.map((name) => [`return_${name}`, true]));

/** The finish reason of a generation that goes on. */
export const UNFINISHED = "None";

/** Triton keeps these for itself. */
const RESERVED_PARAMETER = /^(priority|timeout|headers|binary_data_output|sequence_.*|triton_.*)$/;

// A text may begin with U+FEFF, which is then a character like any other.
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export function inputValues(request: ModelInferRequest): Values {
  return valuesOf(request.inputs, inputData(request));
}

export function outputValues(response: ModelInferResponse): Values {
  return valuesOf(response.outputs, outputData(response));
}

function valuesOf(tensors: InferTensor[], data: Uint8Array[]): Values {
  return Object.fromEntries(tensors.map(({ name, datatype }, index) => {
    // An image is large and no concern of ours.
    if (name === "image" || data[index].length === 0) return [name, undefined];
    if (datatype === "BYTES") return [name, decoder.decode(unpackBytes(data[index])[0])];
    const number = Number(numbersOf(datatype, data[index])[0]);
    return [name, datatype === "BOOL" ? number !== 0 : number];
  }));
}

function tensorsOf(values: Values): [InferTensor[], Uint8Array[]] {
  const present = Object.entries(values).filter((entry): entry is [string, Value] => entry[1] !== undefined);
  const datatypeOf = (value: Value): string =>
    typeof value === "string" ? "BYTES" : typeof value === "boolean" ? "BOOL" : "UINT32";
  return [
    present.map(([name, value]) => ({ name, datatype: datatypeOf(value), shape: [1] })),
    present.map(([, value]) =>
      typeof value === "string" ? packBytes([value]) : packNumbers(datatypeOf(value), [value])
    ),
  ];
}

type Inputs = Pick<ModelInferRequest, "inputs" | "raw_input_contents">;

/** `values` as inputs, beside those of `request` that they do not replace. */
export function asInputs(values: Values, request?: ModelInferRequest): Inputs {
  const [inputs, raw_input_contents] = tensorsOf(values);
  const data = request ? inputData(request) : [];
  request?.inputs.forEach((input, index) => {
    if (values[input.name] !== undefined) return;
    inputs.push({ ...input, contents: null });
    raw_input_contents.push(data[index]);
  });
  return { inputs, raw_input_contents };
}

/** What a response to `request` holds of `values`: the text, and the extra outputs that were asked for. */
export function asOutputs(
  values: Values,
  request: ModelInferRequest,
  inputs: Values,
): Pick<ModelInferResponse, "outputs" | "raw_output_contents"> {
  const names = ["text_output", ...EXTRA_OUTPUTS.filter((name) => inputs[`return_${name}`])]
    .filter((name) => request.outputs.length === 0 || request.outputs.some((output) => output.name === name));
  const [outputs, raw_output_contents] = tensorsOf(Object.fromEntries(names.map((name) => [name, values[name]])));
  return { outputs, raw_output_contents };
}

/** What goes before the generated text in the answer. */
export function echoOf(inputs: Values): string {
  return inputs.stream || inputs.exclude_input_in_output ? "" : String(inputs.text_input);
}

/** From the tensor, or without one from the request's parameters. Undefined where the tensor holds no JSON object. */
export function samplingOf(request: ModelInferRequest, inputs: Values): Record<string, unknown> | undefined {
  if (inputs.sampling_parameters === undefined) {
    return Object.fromEntries(
      Object.entries(request.parameters).filter(([key]) => !RESERVED_PARAMETER.test(key)).map(([key, parameter]) => {
        const value = parameterValue(parameter);
        return [key, typeof value === "bigint" ? Number(value) : value];
      }),
    );
  }
  try {
    return z.record(z.string(), z.unknown()).parse(JSON.parse(String(inputs.sampling_parameters)));
  } catch {
    return undefined;
  }
}

/** The request's inputs and parameters with other `values`, and other sampling settings in the form that it uses. */
export function amended(
  request: ModelInferRequest,
  inputs: Values,
  values: Values,
  sampling: Record<string, Value>,
): Inputs & { parameters: InferParameters } {
  if (inputs.sampling_parameters === undefined) {
    return { ...asInputs(values, request), parameters: { ...request.parameters, ...toParameters(sampling) } };
  }
  // A seed may have 64 bits, and 1.0 must stay a float for Python.
  const settings = parse(String(inputs.sampling_parameters)) as object;
  const sampling_parameters = stringify({ ...settings, ...sampling });
  return { ...asInputs({ ...values, sampling_parameters }, request), parameters: request.parameters };
}

/** A request for the generated text alone. */
export function generationRequest(
  model: string,
  prompt: string,
  sampling: object,
  values: Values = {},
): Partial<ModelInferRequest> {
  const sampling_parameters = JSON.stringify(sampling);
  return {
    model_name: model,
    ...asInputs({ text_input: prompt, sampling_parameters, exclude_input_in_output: true, ...values }),
  };
}
