/** How `top` and `explain` find the governor that they ask. */
import { type Command, Option } from "commander";
import type { AdminDoor } from "../gateway/admin_client.ts";
import { address, configFlag } from "./flags.ts";

const DEFAULT_ADMIN = "127.0.0.1:9090";

export interface AdminFlags {
  config: string;
  metrics?: string;
  tokenFile?: string;
}

export function withAdminFlags(command: Command): Command {
  return command
    .addOption(configFlag())
    .addOption(
      new Option("--metrics <address>", `the admin port (default: that of the config's serve, else ${DEFAULT_ADMIN})`)
        .argParser(address),
    )
    .option("--token-file <file>", "holds one bearer token, where the admin port asks for one");
}

/** `last` is where the same governor was found before: while it restarts, it has no lock. */
export async function adminDoor({ config, metrics, tokenFile }: AdminFlags, last?: AdminDoor): Promise<AdminDoor> {
  const { findServe } = await import("../config/lock.ts");
  // Another user's lock cannot be read, but the public door may be open all the same.
  const found = (metrics === undefined ? await findServe(config).catch(() => undefined) : undefined) ?? last;
  if (found) return found;
  if (metrics === undefined && config !== configFlag().defaultValue) {
    throw new Error(`found no vig serve on ${config}; if it runs as another user, give its admin port with --metrics`);
  }
  return { admin: metrics ?? DEFAULT_ADMIN, token: tokenFile && (await Deno.readTextFile(tokenFile)).trim() };
}
