/** `vig serve`: the governor. */
import { Command } from "commander";
import type { GatewayOptions } from "../gateway/gateway.ts";
import { address, configFlag } from "./flags.ts";

export const serve: Command = new Command("serve")
  .description("govern the traffic to the backend")
  .addOption(configFlag())
  .option("--listen <address>", "gRPC, for clients", address, "127.0.0.1:9001")
  .option("--metrics <address>", "/metrics, /healthz, /readyz and /status", address, "127.0.0.1:9090")
  .option("--http <address>", "REST and OpenAI-style requests, for clients", address)
  .option("--observe", "pass everything through, and propose contracts")
  .option("--record <folder>", "keep the flight recording there too, so that it outlives serve")
  .option("--insecure-open", "allow an address beyond loopback without authentication")
  .action(async ({ config, ...options }: GatewayOptions & { config: string }): Promise<void> => {
    const { runDaemon } = await import("../gateway/daemon.ts");
    await runDaemon(config, options);
  });
