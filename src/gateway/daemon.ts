/** The `serve` process: a gateway with every attachment, driven by signals. */
import process from "node:process";
import { loadConfig } from "../config/config.ts";
import { messageOf } from "../oip/status.ts";
import { attachOperations } from "./admin.ts";
import { tuneAllocator } from "./allocator.ts";
import type { GatewayOptions } from "./gateway.ts";
import { attachOpenAi } from "./openai.ts";
import { attachProfiles } from "./profiles.ts";
import { attachRest } from "./rest.ts";
import { type Attachment, startGateway } from "./serve.ts";

/** REST is last, because it takes every path that is left. */
const ATTACHMENTS: Attachment[] = [attachProfiles, attachOperations, attachOpenAi, attachRest];

export async function runDaemon(configPath: string, options: GatewayOptions): Promise<void> {
  tuneAllocator();
  const starting = loadConfig(configPath).then((config) => startGateway(config, options, ATTACHMENTS));
  const stopped = Promise.withResolvers<void>();
  for (const signal of ["SIGTERM", "SIGINT"] as const) Deno.addSignalListener(signal, stopped.resolve);
  Deno.addSignalListener("SIGHUP", () => starting.then((running) => running.reload()));

  const { gateway, addresses: { grpc, admin, http }, stop } = await starting;
  // One request's fault must not blind the robot.
  process.on("uncaughtException", (error) => {
    const message = `an internal error was survived: ${error?.stack ?? messageOf(error)}`;
    gateway.report({ id: "internal", status: "warn", message, fix: "please report it" });
  });
  gateway.log(
    `vig is ${options.observe ? "observing" : "serving"}: grpc ${grpc}, admin ${admin}${http ? `, http ${http}` : ""}`,
  );
  await stopped.promise;
  gateway.log("draining");
  await stop();
  Deno.exit(0);
}
