/** Triton's generate extension: flat JSON whose keys name a model's inputs, outputs and parameters. */
import type { InferParameters, InferTensor, ModelInferResponse, TensorMetadata } from "./messages.ts";
import { isObject, LazyArray, parseLazily, printJson } from "./rest_json.ts";
import { assemble, objectOf, parameterOf, type Target, textOf, type Translated } from "./rest_request.ts";
import { headOf, JsonText, membersOf } from "./rest_response.ts";
import { jsonToRaw } from "./rest_tensors.ts";
import { invalid } from "./status.ts";
import { elementCount, outputData } from "./tensors.ts";

/** A key that names one of `declared` is an input, at the top or under `parameters`. Any other is a parameter. */
export async function translateGenerate(
  target: Target,
  declared: TensorMetadata[],
  json: Uint8Array,
): Promise<Pick<Translated, "length" | "parts">> {
  const { id, parameters: nested, ...top } = objectOf(await parseLazily(json, 1), "the request");
  const parameters: InferParameters = {};
  const inputs: InferTensor[] = [];
  const data: Uint8Array[] = [];
  for (const [key, value] of Object.entries({ ...top, ...objectOf(nested ?? {}, "parameters") })) {
    const metadata = declared.find((input) => input.name === key);
    if (!metadata) {
      parameters[key] = parameterOf(key, value);
      continue;
    }
    const elements = metadata.datatype === "BYTES" ? asText(value) : value;
    const count = value instanceof LazyArray ? await value.count() : [value].flat().length;
    const input = { name: key, datatype: metadata.datatype, shape: fit(metadata, count) };
    inputs.push(input);
    data.push(await jsonToRaw(input, elements));
  }
  return assemble(target, { id: textOf(id ?? "", "id"), parameters, inputs }, data);
}

/** vLLM's `sampling_parameters` is a string of JSON, which clients often give as the object itself. */
function asText(value: unknown): unknown {
  return isObject(value) ? printJson(value) : value;
}

/** The innermost variable dimension takes the elements that the fixed ones leave. */
function fit({ name, shape }: TensorMetadata, count: number): number[] {
  const sizes = shape.map((size) => size < 0 ? 1 : size);
  const open = shape.lastIndexOf(-1);
  if (open >= 0) sizes[open] = Math.floor(count / elementCount(sizes));
  if (elementCount(sizes) !== count) throw invalid(`${count} elements do not fit input "${name}" of shape [${shape}]`);
  return sizes;
}

/** An output of one element is a scalar. */
export async function generatedJson(response: ModelInferResponse): Promise<Uint8Array[]> {
  const { triton_final_response: _, ...parameters } = response.parameters;
  const body = new JsonText(`{${[headOf(response), ...membersOf(parameters)]}`);
  for (const [index, raw] of outputData(response).entries()) {
    const { name, datatype, shape } = response.outputs[index];
    const [open, close] = elementCount(shape) === 1 ? ["", ""] : ["[", "]"];
    await body.addTensor(`,${JSON.stringify(name)}:${open}`, datatype, raw, close);
  }
  body.add("}");
  return body.finish();
}
