/** Passes a REST call that runs no model to the backend's own HTTP port. */
import { once } from "node:events";
import http from "node:http";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { metadataOf } from "../oip/headers.ts";
import { isObject, parseJson, printJson } from "../oip/rest_json.ts";
import { Code, messageOf, refusal, StatusError } from "../oip/status.ts";
import { RequestBody } from "./http_request.ts";
import { TRANSFER_TIMEOUT_MS } from "./limits.ts";
import type { RestCall } from "./rest_call.ts";

/** Settings and queries only: nothing that is passed on carries tensors or a model's files. */
const MAX_BODY_BYTES = 2 ** 20;

/** Whether the HTTP port belongs to the server that the call is about. */
export function canForward({ gateway, target }: RestCall): boolean {
  const model = gateway.catalog.find(target.name)?.model;
  return gateway.config.backend.http_endpoint !== undefined && gateway.serverOf(model) === gateway.backend;
}

/** A logical model is asked about under its first approved variant's name, and answers under its own. */
export async function forward(call: RestCall): Promise<void> {
  const { gateway, request, response, url, target: { name } } = call;
  if (!canForward(call)) {
    const message = "vig passes this call to the model's server at backend.http_endpoint, and the config has none";
    throw new StatusError({ code: Code.UNIMPLEMENTED, message });
  }
  const backendName = gateway.catalog.backendNameOf(name);
  const renamed = backendName !== name;
  const path = renamed ? url.pathname.split("/").with(3, encodeURIComponent(backendName)).join("/") : url.pathname;

  using body = new RequestBody(request, gateway.budget);
  const answer = await send(call, path + url.search, await body.readAll(MAX_BODY_BYTES));
  const headers = { ...metadataOf(answer.rawHeaders), "content-type": answer.headers["content-type"] ?? "text/plain" };
  if (renamed && answer.statusCode === 200) {
    const json = parseJson(await buffer(answer));
    if (isObject(json) && json.name === backendName) json.name = name;
    response.writeHead(200, headers).end(printJson(json));
  } else await pipeline(answer, response.writeHead(answer.statusCode!, headers));
}

async function send(call: RestCall, path: string, body: Uint8Array): Promise<http.IncomingMessage> {
  const { gateway, caller, request: { method }, response } = call;
  const address = gateway.config.backend.http_endpoint;
  const headers = { ...caller.metadata, "content-type": "application/json" };
  const upstream = http.request(`http://${address}`, { method, path, headers, agent: false });
  const timer = setTimeout(() => upstream.destroy(new Error("it gave no answer in time")), TRANSFER_TIMEOUT_MS);
  response.once("close", () => {
    clearTimeout(timer);
    upstream.destroy();
  });
  upstream.on("error", () => {}).end(method === "POST" ? body : undefined);
  const [answer] = await once(upstream, "response").catch((cause: unknown) => {
    throw new StatusError(refusal("backend_unavailable", `${address}: ${messageOf(cause)}`), { cause });
  });
  return answer;
}
