/** A `ModelInferResponse`, as the body of a REST answer. */
import { Buffer } from "node:buffer";
import { setImmediate } from "node:timers/promises";
import type { InferParameters, ModelInferResponse } from "./messages.ts";
import { rawToJson } from "./rest_tensors.ts";
import { inSharedMemory, outputData, parameterValue } from "./tensors.ts";

export interface RestBody {
  json: Uint8Array[];
  /** What follows the JSON. Absent where no output is binary. */
  binary?: Uint8Array[];
}

/** Binary outputs in the result are views of the response's own. */
export async function translateResponse(
  response: ModelInferResponse,
  wantsBinary: (output: string) => boolean,
): Promise<RestBody> {
  const body = new JsonText(`{${headOf(response)}${parametersMember(response.parameters)},"outputs":[`);
  const binary: Uint8Array[] = [];
  for (const [index, raw] of outputData(response).entries()) {
    const output = response.outputs[index];
    const { name, datatype, shape } = output;
    const form = inSharedMemory(output) ? "none" : wantsBinary(name) ? "binary" : "json";
    const size: InferParameters = form === "binary" ? { binary_data_size: { int64_param: BigInt(raw.length) } } : {};
    body.add((index ? "," : "") + JSON.stringify({ name, datatype, shape }).slice(0, -1));
    body.add(parametersMember({ ...output.parameters, ...size }));
    if (form === "binary") binary.push(raw);
    if (form === "json") await body.addTensor(',"data":[', datatype, raw, "]");
    body.add("}");
  }
  body.add("]}");
  return { json: body.finish(), binary: binary.length ? binary : undefined };
}

/** The members that every answer starts with. */
export function headOf({ id, model_name, model_version }: ModelInferResponse): string {
  return JSON.stringify({ id: id || undefined, model_name, model_version: model_version || undefined }).slice(1, -1);
}

/** `"key":value` for each. Integers keep all their digits. */
export function membersOf(parameters: InferParameters): string[] {
  return Object.entries(parameters).map(([key, parameter]) => {
    const value = parameterValue(parameter) ?? null;
    return `${JSON.stringify(key)}:${typeof value === "bigint" ? value : JSON.stringify(value)}`;
  });
}

function parametersMember(parameters: InferParameters): string {
  const members = membersOf(parameters);
  return members.length ? `,"parameters":{${members}}` : "";
}

/** JSON in pieces, so that a large tensor is never one string. */
export class JsonText {
  private readonly pieces: Uint8Array[] = [];

  constructor(private text: string) {}

  add(text: string): void {
    this.text += text;
  }

  /** Lets the event loop run between slices. */
  async addTensor(before: string, datatype: string, raw: Uint8Array, after: string): Promise<void> {
    this.add(before);
    this.finish();
    let slices = 0;
    for (const slice of rawToJson(datatype, raw)) {
      this.pieces.push(slice);
      if (slices++) await setImmediate();
    }
    this.add(after);
  }

  finish(): Uint8Array[] {
    this.pieces.push(Buffer.from(this.text));
    this.text = "";
    return this.pieces;
  }
}
