/** A `vig serve` for one measurement, in a process of its own as on a robot. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { parse, stringify } from "yaml";
import type { Config } from "../config/config.ts";
import { readStore, writeStore } from "../config/store.ts";
import { readLearned } from "../identity/evidence.ts";
import type { Doors } from "./load_senders.ts";

/** The program and the arguments that start `vig`. */
export type VigCommand = [program: string, ...args: string[]];

export interface TemporaryGovernor extends Doors, AsyncDisposable {
  /** What it has logged. */
  log: string[];
}

const ANY_PORT = "127.0.0.1:0";
const MAX_LOG_LINES = 200;

/**
 * Serves a copy of the config and its stores from a temporary folder, so that what is learned from made-up traffic
 * stays out of the user's files. The copy has no TLS and no tokens: the direct calls have none either.
 */
export async function startGovernor(config: Config, text: string, vig: VigCommand): Promise<TemporaryGovernor> {
  const [profiles, learned] = await Promise.all([readStore(config.path), readLearned(config)]);
  const folder = await Deno.makeTempDir({ prefix: "vig-governor-" });
  const path = join(folder, "vig.yaml");
  const backend = { ...config.backend, security: undefined };
  await Deno.writeTextFile(path, stringify({ ...parse(text, { merge: true }), backend }));
  await writeStore(path, "profiles", profiles);
  await writeStore(path, "learned", learned);

  const flags = ["serve", "-c", path, "--listen", ANY_PORT, "--metrics", ANY_PORT, "--http", ANY_PORT];
  const child = spawn(vig[0], [...vig.slice(1), ...flags], { stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "close");
  const remove = (): void => Deno.removeSync(folder, { recursive: true });
  const abandon = (): void => {
    child.kill("SIGKILL");
    remove();
  };
  addEventListener("unload", abandon);
  const stop = async (): Promise<void> => {
    child.kill("SIGKILL");
    await exited;
    removeEventListener("unload", abandon);
    remove();
  };

  const log: string[] = [];
  const listening = new Promise<Doors>((resolve) => {
    createInterface(child.stderr).on("line", (line) => {
      const [, grpc, http] = /^vig is serving: grpc (\S+), admin \S+, http (\S+)/.exec(line) ?? [];
      if (grpc) resolve({ grpc, http });
      else if (log.length < MAX_LOG_LINES) log.push(line);
    });
  });
  const doors = await Promise.race([listening, exited.then(() => undefined)]);
  if (doors) return { ...doors, log, [Symbol.asyncDispose]: stop };
  await stop();
  throw new Error(`vig serve did not start:\n${log.join("\n")}`);
}
