/** OIP over REST on the `--http` port: which path leads where. */
import type { Socket } from "node:net";
import { unescape } from "node:querystring";
import { Code, StatusError } from "../oip/status.ts";
import { FORBIDDEN } from "./control.ts";
import type { Gateway } from "./gateway.ts";
import type { Exchange } from "./http_door.ts";
import { asGrpcMetadata, type RestCall } from "./rest_call.ts";
import * as overGrpc from "./rest_control.ts";
import { canForward, forward } from "./rest_forward.ts";
import { generate, generateStream, infer } from "./rest_infer.ts";

type Handler = (call: RestCall) => Promise<void>;

const MODEL = "/v2/models/(?<name>[^/]+)(?:/versions/(?<version>[^/]+))?";
const REGION = "/region/(?<name>[^/]+)";
const SETTINGS = `(?:${MODEL}|/v2)/trace/setting|/v2/logging`;

/** The first match wins. Only the POST routes that stand here are served, so no call can run a model unseen. */
const ROUTES: [method: string, path: string, handler: Handler][] = [
  ["POST", `${MODEL}/infer`, infer],
  ["POST", `${MODEL}/generate`, (call) => isMlserver(call) ? infer(call) : generate(call)],
  ["POST", `${MODEL}/generate_stream`, (call) => isMlserver(call) ? notServed(call) : generateStream(call)],
  // Readiness is also vig's own verdict, which the backend's HTTP port does not know.
  ["GET", "/v2/health/live", overGrpc.serverLive],
  ["GET", "/v2/health/ready", overGrpc.serverReady],
  ["GET", `${MODEL}/ready`, overGrpc.modelReady],
  ["GET", "/v2/?", eitherWay(overGrpc.serverMetadata)],
  ["GET", `/v2/models/stats|${MODEL}/stats`, eitherWay(overGrpc.statistics)],
  ["GET", `${MODEL}/config`, eitherWay(overGrpc.modelConfig)],
  ["GET", MODEL, eitherWay(overGrpc.modelMetadata)],
  ["POST", "/v2/repository/index", eitherWay(overGrpc.repositoryIndex)],
  // The gateway keeps track of loaded models and registered regions, so these go through it.
  ...(["Load", "Unload"] as const).map((change): typeof ROUTES[0] => [
    "POST",
    `/v2/repository/models/(?<name>[^/]+)/${change.toLowerCase()}`,
    forAdmins((call) => overGrpc.changeRepository(call, `RepositoryModel${change}`)),
  ]),
  ...(["System", "Cuda"] as const).flatMap((memory): typeof ROUTES => {
    const root = `/v2/${memory.toLowerCase()}sharedmemory`;
    return [
      ["GET", `${root}(?:${REGION})?/status`, (call) => overGrpc.regionStatus(call, memory)],
      ["POST", `${root}${REGION}/register`, (call) => overGrpc.registerRegion(call, memory)],
      ["POST", `${root}(?:${REGION})?/unregister`, (call) => overGrpc.unregisterRegion(call, memory)],
    ];
  }),
  ["GET", SETTINGS, forAdmins(forward)],
  ["POST", SETTINGS, forAdmins(forward)],
];
const PATTERNS = ROUTES.map(([, path]) => new RegExp(`^(?:${path})$`));

/** Must be attached last: it takes every path that no other route has. */
export function attachRest(gateway: Gateway): void {
  const used = new WeakSet<Socket>();
  gateway.routes.http.push({
    path: /^/,
    handle: (exchange) => {
      const { caller, request: { socket } } = exchange;
      // A client that connects anew for each frame is still one stream.
      const peer = used.has(socket) ? caller.peer : socket.remoteAddress ?? caller.peer;
      used.add(socket);
      return dispatch(gateway, { ...exchange, caller: { ...caller, peer, metadata: asGrpcMetadata(caller.metadata) } });
    },
  });
}

function dispatch(gateway: Gateway, exchange: Exchange): Promise<void> {
  const { request: { method }, url: { pathname } } = exchange;
  for (const [index, [wanted, , handler]] of ROUTES.entries()) {
    const match = wanted === method && PATTERNS[index].exec(pathname);
    if (!match) continue;
    const { name = "", version = "" } = match.groups ?? {};
    return handler({ ...exchange, gateway, target: { name: unescape(name), version: unescape(version) } });
  }
  const call = { ...exchange, gateway, target: { name: "", version: "" } };
  if (method !== "GET" || !canForward(call)) return notServed(call);
  // A server may take another spelling of a path for the same route.
  return /trace|logging/i.test(unescape(pathname)) ? forAdmins(forward)(call) : forward(call);
}

function notServed({ request }: RestCall): never {
  throw new StatusError({ code: Code.NOT_FOUND, message: `vig does not serve ${request.method} on this path` });
}

/** The backend's own HTTP port gives the fuller answer, where there is one. */
function eitherWay(withoutHttpPort: Handler): Handler {
  return (call) => canForward(call) ? forward(call) : withoutHttpPort(call);
}

function forAdmins(handler: Handler): Handler {
  return (call) => call.caller.admin ? handler(call) : Promise.reject(new StatusError(FORBIDDEN));
}

/** There, the generate routes take an infer request. */
function isMlserver({ gateway, target }: RestCall): boolean {
  const model = gateway.catalog.find(target.name)?.model;
  return gateway.serverOf(model).metadata?.name === "mlserver";
}
