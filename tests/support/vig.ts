/** Starts the governor for a test: in this process, or as the executable. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { stringify } from "yaml";
import { loadConfig } from "../../src/config/config.ts";
import type { GatewayOptions } from "../../src/gateway/gateway.ts";
import { type Attachment, startGateway } from "../../src/gateway/serve.ts";

const ROOT = new URL("../../", import.meta.url).pathname;
const ANY_PORT = "127.0.0.1:0";

/** The packed file, or the source where `VIG_SOURCE` is set. */
export const VIG = Deno.env.has("VIG_SOURCE") ? [Deno.execPath(), "run", "-A", `${ROOT}main.ts`] : [`${ROOT}dist/vig`];

/** Polls until `condition` gives something truthy. The limit only keeps a broken test from hanging. */
export async function until<T>(condition: () => T | Promise<T>, what = String(condition), limitMs = 60_000) {
  for (const end = Date.now() + limitMs; Date.now() < end; await new Promise((resolve) => setTimeout(resolve, 5))) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** Writes `vig.yaml` into a new folder. `config` is YAML text, or an object that needs no `version`. */
export async function writeConfig(config: string | object) {
  const folder = await Deno.makeTempDir({ prefix: "vig-test-" });
  const path = `${folder}/vig.yaml`;
  const write = (config: string | object) =>
    Deno.writeTextFile(path, typeof config === "string" ? config : stringify({ version: 1, ...config }));
  await write(config);
  return { folder, path, write, [Symbol.asyncDispose]: () => Deno.remove(folder, { recursive: true }) };
}

export async function startInProcess(
  config: string | object,
  options: Partial<GatewayOptions> = {},
  attachments: Attachment[] = [],
) {
  const file = await writeConfig(config);
  const log: string[] = [];
  const all = { listen: ANY_PORT, metrics: ANY_PORT, log: (line: string) => log.push(line), ...options };
  const running = await startGateway(await loadConfig(file.path), all, attachments);
  const dispose = async () => {
    await running.gateway.close();
    await file[Symbol.asyncDispose]();
  };
  return { ...running, ...running.addresses, file, log, [Symbol.asyncDispose]: dispose };
}

export async function runVig(args: string[], options: Deno.CommandOptions = {}) {
  const { code, stdout, stderr } = await new Deno.Command(VIG[0], { args: [...VIG.slice(1), ...args], ...options })
    .output();
  return { code, stdout: new TextDecoder().decode(stdout), stderr: new TextDecoder().decode(stderr) };
}

/** `vig serve` on free ports. */
export async function startVig(configPath: string, args: string[] = [], env: Record<string, string> = {}) {
  const flags = ["serve", "-c", configPath, "--listen", ANY_PORT, "--metrics", ANY_PORT, "--http", ANY_PORT, ...args];
  const child = spawn(VIG[0], [...VIG.slice(1), ...flags], {
    env: { ...Deno.env.toObject(), ...env },
    stdio: ["ignore", "inherit", "pipe"],
  });
  const exited = once(child, "close").then(([code]) => code as number | null);
  const log: string[] = [];
  createInterface(child.stderr).on("line", (line) => log.push(line));
  const [, grpc, admin, http] = await until(() => {
    if (child.exitCode !== null) throw new Error(`vig serve ended:\n${log.join("\n")}`);
    return /grpc (\S+), admin (\S+), http (\S+)/.exec(log.join("\n"));
  });
  // `child.kill` sends only the first signal that it is given.
  const signal = (name: Deno.Signal) => child.exitCode ?? child.signalCode ?? Deno.kill(child.pid!, name);
  const stop = () => (signal("SIGTERM"), exited);
  return { grpc, admin, http, log, child, signal, exited, stop, [Symbol.asyncDispose]: async () => void await stop() };
}
