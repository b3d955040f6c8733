/** Unary calls other than inference. They pass through, but for logical models, shared memory and admin rights. */
import { Buffer } from "node:buffer";
import type { Answer } from "../backend/endpoint.ts";
import type { Server } from "../backend/server.ts";
import { decodeRequest, decodeResponse, encodeRequest, encodeResponse, pathOf, SERVICE_PATH } from "../oip/codec.ts";
import type { ModelConfig, RequestOf, ResponseOf, Rpc } from "../oip/messages.ts";
import { Code, invalid, messageOf, OK, refusal, type Status, StatusError, statusOf } from "../oip/status.ts";
import type { Gateway } from "./gateway.ts";
import { MAX_REGISTRATIONS } from "./regions.ts";
import type { Caller } from "./ticket.ts";

/** Loading a large model may take minutes; this only keeps a forgotten call from staying for ever. */
const DEFAULT_TIMEOUT_MS = 3_600_000;

interface Control {
  gateway: Gateway;
  caller: Caller;
  rpc: string;
  message: Uint8Array;
}

const HANDLERS: Record<string, (control: Control) => Promise<Answer>> = {
  Check: health,
  ServerReady: serverReady,
  ModelReady: modelReady,
  ModelMetadata: (control) => aboutModel(control, (name) => encodeResponse("ModelMetadata", { name })),
  ModelConfig: (control) =>
    aboutModel(control, (name) => encodeResponse("ModelConfig", { config: { name } as ModelConfig })),
  ModelStatistics: (control) => aboutModel(control),
  RepositoryModelLoad: changeRepository,
  RepositoryModelUnload: changeRepository,
  SystemSharedMemoryRegister: register,
  CudaSharedMemoryRegister: register,
  SystemSharedMemoryUnregister: unregister,
  CudaSharedMemoryUnregister: unregister,
};

/** Whether a call, on any service, changes what the server runs or writes. */
export function needsAdmin(rpc: string): boolean {
  return /^(RepositoryModel(Load|Unload)|TraceSetting|LogSettings)$/.test(rpc);
}

/** `ServerReady` and `ModelReady` answer in the same form. */
const NOT_READY: Answer = answer("ServerReady", { ready: false });

export const FORBIDDEN: Status = refusal("forbidden", "this call needs a token from admin_token_file");

/** `rpc` is the bare name of a call of the inference service, or `Check`. Never rejects. */
export async function control(gateway: Gateway, caller: Caller, rpc: string, message: Uint8Array): Promise<Answer> {
  if (needsAdmin(rpc) && !caller.admin) return { status: FORBIDDEN };
  try {
    return await (Object.hasOwn(HANDLERS, rpc) ? HANDLERS[rpc] : pass)({ gateway, caller, rpc, message });
  } catch (error) {
    return { status: statusOf(error) };
  }
}

async function pass({ gateway, caller, rpc, message }: Control, server: Server = gateway.backend): Promise<Answer> {
  if (!server.up || !server.endpoint) {
    return { status: refusal("backend_unavailable", `${server.address} does not answer`) };
  }
  const timeoutMs = caller.timeoutAtMs === undefined
    ? DEFAULT_TIMEOUT_MS
    : Math.ceil(caller.timeoutAtMs - performance.now());
  return await server.endpoint.exchange(SERVICE_PATH + rpc, message, { metadata: caller.metadata, timeoutMs });
}

function read<R extends Rpc>(rpc: R, { message }: Control): RequestOf<R> {
  try {
    return decodeRequest(rpc, message);
  } catch (cause) {
    throw invalid(`not a ${rpc}Request: ${messageOf(cause)}`);
  }
}

function answer<R extends Rpc>(rpc: R, response: ResponseOf<R>): Answer {
  return { status: OK, message: encodeResponse(rpc, response) };
}

async function serverReady(control: Control): Promise<Answer> {
  return control.gateway.draining ? NOT_READY : readiness(await pass(control));
}

/** A server that cannot be reached is not ready, which a client that polls can deal with better than an error. */
function readiness(answered: Answer): Answer {
  return answered.status.reason === "backend_unavailable" ? NOT_READY : answered;
}

async function health(control: Control): Promise<Answer> {
  const { message } = await serverReady({ ...control, rpc: "ServerReady", message: new Uint8Array() });
  return answer("Check", {
    status: message && decodeResponse("ServerReady", message).ready ? "SERVING" : "NOT_SERVING",
  });
}

async function modelReady(control: Control): Promise<Answer> {
  const { gateway } = control;
  const model = gateway.catalog.find(read("ModelReady", control).name)?.model;
  const server = gateway.serverOf(model);
  if (!server.up || (model && gateway.failures.isFailing(model.name))) return NOT_READY;
  return server.endpoint ? readiness(await aboutModel(control)) : answer("ModelReady", { ready: true });
}

/** Asks about a logical model's first approved variant. `rename` gives the bytes that put the asked name back. */
async function aboutModel(control: Control, rename?: (name: string) => Uint8Array): Promise<Answer> {
  const { name } = read("ModelMetadata", control);
  const entry = control.gateway.catalog.find(name);
  if (!entry) return await pass(control);
  const server = control.gateway.serverOf(entry.model);
  if (!server.endpoint) {
    return { status: { code: Code.UNIMPLEMENTED, message: `"${name}" is on an OpenAI-style server` } };
  }
  const backendName = control.gateway.catalog.backendNameOf(name);
  if (backendName === name) return await pass(control, server);
  // Appended fields override earlier ones, and fields that vig does not know survive.
  const message = Buffer.concat([control.message, encodeRequest("ModelMetadata", { name: backendName })]);
  const answered = await pass({ ...control, message }, server);
  return answered.message && rename
    ? { ...answered, message: Buffer.concat([answered.message, rename(name)]) }
    : answered;
}

async function changeRepository(control: Control): Promise<Answer> {
  const { gateway } = control;
  const model = gateway.catalog.find(read("RepositoryModelLoad", control).model_name)?.model;
  const server = gateway.serverOf(model);
  const answered = await pass(control, server);
  if (answered.status.code === Code.OK) gateway.emit("models", server);
  return answered;
}

/** Any server may be sent a request on the region. The main backend's answer is the client's. */
async function onEveryServer(control: Control): Promise<Answer> {
  const [answered] = await Promise.all(control.gateway.servers.map((server) => pass(control, server)));
  return answered;
}

async function register(control: Control): Promise<Answer> {
  const { regions } = control.gateway;
  const { name } = read("SystemSharedMemoryUnregister", control);
  if (regions.full) throw new StatusError(refusal("memory_full", `${MAX_REGISTRATIONS} regions are registered`));
  const answered = await onEveryServer(control);
  if (answered.status.code === Code.OK) {
    regions.registered(name, pathOf(control.rpc as Rpc), Uint8Array.from(control.message));
  }
  return answered;
}

async function unregister(control: Control): Promise<Answer> {
  const { regions } = control.gateway;
  const { name } = read("SystemSharedMemoryUnregister", control);
  await regions.unused(name);
  regions.unregistered(name, pathOf(control.rpc.replace("Unregister", "Register") as Rpc));
  return await onEveryServer(control);
}
