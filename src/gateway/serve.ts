/** Starts, reloads and stops the governor with its doors. */
import type { Server as Listener, Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { type Config, loadConfig } from "../config/config.ts";
import { isLoopback } from "../oip/address.ts";
import { listenOn } from "../oip/listen.ts";
import { messageOf } from "../oip/status.ts";
import { type Addresses, Gateway, type GatewayOptions } from "./gateway.ts";
import { grpcDoor } from "./grpc_door.ts";
import { httpDoor, type Route } from "./http_door.ts";
import { DRAIN_MS, MAX_CONNECTIONS } from "./limits.ts";
import { authenticates, guard, loadSecurity, onlyToken, type Security } from "./security.ts";

/** Adds a feature to a gateway before its doors open. */
export type Attachment = (gateway: Gateway) => unknown;

export interface Running {
  gateway: Gateway;
  addresses: Addresses;
  /** Reads the config again. A bad one is reported, and the old one stays. */
  reload(): Promise<void>;
  /** Refuses new requests, lets the admitted ones finish, and closes everything. */
  stop(): Promise<void>;
}

/** Time for a last answer to leave before its socket is closed. */
const FLUSH_MS = 200;
/** Finds out about clients that vanished with their network. */
const TCP_KEEPALIVE_MS = 10_000;

/** Starts whether or not the backend is up. */
export async function startGateway(
  config: Config,
  options: GatewayOptions,
  attachments: Attachment[] = [],
): Promise<Running> {
  let security = await loadSecurity(config);
  checkExposure(security, options);
  const gateway = new Gateway(config, options);
  let addresses: Addresses;
  try {
    for (const attach of attachments) await attach(gateway);
    await Promise.all(gateway.servers.map((server) => server.firstProbe));
    addresses = await openDoors(gateway, () => security);
  } catch (error) {
    await gateway.close();
    throw error;
  }
  gateway.emit("listening", addresses);

  const reload = async (): Promise<void> => {
    try {
      const next = await loadConfig(config.path);
      const nextSecurity = await loadSecurity(next);
      if (
        JSON.stringify(nextSecurity.tls) !== JSON.stringify(security.tls) || !nextSecurity.tokens !== !security.tokens
      ) {
        throw new Error("changing TLS, or turning tokens on or off, needs a restart");
      }
      security = nextSecurity;
      gateway.reconfigure(next);
      gateway.report({ id: "reload", status: "ok", message: "the config is valid again" });
      gateway.log(`reloaded ${config.path}`);
    } catch (error) {
      const message = `the old config stays in force: ${messageOf(error).replaceAll("\n", "; ")}`;
      gateway.log(message);
      gateway.report({
        id: "reload",
        status: "warn",
        message: "the last reload failed; the log has the cause",
        fix: "correct the file and send SIGHUP again",
      });
    }
  };
  const stop = async (): Promise<void> => {
    gateway.draining = true;
    gateway.emit("draining");
    const deadlineMs = performance.now() + DRAIN_MS;
    while (gateway.governor.unanswered > 0 && performance.now() < deadlineMs) await sleep(10);
    await gateway.close();
  };
  return { gateway, addresses, reload, stop };
}

function checkExposure(security: Security, { listen, metrics, http, insecureOpen }: GatewayOptions): void {
  const exposed = [listen, metrics, http].find((address) => address !== undefined && !isLoopback(address));
  if (exposed === undefined || insecureOpen || authenticates(security)) return;
  throw new Error(
    `${exposed} can be reached from other machines, and nothing checks who calls. ` +
      "Set backend.security.token_file or client_ca, or pass --insecure-open.",
  );
}

async function openDoors(gateway: Gateway, security: () => Security): Promise<Addresses> {
  const { listen, metrics, http } = gateway.options;
  const openGrpc = (address: string, current: () => Security): Promise<string> =>
    bind(gateway, grpcDoor(gateway, guard(address, current), current().tls), address);
  const openHttp = (address: string, routes: Route[], current: () => Security): Promise<string> =>
    bind(gateway, httpDoor(routes, gateway.budget, guard(address, current), current().tls), address);

  const grpc = await openGrpc(listen, security);
  const admin = await openHttp(metrics, gateway.routes.admin, security);
  const addresses = { grpc, admin, http: http && await openHttp(http, gateway.routes.http, security) };
  if (!security().tls && !security().tokens) return { ...addresses, local: { grpc, admin } };

  // vig's own commands hold no certificate. They read this token from a file that only serve's user can read.
  const token = crypto.randomUUID();
  const own = onlyToken(token);
  const local = {
    grpc: await openGrpc("127.0.0.1:0", () => own),
    admin: await openHttp("127.0.0.1:0", gateway.routes.admin, () => own),
    token,
  };
  return { ...addresses, local };
}

async function bind(gateway: Gateway, listener: Listener, address: string): Promise<string> {
  const sockets = new Set<Socket>();
  listener.maxConnections = MAX_CONNECTIONS;
  listener.on("connection", (socket: Socket) => {
    sockets.add(socket.setNoDelay().setKeepAlive(true, TCP_KEEPALIVE_MS).once("close", () => sockets.delete(socket)));
  });
  const bound = await listenOn(listener, address);
  gateway.onClose(async () => {
    const cutOff = setTimeout(() => sockets.forEach((socket) => socket.destroy()), FLUSH_MS);
    await new Promise((resolve) => listener.close(resolve));
    clearTimeout(cutOff);
  });
  return bound;
}
