/** An HTTP/1.1 listener with a table of routes: the `--http` port and the admin port. */
import { Buffer } from "node:buffer";
import http from "node:http";
import https from "node:https";
import type { TlsOptions } from "node:tls";
import type { Model } from "../config/config.ts";
import { joinAddress } from "../oip/address.ts";
import { Code, httpStatusOf, type Status, StatusError, statusOf } from "../oip/status.ts";
import type { Budget } from "./budget.ts";
import { RequestBody } from "./http_request.ts";
import { TRANSFER_TIMEOUT_MS } from "./limits.ts";
import type { Guard } from "./security.ts";
import type { Caller } from "./ticket.ts";

export interface Route {
  /** Any method if absent. */
  method?: string;
  /** The whole path, or a pattern for it. */
  path: string | RegExp;
  /** Needs no token. For health checks. */
  open?: boolean;
  /** A `StatusError` that it throws becomes the answer. */
  handle(exchange: Exchange): void | Promise<void>;
}

export interface Exchange {
  readonly request: http.IncomingMessage;
  readonly response: http.ServerResponse;
  readonly url: URL;
  readonly caller: Caller;
  /** The whole body, inflated. It counts against the byte budget, as `model`'s, until the response has ended. */
  body(model?: Model): Promise<Uint8Array>;
}

export function httpDoor(routes: Route[], budget: Budget, guard: Guard, tls?: TlsOptions): http.Server {
  const answer = async (request: http.IncomingMessage, response: http.ServerResponse): Promise<void> => {
    const url = URL.parse(request.url ?? "", "http://vig") ?? new URL("http://vig");
    const route = routes.find(({ method = request.method, path }) =>
      method === request.method && (typeof path === "string" ? path === url.pathname : path.test(url.pathname))
    );
    const peer = joinAddress(request.socket.remoteAddress ?? "", request.socket.remotePort ?? 0);
    try {
      const caller = route?.open ? { peer, metadata: {}, admin: false } : guard(request.rawHeaders, peer);
      if (!route) throw new StatusError({ code: Code.NOT_FOUND, message: "Not Found" });
      await route.handle({
        request,
        response,
        url,
        caller,
        body: (model) => readBody(request, response, budget, model),
      });
    } catch (error) {
      sendError(response, statusOf(error));
    }
  };
  const timeouts = {
    requestTimeout: TRANSFER_TIMEOUT_MS,
    headersTimeout: TRANSFER_TIMEOUT_MS,
    connectionsCheckingInterval: 1000,
  };
  const server = tls ? https.createServer({ ...tls, ...timeouts }, answer) : http.createServer(timeouts, answer);
  // Stock clients keep idle connections, and do not all retry on one that was closed under them.
  server.keepAliveTimeout = 0;
  return server;
}

export function sendJson(response: http.ServerResponse, value: unknown, statusCode = 200): void {
  const body = Buffer.from(JSON.stringify(value));
  response.writeHead(statusCode, { "content-type": "application/json", "content-length": body.length }).end(body);
}

/** In OIP's form. A response that has begun is cut off, so that it cannot pass as whole. */
function sendError(response: http.ServerResponse, status: Status): void {
  if (response.headersSent) return void response.destroy();
  if (status.reason) response.setHeader("vig-reason", status.reason);
  if (status.reason === "unauthenticated") response.setHeader("www-authenticate", "Bearer");
  sendJson(response, { error: status.message }, httpStatusOf(status));
}

async function readBody(
  request: http.IncomingMessage,
  response: http.ServerResponse,
  budget: Budget,
  model?: Model,
): Promise<Uint8Array> {
  const body = new RequestBody(request, budget, model);
  response.once("close", () => body[Symbol.dispose]());
  return await body.readAll();
}
