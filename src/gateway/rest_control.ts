/** The REST routes that run no model, answered through the backend's gRPC port. */
import { Buffer } from "node:buffer";
import type { TensorMetadata } from "../oip/messages.ts";
import { parseJson } from "../oip/rest_json.ts";
import { objectOf, textOf } from "../oip/rest_request.ts";
import { invalid } from "../oip/status.ts";
import { sendJson } from "./http_door.ts";
import { RequestBody } from "./http_request.ts";
import { ask, type RestCall } from "./rest_call.ts";

/** Only a model's files, sent along with a load, are longer. */
const MAX_SETTINGS_BYTES = 64 * 1024;

/** As in Triton, the status is the answer. */
function sendFlag({ response }: RestCall, yes = true): void {
  response.writeHead(yes ? 200 : 400, { "content-type": "application/json", "content-length": 0 }).end();
}

async function readObject({ gateway, request }: RestCall, maxBytes?: number): Promise<Record<string, unknown>> {
  using body = new RequestBody(request, gateway.budget);
  const json = await body.readAll(maxBytes);
  return json.length > 0 ? objectOf(parseJson(json), "the request") : {};
}

export async function serverLive(call: RestCall): Promise<void> {
  sendFlag(call, (await ask(call, "ServerLive")).live);
}

export async function serverReady(call: RestCall): Promise<void> {
  sendFlag(call, (await ask(call, "ServerReady")).ready);
}

export async function modelReady(call: RestCall): Promise<void> {
  sendFlag(call, (await ask(call, "ModelReady", call.target)).ready);
}

export async function serverMetadata(call: RestCall): Promise<void> {
  sendJson(call.response, await ask(call, "ServerMetadata"));
}

export async function modelMetadata(call: RestCall): Promise<void> {
  sendJson(call.response, await ask(call, "ModelMetadata", call.target));
}

/** Only the fields that vig itself reads, and the tensors, which are what clients look for. */
export async function modelConfig(call: RestCall): Promise<void> {
  const [{ config }, { inputs, outputs }] = await Promise.all([
    ask(call, "ModelConfig", call.target),
    ask(call, "ModelMetadata", call.target),
  ]);
  const declared = ({ name, datatype, shape }: TensorMetadata): object => ({
    name,
    data_type: `TYPE_${datatype === "BYTES" ? "STRING" : datatype}`,
    dims: shape.slice(config?.max_batch_size ? 1 : 0),
  });
  sendJson(call.response, { ...config, input: inputs.map(declared), output: outputs.map(declared) });
}

export async function statistics(call: RestCall): Promise<void> {
  sendJson(call.response, await ask(call, "ModelStatistics", call.target));
}

export async function repositoryIndex(call: RestCall): Promise<void> {
  const { ready } = await readObject(call, MAX_SETTINGS_BYTES);
  const { models } = await ask(call, "RepositoryIndex", { ready: ready === true });
  sendJson(call.response, models.map((model) => Object.fromEntries(Object.entries(model).filter(([, text]) => text))));
}

export async function changeRepository(call: RestCall, rpc: `RepositoryModel${"Load" | "Unload"}`): Promise<void> {
  const given = Object.entries(objectOf((await readObject(call)).parameters ?? {}, "parameters"));
  const parameters = Object.fromEntries(given.map(([key, value]) => {
    if (typeof value === "boolean") return [key, { bool_param: value }];
    if (typeof value === "bigint") return [key, { int64_param: Number(value) }];
    const text = textOf(value, `parameter "${key}"`);
    return [key, key.startsWith("file:") ? { bytes_param: Buffer.from(text, "base64") } : { string_param: text }];
  }));
  await ask(call, rpc, { model_name: call.target.name, parameters });
  sendFlag(call);
}

export type Memory = "System" | "Cuda";

export async function regionStatus(call: RestCall, memory: Memory): Promise<void> {
  const { regions } = await ask(call, `${memory}SharedMemoryStatus`, call.target);
  sendJson(call.response, Object.values(regions));
}

export async function registerRegion(call: RestCall, memory: Memory): Promise<void> {
  const body = await readObject(call, MAX_SETTINGS_BYTES);
  const count = (key: string, value = body[key]): number => {
    if (typeof value !== "bigint" || value < 0) throw invalid(`"${key}" must be a whole number, 0 or more`);
    return Number(value);
  };
  const region = { name: call.target.name, byte_size: count("byte_size") };
  if (memory === "System") {
    const place = { key: textOf(body.key, '"key"'), offset: count("offset", body.offset ?? 0n) };
    await ask(call, "SystemSharedMemoryRegister", { ...region, ...place });
  } else {
    const raw_handle = Buffer.from(textOf(objectOf(body.raw_handle, '"raw_handle"').b64, '"b64"'), "base64");
    await ask(call, "CudaSharedMemoryRegister", { ...region, raw_handle, device_id: count("device_id") });
  }
  sendFlag(call);
}

export async function unregisterRegion(call: RestCall, memory: Memory): Promise<void> {
  await ask(call, `${memory}SharedMemoryUnregister`, call.target);
  sendFlag(call);
}
