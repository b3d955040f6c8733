/** The OpenAI-style routes of the `--http` port. */
import type { ServerResponse } from "node:http";
import { unescape } from "node:querystring";
import * as z from "zod";
import type { Server } from "../backend/server.ts";
import { isOpenAiStyle, type Model } from "../config/config.ts";
import { openAiJob, type OpenAiReply, type OpenAiRequest } from "../generation/openai.ts";
import { type HttpStatus, OpenAiServer } from "../generation/openai_server.ts";
import { hintsIn } from "../oip/hints.ts";
import type { InferParameters } from "../oip/messages.ts";
import { Code, httpStatusOf, invalid, refusal, StatusError, statusOf } from "../oip/status.ts";
import { toParameter } from "../oip/tensors.ts";
import type { Entry } from "./catalog.ts";
import type { Gateway } from "./gateway.ts";
import { CANCELLED } from "./governor.ts";
import { type Exchange, sendJson } from "./http_door.ts";
import { ticketFor } from "./ticket.ts";

/** Room for a few images. JSON is parsed on the loop that also relays the cameras' frames. */
const MAX_BODY_BYTES = 16 * 2 ** 20;

const servers = new WeakMap<Server, OpenAiServer>();

export function attachOpenAi(gateway: Gateway): void {
  const created = Math.floor(Date.now() / 1000);
  const card = ({ name }: Model): object => ({ id: name, object: "model", created, owned_by: "vig" });
  const route = (method: string, path: string | RegExp, handle: (exchange: Exchange) => void | Promise<void>): void => {
    gateway.routes.http.push({
      method,
      path,
      handle: (exchange) => Promise.try(handle, exchange).catch((error) => fail(exchange.response, statusOf(error))),
    });
  };
  // A server that has restarted has forgotten what it read.
  gateway.on("server", (server) => servers.delete(server));
  route("GET", "/v1/models", ({ response }) => sendJson(response, { object: "list", data: served(gateway).map(card) }));
  route("GET", /^\/v1\/models\/./, ({ response, url }) => {
    const name = unescape(url.pathname.slice("/v1/models/".length));
    const model = served(gateway).find((model) => model.name === name);
    if (!model) throw unknownModel(gateway);
    sendJson(response, card(model));
  });
  for (const path of ["/v1/completions", "/v1/chat/completions"] as const) {
    route("POST", path, (exchange) => complete(gateway, path, exchange));
  }
}

/** What has been learned about a model's server lasts until that server goes away. */
export function openAiServerOf(gateway: Gateway, model: Model): OpenAiServer {
  const server = gateway.serverOf(model);
  if (!servers.has(server)) servers.set(server, new OpenAiServer(server.address));
  return servers.get(server)!;
}

function served({ config }: Gateway): Model[] {
  return config.models.filter((model) => isOpenAiStyle(model.endpoint));
}

function unknownModel(gateway: Gateway): StatusError {
  const names = served(gateway).map((model) => model.name).join(", ");
  const message = names ? `unknown model; vig serves ${names}` : "no model has a backend_endpoint of http://HOST:PORT";
  return new StatusError({ code: Code.NOT_FOUND, message });
}

/** llama.cpp ignores the name, and its clients send any. So where there is one such model, an unknown name means it. */
function entryFor(gateway: Gateway, name: unknown): Entry {
  const [first, second] = served(gateway);
  const named = typeof name === "string" ? gateway.catalog.find(name) : undefined;
  const entry = named?.named ? named : first && !second ? gateway.catalog.find(first.name) : undefined;
  if (!entry || !isOpenAiStyle(entry.model.endpoint)) throw unknownModel(gateway);
  return entry;
}

async function complete(gateway: Gateway, path: OpenAiRequest["path"], exchange: Exchange): Promise<void> {
  const { caller, response } = exchange;
  const arrivalMs = performance.now();
  const gone = new AbortController();
  response.once("close", () => gone.abort());
  let model: Model | undefined;
  try {
    const { body, parameters } = await readRequest(exchange);
    const entry = entryFor(gateway, body.model);
    model = entry.model;
    const ticket = ticketFor(entry, caller, hintsIn(parameters), "", arrivalMs);
    if (gateway.serverOf(model).up === false) {
      throw new StatusError(refusal("backend_unavailable", `${model.endpoint} does not answer`));
    }
    const variant = ticket.variant ?? 0;
    const { authorization } = caller.metadata;
    const job = await openAiJob({
      model: gateway.options.observe ? { ...model, cooperative: undefined } : model,
      backendModel: model.approved[variant].backend_model,
      server: openAiServerOf(gateway, model),
      path,
      body: { ...body, model: body.model ?? model.name },
      headers: authorization ? { authorization: String(authorization) } : {},
      reply: replyOn(response, body.stream === true, gone),
    });
    if (gone.signal.aborted) throw new StatusError(CANCELLED);
    if (gateway.draining) throw new StatusError(refusal("shutting_down", "vig is stopping"));
    const admission = gateway.governor.submit({ ...ticket, variant }, job);
    response.once("close", () => response.writableEnded || admission.cancel());
  } catch (error) {
    gateway.governor.turnedAway(statusOf(error), model?.name);
    throw error;
  }
}

/** Members that begin with `vig_` are the request parameters of the other doors. */
async function readRequest(exchange: Exchange): Promise<{ body: OpenAiRequest["body"]; parameters: InferParameters }> {
  const declared = Number(exchange.request.headers["content-length"]);
  const bytes = declared > MAX_BODY_BYTES ? undefined : await exchange.body();
  if (!bytes || bytes.length > MAX_BODY_BYTES) {
    throw new StatusError(refusal("too_large", `a completion request may have ${MAX_BODY_BYTES} bytes`));
  }
  let body: OpenAiRequest["body"];
  try {
    body = z.record(z.string(), z.unknown()).parse(JSON.parse(new TextDecoder().decode(bytes)));
  } catch {
    throw invalid("the body is not a JSON object");
  }
  const parameters: InferParameters = {};
  for (const [key, value] of Object.entries(body).filter(([key]) => key.startsWith("vig_"))) {
    parameters[key] = typeof value === "object" ? {} : toParameter(value as string | number | boolean);
    delete body[key];
  }
  return { body, parameters };
}

function replyOn(response: ServerResponse, streams: boolean, closed: AbortController): OpenAiReply {
  return {
    closed: closed.signal,
    send(message) {
      if (closed.signal.aborted) return;
      if (!streams) return sendJson(response, message);
      // The headers wait for the first text, so that a refusal before it has an HTTP status.
      if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
      response.write(event(JSON.stringify(message)));
    },
    close(failure) {
      if (closed.signal.aborted) return;
      if (failure) fail(response, failure);
      else if (streams) response.end(event("[DONE]"));
      closed.abort();
    },
  };
}

function event(data: string): string {
  return `data: ${data.replaceAll("\n", "\ndata: ")}\n\n`;
}

/** A stream that has begun ends in an error event, which stock clients raise, and without `[DONE]`. */
function fail(response: ServerResponse, status: HttpStatus): void {
  const { message, reason, http } = status;
  const code = http?.status ?? httpStatusOf(status);
  const type = code < 500 ? "invalid_request_error" : "server_error";
  const body = http?.body ?? JSON.stringify({ error: { message, type, param: null, code: reason ?? null } });
  if (response.headersSent) response.end(event(body));
  else {response.writeHead(code, { "content-type": "application/json", ...reason && { "vig-reason": reason } }).end(
      body,
    );}
}
