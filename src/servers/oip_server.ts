/** An OIP service on a port. */
import { createServer, type Socket } from "node:net";
import { listenOn } from "../oip/listen.ts";
import { type DecoupledModel, oipService, type ServedModel, type Service, type ServiceOptions } from "./oip_service.ts";

export type { DecoupledModel, ServedModel, Tensor } from "./oip_service.ts";

export interface Transport {
  /** The socket is paused. */
  accept(socket: Socket): void;
  /** Resolves once the calls in flight are answered. */
  drain(): Promise<unknown>;
  kill?(): void;
}

export interface ServerOptions extends ServiceOptions {
  /** Default: a free port on loopback. */
  listen?: string;
  /** Default: grpc-js. */
  transport?: (service: Service) => Transport;
}

export interface OipServer {
  /** `HOST:PORT`, with the port that was bound. */
  address: string;
  /** Answers the calls in flight first. */
  close(): Promise<void>;
  /** Drops every connection at once. */
  kill(): void;
}

/** The listener is ours, since under Deno grpc-js never closes the sockets of its own when it is forced to stop. */
export async function startOipServer(
  models: (ServedModel | DecoupledModel)[],
  options: ServerOptions,
): Promise<OipServer> {
  const { listen: address = "127.0.0.1:0" } = options;
  const transport = (options.transport ?? (await import("./grpc_js.ts")).grpcJsTransport)(oipService(models, options));
  const sockets = new Set<Socket>();
  const listener = createServer({ noDelay: true, pauseOnConnect: true }, (socket) => {
    sockets.add(socket.once("close", () => sockets.delete(socket)));
    transport.accept(socket);
  });
  const bound = await listenOn(listener, address);
  const kill = (): void => {
    listener.close();
    for (const socket of sockets) socket.destroy();
    transport.kill?.();
  };
  return {
    address: bound,
    close: async () => {
      listener.close();
      await transport.drain().finally(kill);
    },
    kill,
  };
}
